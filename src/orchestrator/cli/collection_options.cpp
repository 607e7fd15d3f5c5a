#include "orchestrator/cli/collection_options.h"

#include <algorithm>
#include <set>

#include "base/nearest.h"
#include "base/text.h"
#include "filter/syntax/pattern.h"
#include "orchestrator/cli/section_folders.h"

namespace prof {
namespace {

std::vector<Argument> all_items(Arguments& arguments, std::string_view option) {
  std::vector<Argument> items;
  for (const Argument& list : arguments.all(option)) {
    // A section's regex stands alone, and may have commas.
    const bool alone = option == "--section" && list.value.starts_with(kRegexPrefix);
    for (Argument& item : alone ? std::vector{list} : items_of(list)) items.push_back(std::move(item));
  }
  return items;
}

std::vector<std::string> sections_named(const Argument& item, const Registry& known) {
  std::vector<std::string> ids;
  for (const Section& section : known.sections) {
    if (!section.is_table()) ids.push_back(section.id);
  }
  if (!item.value.starts_with(kRegexPrefix)) return {known_name(item, "section", ids)};
  const std::string expression = item.value.substr(kRegexPrefix.size());
  const std::string hint = suggest(expression, ids);
  attribute_errors(item.origin, [&] {
    const Pattern pattern = Pattern::regex(expression, Pattern::Extent::kWhole);
    std::erase_if(ids, [&](const std::string& id) { return !pattern.matches(id); });
  });
  if (ids.empty()) item.refuse("--section '" + item.value + "' matches no section's whole identifier." + hint);
  return ids;
}

std::set<std::string> wanted_sections(Arguments& arguments, const Registry& known, bool is_default) {
  std::set<std::string> sets;
  if (is_default) sets.emplace(kDefaultSet);
  for (Argument& item : all_items(arguments, "--set")) {
    if (item.value == "default") item.value = kDefaultSet;  // Its name in older releases of ncu.
    sets.insert(known_name(item, "set", known.sets()));
  }
  std::set<std::string> ids;
  for (const Section& section : known.sections) {
    const auto is_wanted = [&](const std::string& set) { return sets.contains(set); };
    if (std::any_of(section.sets.begin(), section.sets.end(), is_wanted)) ids.insert(section.id);
  }
  for (const Argument& item : all_items(arguments, "--section")) {
    for (const std::string& id : sections_named(item, known)) ids.insert(id);
  }
  return ids;
}

}  // namespace

std::vector<Argument> items_of(const Argument& list) {
  std::vector<Argument> items;
  for (std::string& item : split_list(list.value)) items.push_back({list.option, std::move(item), list.origin});
  if (items.size() > 1 && items.back().value.empty()) items.pop_back();  // As a script that joins names leaves it.
  return items;
}

const std::string& known_name(const Argument& argument, const std::string& kind,
                              const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (argument.any_case() ? lower_case(name) == lower_case(argument.value) : name == argument.value) return name;
  }
  argument.refuse("Unknown " + kind + " '" + argument.value + "'." + suggest(argument.value, names));
}

std::vector<Argument> read_metric_items(Arguments& arguments) {
  std::vector<Argument> items = all_items(arguments, "--metrics");
  for (Argument& item : items) {
    if (item.value.empty())
      item.refuse("--metrics takes names such as dram__bytes_read.sum, and its list has an empty one.");
    if (item.any_case() && !item.value.starts_with(kRegexPrefix)) item.value = lower_case(item.value);
  }
  return items;
}

void read_collection(Arguments& arguments, Options& options) {
  Collection& collection = options.collection;
  collection.metrics = read_metric_items(arguments);
  collection.is_default = collection.metrics.empty() && !arguments.has("--set") && !arguments.has("--section");
  if (options.mode != Mode::kImport) {
    collection.extra_suffixes = !arguments.has("--disable-extra-suffixes");
    collection.chips = arguments.last("--chips");
  }

  read_section_folders(arguments, collection.known, options.warnings);
  const std::set<std::string> wanted = wanted_sections(arguments, collection.known, collection.is_default);
  std::vector<std::string> lacking;
  for (const Section& section : collection.known.sections) {
    if (!wanted.contains(section.owner())) continue;
    section.collected ? collection.sections.push_back(section) : lacking.push_back(section.id);
  }
  if (!lacking.empty()) {
    options.warnings.push_back(join(lacking, ", ") + (lacking.size() == 1 ? " is" : " are") +
                               " not collected: this release of prof knows the name alone. See prof --list-sections.");
  }
}

void read_rules(Arguments& arguments, Options& options) {
  const std::vector<std::string>& absent = registry().uncollected_rules;
  std::vector<std::string> names = absent;
  for (const RuleInfo& rule : list_rules()) {
    names.push_back(rule.id);
    names.insert(names.end(), rule.aliases.begin(), rule.aliases.end());
  }
  PageStyle& style = options.style;
  for (const Argument& item : all_items(arguments, "--rule")) {
    const std::string& name = style.rules.emplace_back(known_name(item, "rule", names));
    if (std::find(absent.begin(), absent.end(), name) == absent.end()) continue;
    options.warnings.push_back("--rule " + name + " has no effect: prof knows the name alone. See prof --list-rules.");
  }
  style.advises = !arguments.is("--apply-rules", "no");
  style.rule_columns = style.advises && (arguments.has("--print-rule-details") || arguments.has("--apply-rules") ||
                                         !style.rules.empty());
  if (!style.advises && !style.rules.empty())
    options.warnings.emplace_back("--rule has no effect with --apply-rules no.");
}

}  // namespace prof
