#include "options/command_line.h"

#include <deque>
#include <optional>

#include "base/shell.h"

namespace prof {
namespace {

/// Far more than anyone nests, and few enough to stop a file that names itself.
constexpr int kMostResponseFiles = 64;

struct Word {
  std::string text;
  std::string origin;
};

class WordReader {
 public:
  WordReader(const std::vector<std::string>& words, const ResponseReader& reader) : reader_(reader) {
    for (const std::string& word : words) words_.push_back({word});
  }

  CommandLine read() {
    while (!words_.empty() && words_.front().text.size() > 1 && words_.front().text.find_first_of("-@") == 0) {
      const Word word = take();
      if (word.text == "--") break;
      if (word.text.starts_with('@')) {
        expand(word);
      } else {
        word.text.starts_with("--") ? read_long(word) : read_short(word);
      }
    }
    if (!words_.empty() && (words_.front().text.starts_with("\u2013") || words_.front().text.starts_with("\u2014"))) {
      refuse(words_.front(), "'" + words_.front().text + "' starts with a typographic dash. Write hyphens.");
    }
    while (!words_.empty()) command_.program.push_back(take().text);
    return std::move(command_);
  }

 private:
  [[noreturn]] static void refuse(const Word& word, const std::string& why) {
    Argument{.origin = word.origin}.refuse(why);
  }

  static const OptionSpec& find(const Word& word, std::string_view name) try {
    return find_option(name, !word.origin.empty());
  } catch (const std::invalid_argument& error) {
    refuse(word, error.what());
  }

  Word take() {
    Word word = std::move(words_.front());
    words_.pop_front();
    return word;
  }

  void expand(const Word& word) {
    if (++files_ > kMostResponseFiles)
      refuse(word, "There are too many response files. Does " + word.text + " name itself?");
    std::vector<Line> lines;
    attribute_errors(word.origin, [&] { lines = reader_(word.text.substr(1)); });
    std::vector<Word> found;
    for (const Line& line : lines) {
      // Every line goes on to the next, so one that says so with a backslash needs nothing more.
      const size_t backslashes = line.text.size() - (line.text.find_last_not_of('\\') + 1);
      attribute_errors(line.origin, [&] {
        for (std::string& text : shell_words(line.text.substr(0, line.text.size() - backslashes % 2))) {
          found.push_back({std::move(text), line.origin});
        }
      });
    }
    words_.insert(words_.begin(), found.begin(), found.end());
  }

  void read_long(const Word& word) {
    const size_t equals = word.text.find('=');
    const OptionSpec& option = find(word, word.text.substr(0, equals));
    add(word, option, equals != std::string::npos ? std::optional(word.text.substr(equals + 1)) : std::nullopt);
  }

  void read_short(const Word& word) {
    if (option_named("-" + word.text) != nullptr) refuse(word, "Write " + word.text + " with two hyphens.");
    for (size_t i = 1; i < word.text.size(); ++i) {
      const OptionSpec& option = find(word, std::string{'-', word.text[i]});
      const std::string rest = word.text.substr(i + 1);
      if (!rest.empty() && (!option.is_flag() || rest.starts_with('='))) {
        return add(word, option, rest.substr(rest.starts_with('=') ? 1 : 0));
      }
      add(word, option, std::nullopt);
    }
  }

  void add(const Word& word, const OptionSpec& option, std::optional<std::string> value) {
    if (option.is_flag() && value) refuse(word, std::string(option.name) + " takes no value.");
    if (!option.is_flag() && !value && !words_.empty()) {
      // Stray spaces around the "=" in a file.
      if (!word.origin.empty() && words_.size() > 1 && words_.front().text == "=") take();
      if (option_named(words_.front().text) == nullptr) value = take().text;
    }
    command_.arguments.push_back(make_argument(option, value.value_or(""), word.origin));
  }

  const ResponseReader& reader_;
  std::deque<Word> words_;
  int files_ = 0;
  CommandLine command_;
};

}  // namespace

std::vector<Line> read_response_file(const std::string& path) { return read_lines(path, "response file"); }

CommandLine read_command_line(const std::vector<std::string>& words, const ResponseReader& reader) {
  return WordReader(words, reader).read();
}

std::vector<std::string> words_of(const CommandLine& command) {
  std::vector<std::string> words;
  for (const Argument& argument : command.arguments) {
    const OptionSpec& option = *argument.option;
    if (argument.value.starts_with('-')) {
      words.push_back(std::string(option.name) + "=" + argument.value);
      continue;
    }
    words.emplace_back(option.alias.size() == 2 ? option.alias : option.name);
    if (!option.is_flag()) words.push_back(argument.value);
  }
  if (!command.program.empty() && command.program.front().find_first_of("-@") == 0) words.emplace_back("--");
  words.insert(words.end(), command.program.begin(), command.program.end());
  return words;
}

}  // namespace prof
