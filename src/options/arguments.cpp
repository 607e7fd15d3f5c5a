#include "options/arguments.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/nearest.h"
#include "base/text.h"

namespace prof {
namespace {

/// Knows every option of the table. The first word that is not an option or a value starts the program.
struct TableParser : CLI::App {
  TableParser() {
    set_help_flag();
    prefix_command();
    for (const OptionSpec* option : all_options())
      (option->is_flag() ? add_flag(option->names(",")) : add_option(option->names(",")))->take_all();
  }

  void parse_anew(std::vector<std::string> words) {
    // CLI11 2.7 reads the value [[aa]] as [a]. A NUL, which no word can hold, parts the brackets until `as_typed`.
    for (std::string& word : words) {
      if (const size_t at = word.find("[["); at != std::string::npos) word.insert(at + 1, 1, '\0');
    }
    parse_order_.clear();  // CLI11 2.1 forgets to.
    parse(std::vector(words.rbegin(), words.rend()));
  }
};

std::string as_typed(std::string word) {
  std::erase(word, '\0');
  return word;
}

/// Has CLI11 validate the text and convert it into the field. Returns false if either fails.
template <class Field>
bool convert(const std::string& text, Field& field, const CLI::Validator& validator) try {
  CLI::App parser;
  parser.add_option("--field", field)->transform(validator);
  parser.parse(std::vector{"--field=" + text});
  return true;
} catch (const CLI::ParseError&) {
  return false;
}

/// Refuses a value that is not among the option's choices, and otherwise spells it as the table does.
void check_choice(Argument& use) {
  const std::vector<std::string> choices = use.option->choices();
  if (choices.empty()) return;
  const bool is_boolean = use.option->value == kYesOrNo;
  std::string choice = use.any_case() || is_boolean ? lower_case(use.value) : use.value;
  if (is_boolean && CLI::IsMember({"on", "1", "true"})(choice).empty()) choice = "yes";
  if (is_boolean && CLI::IsMember({"off", "0", "false"})(choice).empty()) choice = "no";
  if (!CLI::IsMember(choices)(choice).empty())
    use.refuse(fmt::format("{} takes {}, not '{}'.", use.option->name, join(choices, "|"), use.value));
  use.value = choice;
}

std::string checked_text(const Argument& use, Arguments::Parse parse) try {
  parse(use.value);
  return use.value;
} catch (const std::invalid_argument& error) {
  use.refuse(fmt::format("{}: {}", use.option->shortest_name(), error.what()));
}

}  // namespace

void Argument::refuse(const std::string& why) const {
  throw std::invalid_argument(origin.empty() ? why : origin + ": " + why);
}

std::string Argument::one_of(const std::string& kind, const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    if (any_case() ? lower_case(name) == lower_case(value) : name == value) return name;
  }
  refuse("Unknown " + kind + " '" + value + "'." + suggest(value, names));
}

std::vector<Argument> Argument::items() const {
  std::vector<Argument> list;
  for (std::string& item : split_list(value)) list.push_back({option, std::move(item), origin});
  if (list.size() > 1 && list.back().value.empty()) list.pop_back();  // Scripts often leave a trailing comma.
  return list;
}

void attribute_errors(const std::string& origin, const std::function<void()>& action) try {
  action();
} catch (const std::invalid_argument& error) {
  Argument{.origin = origin}.refuse(error.what());
}

CommandLine parse_words(const std::vector<std::string>& words, const std::vector<std::string>& origins) {
  thread_local TableParser parser;  // Declaring the options takes far longer than parsing.
  parser.parse_anew(words);
  CommandLine command;
  std::ranges::transform(parser.remaining(), std::back_inserter(command.program), as_typed);
  if (!command.program.empty() && command.program.front() == "--") command.program.erase(command.program.begin());
  std::map<const CLI::Option*, size_t> uses_seen;
  for (const CLI::Option* parsed : parser.parse_order()) {
    const OptionSpec* option = option_named(parsed->get_name());
    const std::string value = option->is_flag() ? "" : parsed->results().at(uses_seen[parsed]++);
    command.arguments.push_back({option, as_typed(value), origins.at(command.arguments.size())});
    check_choice(command.arguments.back());
  }
  return command;
}

std::vector<Argument> Arguments::all(std::string_view name) {
  const OptionSpec* option = &find_option(name);
  asked_.insert(option);
  std::vector<Argument> uses;
  std::ranges::copy_if(given_, std::back_inserter(uses), [&](const Argument& use) { return use.option == option; });
  return uses;
}

std::vector<Argument> Arguments::items(std::string_view name) {
  std::vector<Argument> items;
  for (const Argument& list : all(name)) std::ranges::move(list.items(), std::back_inserter(items));
  return items;
}

std::optional<Argument> Arguments::last(std::string_view name) {
  const auto uses = all(name);
  return uses.empty() ? std::nullopt : std::optional(uses.back());
}

void Arguments::bind(std::string_view name, std::string& field, Parse parse) {
  if (const auto use = last(name)) field = checked_text(*use, parse);
}

void Arguments::bind(std::string_view name, std::vector<std::string>& field, Parse parse) {
  for (const Argument& use : all(name)) field.push_back(checked_text(use, parse));
}

// CLI11 reads numbers as C does, but here 010 is ten, and -1, 0x10, nan and a number that overflows are mistakes.
template <class Number>
Number Arguments::to_number(const Argument& use, Number least, Number most) {
  constexpr bool kWhole = std::is_integral_v<Number>;
  const std::string text = use.value.substr(std::min(use.value.find_first_not_of('0'), use.value.size() - 1));
  Number number{};
  const bool is_plain = !text.starts_with('+') && text.find_first_not_of("0123456789.eE+-") == std::string::npos;
  if (is_plain && convert(kWhole ? text : use.value, number, CLI::Range(least, most)) &&
      (!kWhole || text == std::to_string(number)))
    return number;
  use.refuse(fmt::format("{} takes a {}number from {}{}, not '{}'.", use.option->shortest_name(),
                         kWhole ? "whole " : "", least,
                         most < std::numeric_limits<Number>::max() ? fmt::format(" to {}", most) : "", use.value));
}
template int Arguments::to_number(const Argument&, int, int);
template uint32_t Arguments::to_number(const Argument&, uint32_t, uint32_t);
template uint64_t Arguments::to_number(const Argument&, uint64_t, uint64_t);
template double Arguments::to_number(const Argument&, double, double);

bool Arguments::has_unbound() const {
  return std::ranges::any_of(
      given_, [&](const Argument& use) { return !asked_.contains(use.option) && use.option->limit.empty(); });
}

std::vector<std::string> Arguments::warnings(const std::string& reason, const std::string& page_reason) const {
  std::vector<std::string> lines;
  std::map<const OptionSpec*, const Argument*> last_use;
  for (const Argument& use : given_) last_use[use.option] = &use;
  for (const Argument& use : given_) {
    const OptionSpec& option = *use.option;
    if (last_use.at(&option) != &use) continue;
    const std::string from = use.origin.empty() ? "" : " (" + use.origin + ")";
    if (!option.honours(use.value)) {
      const std::string value = option.is_flag() ? "" : " " + use.value;
      lines.push_back(fmt::format("{}{}{} has no effect: {}.", option.name, value, from, option.limit));
    } else if (!asked_.contains(&option) && option.limit.empty()) {
      const bool styles_page =
          option.name.starts_with("--print-") || option.name == "--page" || option.name == "--details-all";
      lines.push_back(fmt::format("{}{} has no effect {}.", option.name, from, styles_page ? page_reason : reason));
    }
  }
  return lines;
}

}  // namespace prof
