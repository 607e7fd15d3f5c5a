#include "options/text_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <utf8.h>

#include <array>
#include <cstring>
#include <stdexcept>

#include "base/text.h"
#include "communicator/descriptor.h"
#include "model/limits.h"

namespace prof {
namespace {

/// Converts a file that starts with a UTF-16 byte order mark. Where the bytes are invalid, the text ends with a NUL.
std::string from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with('\xfe') ? 0 : 1;
  std::u16string units;
  for (; bytes.size() >= 2; bytes.remove_prefix(2))
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[high]) << 8 | static_cast<uint8_t>(bytes[1 - high]));
  std::string text;
  try {
    utf8::utf16to8(units.begin() + 1, units.end(), std::back_inserter(text));
  } catch (const utf8::exception&) {
    return text + '\0';
  }
  return bytes.empty() ? text : text + '\0';
}

}  // namespace

std::vector<Line> split_lines(const std::string& bytes, const std::string& path) {
  const bool utf16 = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  const std::string text = utf16 ? from_utf16(bytes) : bytes;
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
  // The file may be a pipe, such as the shell's <(...), to which nobody ever writes.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!file) throw refusal(std::strerror(errno));
  const Instant deadline = Clock::now() + std::chrono::seconds(5);
  std::string bytes;
  for (std::array<char, 65536> chunk{}; bytes.size() <= limits::kOptionFileBytes;) {
    if (!wait_readable(file.get(), deadline)) throw refusal("it is a pipe or device that did not end within 5 s");
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count < 0) throw refusal(std::strerror(errno));
    if (count == 0) return split_lines(bytes, path);
    bytes.append(chunk.data(), static_cast<size_t>(count));
  }
  throw refusal("it is larger than 4 MiB");
}

}  // namespace prof
