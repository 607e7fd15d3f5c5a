#include "options/text_file.h"

#include <fmt/format.h>
#include <iconv.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "model/limits.h"
#include "model/text.h"

namespace prof {
namespace {

/// The text ends with a NUL where the bytes stop being UTF-16.
std::string from_utf16(std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  text.resize(text.size() - out_left);
  return in_left == 0 ? text : text + '\0';
}

}  // namespace

std::vector<Line> split_lines(std::string bytes, const std::string& path) {
  const bool utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::string text = utf16 ? from_utf16(std::move(bytes)) : std::move(bytes);
  std::vector<Line> lines;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t end = std::min(rest.find_first_of("\r\n"), rest.size());
    lines.push_back({std::string(trimmed(rest.substr(0, end))), fmt::format("{}:{}", path, lines.size() + 1)});
    if (lines.back().text.find('\0') != std::string::npos) {
      throw std::invalid_argument(lines.back().origin +
                                  ": This is not text. Save the file as UTF-8, or as UTF-16 with a byte order mark.");
    }
    rest.remove_prefix(std::min(rest.size(), end + (rest.substr(end).starts_with("\r\n") ? 2 : 1)));
  }
  return lines;
}

std::vector<Line> read_lines(const std::string& path, const std::string& kind) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  std::string bytes(limits::kOptionFileBytes + 1, '\0');
  if (file) bytes.resize(std::fread(bytes.data(), 1, bytes.size(), file.get()));
  const bool failed = !file || std::ferror(file.get()) != 0;
  if (!failed && bytes.size() <= limits::kOptionFileBytes) return split_lines(std::move(bytes), path);
  throw std::invalid_argument(
      fmt::format("Cannot read the {} {}: {}.", kind, path, failed ? std::strerror(errno) : "it is larger than 4 MiB"));
}

}  // namespace prof
