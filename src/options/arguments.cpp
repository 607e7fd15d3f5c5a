#include "options/arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace prof {
namespace {

bool is_among(const std::string& value, std::string_view list) {
  const auto choices = split_list(list, '|');
  return !list.empty() && std::find(choices.begin(), choices.end(), value) != choices.end();
}

}  // namespace

void Argument::refuse(const std::string& why) const {
  throw std::invalid_argument(origin.empty() ? why : origin + ": " + why);
}

void attribute_errors(const std::string& origin, const std::function<void()>& action) try {
  action();
} catch (const std::invalid_argument& error) {
  Argument{.origin = origin}.refuse(error.what());
}

Argument make_argument(const OptionSpec& option, std::string value, std::string origin) {
  Argument argument{&option, std::move(value), std::move(origin)};
  if (!option.is_flag() && argument.value.empty()) argument.refuse(fmt::format("{} needs a value.", option.name));
  const std::string choices = join(option.choices(), "|");
  if (choices.empty()) return argument;
  std::string choice = argument.any_case() || choices == kYesOrNo ? lower_case(argument.value) : argument.value;
  if (choices == kYesOrNo && is_among(choice, "on|1|true")) choice = "yes";
  if (choices == kYesOrNo && is_among(choice, "off|0|false")) choice = "no";
  if (!is_among(choice, choices))
    argument.refuse(fmt::format("{} takes {}, not '{}'.", option.name, choices, argument.value));
  argument.value = choice;
  return argument;
}

std::vector<Argument> Arguments::all(std::string_view name) {
  const OptionSpec* option = &find_option(name);
  asked_.insert(option);
  std::vector<Argument> uses;
  std::copy_if(given_.begin(), given_.end(), std::back_inserter(uses),
               [&](const Argument& argument) { return argument.option == option; });
  return uses;
}

std::optional<Argument> Arguments::last(std::string_view name) {
  const auto uses = all(name);
  return uses.empty() ? std::nullopt : std::optional(uses.back());
}

bool Arguments::is(std::string_view name, std::string_view value) {
  const auto argument = last(name);
  return argument && argument->value == value;
}

std::optional<size_t> Arguments::choice_index(std::string_view name) {
  const auto argument = last(name);
  if (!argument) return std::nullopt;
  const auto choices = argument->option->choices();
  return std::find(choices.begin(), choices.end(), argument->value) - choices.begin();
}

std::string Arguments::label(const OptionSpec& option) {
  return std::string(option.alias.size() == 2 ? option.alias : option.name);
}

void Arguments::refuse_number(const Argument& argument, bool whole, double least, double most) {
  constexpr double kBoundless = 1e18;
  argument.refuse(fmt::format("{} takes a {}number from {}{}, not '{}'.", label(*argument.option),
                              whole ? "whole " : "", least, most < kBoundless ? fmt::format(" to {}", most) : "",
                              argument.value));
}

std::vector<std::string> Arguments::warnings(const Reasons& reasons) const {
  std::vector<std::string> lines;
  std::map<const OptionSpec*, const Argument*> last_use;
  for (const Argument& use : given_) last_use[use.option] = &use;
  for (const Argument& use : given_) {
    const OptionSpec& option = *use.option;
    if (last_use.at(&option) != &use) continue;
    const std::string from = use.origin.empty() ? "" : " (" + use.origin + ")";
    if (!option.limit.empty() && !is_among(use.value, option.honoured)) {
      const std::string value = option.is_flag() ? "" : " " + use.value;
      lines.push_back(fmt::format("{}{}{} has no effect: {}.", option.name, value, from, option.limit));
    } else if (!asked_.contains(&option) && (option.limit.empty() || option.name == "--page")) {
      const bool for_pages =
          option.name.starts_with("--print-") || option.name == "--page" || option.name == "--details-all";
      lines.push_back(
          fmt::format("{}{} has no effect {}.", option.name, from, for_pages ? reasons.for_pages : reasons.in_general));
    }
  }
  return lines;
}

}  // namespace prof
