#include <stdexcept>

#include "base/nearest.h"
#include "base/text.h"
#include "options/table.h"

namespace prof {

std::vector<std::string> OptionSpec::choices() const {
  if (value.empty() || value.front() < 'a') return {};
  return split_list(value.substr(0, value.find("...")), '|');
}

const OptionSpec* option_named(std::string_view name) {
  for (const OptionGroup& group : option_groups()) {
    for (const OptionSpec& option : group.options) {
      if (option.name == name || (option.alias == name && !name.empty())) return &option;
    }
  }
  return nullptr;
}

const OptionSpec& find_option(std::string_view name, bool any_case) {
  const std::string wanted = any_case ? lower_case(name) : std::string(name);
  if (const OptionSpec* option = option_named(wanted)) return *option;
  std::vector<std::string> all;
  std::vector<std::string> ncu_fits;
  std::vector<std::string> own_fits;
  const bool is_prefix = wanted.size() > 2 && wanted.starts_with("--");
  for (const OptionGroup& group : option_groups()) {
    for (const OptionSpec& option : group.options) {
      all.emplace_back(option.name);
      if (!is_prefix || !(option.name.starts_with(wanted) || option.alias.starts_with(wanted))) continue;
      (option.support == Support::kOwn ? own_fits : ncu_fits).emplace_back(option.name);
    }
  }
  // ncu's names come first, so that no option of our own makes a prefix in a user's script ambiguous.
  const auto& fits = ncu_fits.empty() ? own_fits : ncu_fits;
  if (fits.size() == 1) return *option_named(fits.front());
  const std::string shown = abridged(name, 80);
  if (fits.empty())
    throw std::invalid_argument("Unknown option " + shown + "." + suggest(name, all) + " See prof --help.");
  throw std::invalid_argument("The option " + shown + " is ambiguous: it begins " + join(fits, ", ") + ".");
}

}  // namespace prof
