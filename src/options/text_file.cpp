#include "options/text_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <stdexcept>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/text.h"
#include "model/limits.h"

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
  const auto refusal = [&](const char* why) {
    return std::invalid_argument(fmt::format("Cannot read the {} {}: {}.", kind, path, why));
  };
  // It may be a pipe, as the shell's <(...) is, and nobody may ever write to that.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) throw refusal(std::strerror(errno));
  const Instant deadline = Clock::now() + std::chrono::seconds(5);
  std::string bytes;
  for (std::array<char, 65536> chunk{}; bytes.size() <= limits::kOptionFileBytes;) {
    pollfd source{file.get(), POLLIN, 0};
    if (poll(&source, 1, milliseconds_until(deadline)) <= 0)
      throw refusal("it is a pipe or device that did not end within 5 s");
    const ssize_t count = read(source.fd, chunk.data(), chunk.size());
    if (count < 0) throw refusal(std::strerror(errno));
    if (count == 0) return split_lines(std::move(bytes), path);
    bytes.append(chunk.data(), static_cast<size_t>(count));
  }
  throw refusal("it is larger than 4 MiB");
}

}  // namespace prof
