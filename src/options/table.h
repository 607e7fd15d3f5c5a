#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

// Every option, as data. The parser, --help, the man page and the completion script all come from it, and a test
// holds docs/options.md to it.
namespace prof {

/// How far an option does what it does in ncu.
enum class Support { kFull, kPartial, kNone, kOwn };

struct OptionSpec {
  std::string_view name;
  std::string_view alias;  ///< A short name, or another long one.
  /// Empty for a flag. Choices are in lower case and joined with "|"; anything else names a free value.
  std::string_view value;
  std::string_view help;
  Support support = Support::kFull;
  std::string_view limit;     ///< If set, using the option warns with this reason,
  std::string_view honoured;  ///< unless it has one of these values.

  bool is_flag() const { return value.empty(); }
  /// Its values add up. The table marks that with "..." after the value.
  bool repeats() const { return value.ends_with("..."); }
  std::vector<std::string> choices() const;
};

/// Also takes on and off, 1 and 0, true and false.
inline constexpr std::string_view kYesOrNo = "yes|no";

struct OptionGroup {
  std::string_view title;
  std::span<const OptionSpec> options;
  std::string_view examples;  ///< One a line.
};

std::span<const OptionGroup> option_groups();

/// By a name or alias, a unique prefix of a long name, or if `any_case` the same in other letters.
/// Throws std::invalid_argument with the nearest names.
const OptionSpec& find_option(std::string_view name, bool any_case = false);
/// By a name or alias only. Null if there is none.
const OptionSpec* option_named(std::string_view name);

}  // namespace prof
