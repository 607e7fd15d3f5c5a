#include "base/text.h"
#include "filter/syntax/pattern.h"
#include "model/launch_metrics.h"
#include "orchestrator/commands/commands.h"
#include "orchestrator/plan/catalog.h"
#include "orchestrator/plan/metric_plan.h"
#include "report/text/grid.h"

namespace prof {
namespace {

using Rows = std::vector<Cells>;

const char* yes_or_no(bool value) { return value ? "yes" : "no"; }

Rows set_rows(const Registry& known) {
  Rows rows{{"Identifier", "Sections", "Not Collected"}};
  for (const std::string& set : known.sets()) {
    Cells collected;
    Cells lacking;
    for (const Section& section : known.sections) {
      if (section.is_table() || std::ranges::count(section.sets, set) == 0) continue;
      (section.collected ? collected : lacking).push_back(section.id);
    }
    rows.push_back({set, join(collected, ", "), join(lacking, ", ")});
  }
  return rows;
}

Rows section_rows(const Options& options) {
  Rows rows{{"Identifier", "Display Name", "Enabled", "Collected", "Sets"}};
  for (const Section& section : options.collection.known.sections) {
    if (section.is_table()) continue;
    const bool enabled = std::ranges::count(options.collection.sections, section.id, &Section::id) > 0;
    rows.push_back(
        {section.id, section.title, yes_or_no(enabled), yes_or_no(section.collected), join(section.sets, ", ")});
  }
  return rows;
}

/// Prints one name on each line, for scripts.
void print_names(const char* heading, const std::set<std::string>& names, const Options& options, std::ostream& out) {
  if (options.style.csv) print_csv_row(out, {{heading}});
  for (const std::string& name : names) options.style.csv ? print_csv_row(out, {{name}}) : print_line(out, 0, name);
}

std::set<std::string> planned_metrics(const Options& options) {
  const Chip::Names wanted = metrics_of(options.collection.sections);
  if (!options.collection.chips && options.collection.metrics.empty()) return {wanted.begin(), wanted.end()};
  std::set<std::string> names;
  Catalog catalog = Catalog::chosen(options.collection.chips);
  for (const std::string& metric : wanted) {
    Chip::Names full{metric};
    if (!is_launch_metric(metric) && !is_sampler_metric(metric) && !options.collection.known.formulas.contains(metric))
      catalog.any([&](const Chip& chip) { return !(full = chip.complete(metric)).empty(); });
    names.insert(full.begin(), full.end());
  }
  return names;
}

/// Returns the chip's metrics that --metrics selects, or all of them, to the depth of --query-metrics-mode.
Chip::Names queried_names(const Chip& chip, const QueryCommand& query) {
  Chip::Names names = chip.base_names();
  std::set<std::string> wanted;
  for (const Argument& item : query.collection.metrics) {
    const auto expression = after_prefix(item, kRegexPrefix);
    const Pattern pattern =
        expression ? Pattern::for_metrics(*expression) : Pattern::literal(item.value.substr(0, item.value.find('.')));
    std::ranges::copy_if(names, std::inserter(wanted, wanted.end()),
                         [&](const std::string& name) { return pattern.matches(name); });
  }
  if (!query.collection.metrics.empty()) names.assign(wanted.begin(), wanted.end());
  if (query.depth == QueryCommand::Depth::kBase) return names;
  Chip::Names full;
  for (const std::string& base : names) std::ranges::move(chip.full_names(base), std::back_inserter(full));
  return full;
}

void query_counters(const QueryCommand& query, std::ostream& out) {
  const Collection& collection = query.collection;
  if (query.depth == QueryCommand::Depth::kSuffix && collection.metrics.empty())
    throw std::invalid_argument("--query-metrics-mode suffix needs --metrics, with the names whose suffixes to list.");
  Catalog catalog = collection.chips ? Catalog::chosen(collection.chips) : Catalog::local();
  if (catalog.all().empty())
    throw std::runtime_error("No GPU was found. Name a chip with --chips; --list-chips lists them.");
  for (const Argument& item : collection.metrics) {
    const auto has_it = [&](const Chip& chip) { return !chip.full_names(item.value).empty(); };
    if (after_prefix(item, kRegexPrefix) || catalog.any(has_it)) continue;
    item.refuse("Unknown metric '" + item.value + "'." + catalog.suggest_for(item.value));
  }
  const Cells heading{"Metric Name", "Metric Type", "Metric Unit", "Metric Description"};
  if (query.style.csv) print_csv_row(out, {heading, {"Chip"}});
  for (const Chip* counting : catalog.all()) {
    std::optional<Chip> sampling;
    const Chip* chip =
        query.kind == "pmsampling" ? &sampling.emplace(counting->name(), Chip::Use::kSampling) : counting;
    Rows rows{heading};
    for (const std::string& name : queried_names(*chip, query)) {
      const auto properties = chip->properties(name).value_or(Chip::Properties{});
      const Cells row{name, std::string(name_of(properties.kind)), properties.unit, properties.description};
      query.style.csv ? print_csv_row(out, {row, {lower_case(chip->name())}}) : rows.push_back(row);
    }
    if (query.style.csv) continue;
    print_line(out, 0, "Chip " + lower_case(chip->name()));
    print_grid(out, std::move(rows));
  }
}

}  // namespace

void print_lists(const ListCommand& list, const Options& options, Console& console) {
  std::ostream& out = console.results();
  if (list.sets) print_rows(out, set_rows(options.collection.known), options.style.csv);
  if (list.sections) print_rows(out, section_rows(options), options.style.csv);
  if (list.rules) {
    Rows rows{{"Identifier", "Collected", "Also Called", "Sections", "Finds"}};
    for (const RuleInfo& rule : list_rules())
      rows.push_back({rule.id, "yes", join(rule.aliases, ", "), join(rule.sections, ", "), rule.finds});
    for (const std::string& rule : registry().uncollected_rules) rows.push_back({rule, "no", "", "", ""});
    print_rows(out, rows, options.style.csv);
  }
  if (list.metrics) print_names("Metric Name", planned_metrics(options), options, out);
  if (list.chips) {
    std::set<std::string> names;
    Catalog catalog = Catalog::chosen(std::nullopt);
    for (const Chip* chip : catalog.all()) names.insert(lower_case(chip->name()));
    print_names("Chip", names, options, out);
  }
  console.flush_results();
}

void query_metrics(const QueryCommand& query, Console& console) {
  const std::string& kind = query.kind;
  if (kind == "profiling" || kind == "pmsampling") {
    query_counters(query, console.results());
    return console.flush_results();
  }
  std::set<std::string> names;
  for (const std::string_view metric : kLaunchMetrics) {
    if (kind == (metric.starts_with("device__") ? "device" : "launch")) names.emplace(metric);
  }
  if (kind == "source" || kind == "warpsampling") {
    const SamplerKind sampler = kind == "source" ? SamplerKind::kInstructionCounts : SamplerKind::kWarpSampling;
    std::ranges::move(metrics_of(sampler), std::inserter(names, names.end()));
  }
  for (const auto& [group, members] : registry().groups) {
    if (kind == "groups" && !members.empty()) names.insert("group:" + group);
  }
  print_names("Metric Name", names, query, console.results());
  console.flush_results();
}

}  // namespace prof
