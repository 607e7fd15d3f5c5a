#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "options/table.h"

// The parser: CLI11 splits words into options and converts their values. It is slow to compile, so only arguments.cpp
// includes it. Every mistake of the user's throws std::invalid_argument.
namespace prof {

/// One use of an option.
struct Argument {
  const OptionSpec* option = nullptr;
  std::string value;
  std::string origin;  ///< "FILE:LINE", or empty on the command line itself.

  /// Letter case does not matter in names and choices that come from a file.
  bool any_case() const { return !origin.empty(); }
  /// Throws std::invalid_argument, with the origin in front of the reason.
  [[noreturn]] void refuse(const std::string& why) const;
  /// Returns the name that the value spells, or refuses it as an unknown `kind` and suggests the nearest names.
  std::string one_of(const std::string& kind, const std::vector<std::string>& names) const;
  /// Splits a comma list into one argument for each item.
  std::vector<Argument> items() const;
};

/// Runs the action, and puts the origin in front of any std::invalid_argument that it throws.
void attribute_errors(const std::string& origin, const std::function<void()>& action);

struct CommandLine {
  std::vector<Argument> arguments;
  std::vector<std::string> program;
};

/// Parses words in which every option is spelled in full and has its value; command_line.h brings words
/// into that form. `origins` has one entry for each option in the words.
CommandLine parse_words(const std::vector<std::string>& words, const std::vector<std::string>& origins);

/// The options that were given, by name. It notes which names were asked for, so that none is ignored silently.
/// Each `bind` converts the option's last use into a field, and leaves the field alone if the option was not given.
class Arguments {
 public:
  explicit Arguments(std::vector<Argument> given) : given_(std::move(given)) {}

  std::vector<Argument> all(std::string_view name);
  /// Returns the items of all the option's comma lists.
  std::vector<Argument> items(std::string_view name);
  std::optional<Argument> last(std::string_view name);
  bool has(std::string_view name) { return last(name).has_value(); }
  bool is(std::string_view name, std::string_view value) { return has(name) && last(name)->value == value; }

  /// Binds a flag, or an option that takes yes or no.
  void bind(std::string_view name, bool& field) {
    if (const auto use = last(name)) field = use->value != "no";
  }
  void bind(std::string_view name, std::optional<std::string>& field) {
    if (const auto use = last(name)) field = use->value;
  }
  /// Binds a number, or an optional one, that has to lie in a range.
  template <class Field, class Number = std::remove_cvref_t<decltype(*std::optional(Field{}))>>
  void bind(std::string_view name, Field& field, std::type_identity_t<Number> least,
            std::type_identity_t<Number> most = std::numeric_limits<Number>::max()) {
    if (const auto use = last(name)) field = to_number<Number>(*use, least, most);
  }
  /// Binds an enumeration. `meanings` has to name each of the option's choices.
  template <class Enum>
  void bind(std::string_view name, Enum& field, const std::map<std::string, Enum>& meanings) {
    const auto use = last(name);
    if (use && !meanings.contains(use->value))
      throw std::logic_error("The choice " + use->value + " of " + std::string(name) + " is bound to nothing.");
    if (use) field = meanings.at(use->value);
  }
  /// Binds a text, or all the texts of an option that repeats. `parse` checks each, and throws if it is malformed.
  using Parse = void (*)(const std::string& text);
  void bind(std::string_view name, std::string& field, Parse parse);
  void bind(std::string_view name, std::vector<std::string>& field, Parse parse);

  /// Returns true if nobody has asked for some option that could have an effect.
  bool has_unbound() const;
  /// Warns of each option that prof does not honour, and of each that nobody asked for. The latter "has no effect",
  /// followed by `page_reason` if it styles a page and by `reason` otherwise.
  std::vector<std::string> warnings(const std::string& reason, const std::string& page_reason) const;

 private:
  template <class Number>
  static Number to_number(const Argument& use, Number least, Number most);

  std::vector<Argument> given_;
  std::set<const OptionSpec*> asked_;
};

/// An Arguments::Parse for a filter whose constructor checks its syntax.
template <class Filter>
void parse_as(const std::string& text) {
  [[maybe_unused]] const Filter well_formed(text);
}

}  // namespace prof
