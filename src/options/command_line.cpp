#include "options/command_line.h"

#include <deque>

#include "base/shell.h"
#include "base/text.h"

namespace prof {
namespace {

/// Far more than anyone nests, and few enough to stop a file that names itself.
constexpr int kMostResponseFiles = 64;

/// Rewrites what ncu's command line has and CLI11 lacks: @FILE, unique prefixes, -k=a, and any letter case in a file.
/// It also refuses what CLI11 would let pass: an unknown option, a flag with a value, and an empty or forgotten value.
class Normalizer {
 public:
  Normalizer(const std::vector<std::string>& words, const ResponseReader& reader) : reader_(reader) {
    for (const std::string& word : words) input_.push_back({word});
  }

  CommandLine parse() {
    take_options();
    // --status starts no program, so further options may follow the job's name.
    if (std::ranges::count(words_, "--status") > 0 && !input_.empty() && next() != "--") {
      Line name = take();
      take_options();
      input_.push_front(std::move(name));
    }
    if (next() == "--") words_.push_back(take().text);
    if (next().starts_with("\u2013") || next().starts_with("\u2014"))
      Argument{.origin = input_.front().origin}.refuse("'" + next() +
                                                       "' starts with a typographic dash. Write hyphens.");
    while (!input_.empty()) words_.push_back(take().text);
    return parse_words(words_, origins_);
  }

 private:
  std::string next() const { return input_.empty() ? "" : input_.front().text; }

  void take_options() {
    while (next().size() > 1 && next().find_first_of("-@") == 0 && next() != "--") {
      const Line word = take();
      word.text.starts_with('@') ? expand(word) : attribute_errors(word.origin, [&] { add_option(word); });
    }
  }

  Line take() {
    Line word = std::move(input_.front());
    input_.pop_front();
    return word;
  }

  void expand(const Line& word) {
    std::vector<Line> lines;
    attribute_errors(word.origin, [&] {
      if (++files_ > kMostResponseFiles)
        throw std::invalid_argument("There are too many response files. Does " + word.text + " name itself?");
      lines = reader_(word.text.substr(1));
    });
    std::vector<Line> found;
    for (const Line& line : lines) {
      // A backslash that continues the line is dropped, as all lines run on anyway.
      const size_t backslashes = line.text.size() - (line.text.find_last_not_of('\\') + 1);
      attribute_errors(line.origin, [&] {
        for (std::string& text : shell_words(line.text.substr(0, line.text.size() - backslashes % 2)))
          found.push_back({std::move(text), line.origin});
      });
    }
    input_.insert(input_.begin(), found.begin(), found.end());
  }

  void add_option(const Line& word) {
    const std::string& text = word.text;
    const bool in_file = !word.origin.empty();
    if (option_named("-" + text) != nullptr) throw std::invalid_argument("Write " + text + " with two hyphens.");
    const auto find = [&](const std::string& name) {
      origins_.push_back(word.origin);
      return &find_option(name, in_file);
    };
    const bool is_long = text.starts_with("--");
    size_t name_end = is_long ? std::min(text.find('='), text.size()) : 2;
    const OptionSpec* option = find(text.substr(0, name_end));
    // In a word such as -fo, only the last option can have a value.
    while (option->is_flag() && name_end < text.size() && text[name_end] != '=') option = find({'-', text[name_end++]});

    const std::string name(option->name);
    const std::string attached = text.substr(name_end);
    if (option->is_flag() && !attached.empty()) throw std::invalid_argument(name + " takes no value.");
    words_.push_back(is_long
                         ? name + attached
                         : lower_case(text.substr(0, name_end)) + attached.substr(attached.starts_with('=') ? 1 : 0));
    if (option->is_flag() || (!attached.empty() && attached != "=")) return;
    if (in_file && input_.size() > 1 && next() == "=") take();  // People write "-c = 2", as in a config file.
    if (!attached.empty() || next().empty() || option_named(next()) != nullptr)
      throw std::invalid_argument(name + " needs a value.");
    words_.push_back(take().text);
  }

  const ResponseReader& reader_;
  std::deque<Line> input_;  ///< One word each.
  int files_ = 0;
  std::vector<std::string> words_;
  std::vector<std::string> origins_;
};

}  // namespace

CommandLine read_command_line(const std::vector<std::string>& words, const ResponseReader& reader) {
  return Normalizer(words, reader).parse();
}

std::vector<std::string> words_of(const CommandLine& command) {
  std::vector<std::string> words;
  for (const Argument& use : command.arguments) {
    const bool attaches = use.value.starts_with('-');
    words.emplace_back(attaches ? std::string(use.option->name) + "=" + use.value : use.option->shortest_name());
    if (!attaches && !use.option->is_flag()) words.push_back(use.value);
  }
  if (!command.program.empty() && command.program.front().find_first_of("-@") == 0) words.emplace_back("--");
  words.insert(words.end(), command.program.begin(), command.program.end());
  return words;
}

}  // namespace prof
