#include "base/shell.h"

#include <stdexcept>
#include <utility>

#include "base/text.h"

namespace prof {
namespace {

std::string shell_word(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  // zsh expands a leading "=".
  if (!word.empty() && word.front() != '=' && word.find_first_not_of(kPlain) == std::string::npos) return word;
  const bool escapes = printable(word) != word;
  std::string quoted;
  for (const char c : word) {
    if (escapes && (c == '\\' || c == '\'')) quoted += '\\';
    quoted += !escapes && c == '\'' ? std::string("'\\''") : std::string(1, c);
  }
  return (escapes ? "$'" : "'") + printable(quoted) + "'";
}

}  // namespace

std::string shell_line(const std::vector<std::string>& words) {
  std::string line;
  for (const auto& word : words) line += (line.empty() ? "" : " ") + shell_word(word);
  return line;
}

std::vector<std::string> shell_words(std::string_view line) {
  constexpr std::string_view kEscapedInQuotes = "\"\\$`";
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if (const size_t space = quote == 0 ? space_length(line.substr(i)) : 0; space > 0) {
      in_word = false;
      i += space - 1;
      continue;
    }
    const char c = line[i];
    if (!in_word && c == '#') break;
    if (!std::exchange(in_word, true)) words.emplace_back();
    const bool escapes = c == '\\' && i + 1 < line.size() &&
                         (quote == 0 || (quote == '"' && kEscapedInQuotes.find(line[i + 1]) != std::string_view::npos));
    if (escapes) {
      words.back() += line[++i];
    } else if (quote != 0 ? c == quote : c == '"' || c == '\'') {
      quote = quote != 0 ? '\0' : c;
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) throw std::invalid_argument("A quote is not closed.");
  return words;
}

}  // namespace prof
