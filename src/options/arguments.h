#pragma once

#include <charconv>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "options/table.h"

namespace prof {

/// One use of an option.
struct Argument {
  const OptionSpec* option = nullptr;
  std::string value;
  std::string origin;  ///< "FILE:LINE", or empty on the command line itself.

  /// In a file, the letter case of names and choices does not count.
  bool any_case() const { return !origin.empty(); }
  /// Throws std::invalid_argument, naming the origin.
  [[noreturn]] void refuse(const std::string& why) const;
  bool operator==(const Argument&) const = default;
};

/// Runs the action, and adds the origin to a std::invalid_argument from it.
void attribute_errors(const std::string& origin, const std::function<void()>& action);

/// Checks a value against the option's choices, and spells it as the table does. Throws std::invalid_argument.
Argument make_argument(const OptionSpec& option, std::string value, std::string origin);

/// The options of a run. It remembers which have been asked for, so that none can be ignored silently.
/// Of an option that does not repeat, the last use counts.
class Arguments {
 public:
  explicit Arguments(std::vector<Argument> given) : given_(std::move(given)) {}

  std::vector<Argument> all(std::string_view name);
  std::optional<Argument> last(std::string_view name);
  bool has(std::string_view name) { return last(name).has_value(); }
  bool is(std::string_view name, std::string_view value);
  /// The position of the value among the option's choices.
  template <class Enum>
  std::optional<Enum> choice(std::string_view name) {
    const auto index = choice_index(name);
    return index ? std::optional(static_cast<Enum>(*index)) : std::nullopt;
  }

  /// These make a `Syntax` from each value, which throws std::invalid_argument if it is malformed.
  template <class Syntax>
  std::vector<std::string> texts(std::string_view name) {
    std::vector<std::string> values;
    for (const Argument& argument : all(name)) values.push_back(checked<Syntax>(argument));
    return values;
  }
  template <class Syntax>
  std::string text(std::string_view name) {
    const auto argument = last(name);
    return argument ? checked<Syntax>(*argument) : "";
  }

  template <class Number>
  std::optional<Number> number(std::string_view name, Number least, Number most);

  /// Ways to end "--x has no effect", for an option that nobody asked for.
  struct Reasons {
    std::string in_general;
    std::string for_pages;
  };
  /// A warning for each such option, and for each that has a limit.
  std::vector<std::string> warnings(const Reasons& reasons) const;

 private:
  std::optional<size_t> choice_index(std::string_view name);
  static std::string label(const OptionSpec& option);
  [[noreturn]] static void refuse_number(const Argument& argument, bool whole, double least, double most);

  template <class Syntax>
  static std::string checked(const Argument& argument) try {
    [[maybe_unused]] const Syntax well_formed(argument.value);
    return argument.value;
  } catch (const std::invalid_argument& error) {
    argument.refuse(label(*argument.option) + ": " + error.what());
  }

  std::vector<Argument> given_;
  std::set<const OptionSpec*> asked_;
};

template <class Number>
std::optional<Number> Arguments::number(std::string_view name, Number least, Number most) {
  const auto argument = last(name);
  if (!argument) return std::nullopt;
  const std::string& text = argument->value;
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc() && end == text.data() + text.size() && value >= least && value <= most) return value;
  refuse_number(*argument, std::is_integral_v<Number>, static_cast<double>(least), static_cast<double>(most));
}

}  // namespace prof
