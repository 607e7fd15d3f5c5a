#include "orchestrator/plan/metric_plan.h"

#include <algorithm>
#include <array>

#include "base/nearest.h"
#include "base/text.h"
#include "chips/counter_config.h"
#include "chips/metric_anatomy.h"
#include "chips/timeline_config.h"
#include "filter/syntax/pattern.h"
#include "model/launch_metrics.h"
#include "orchestrator/plan/catalog.h"

namespace prof {
namespace {

using Names = std::vector<std::string>;

void append(Names& names, const Names& more) { names.insert(names.end(), more.begin(), more.end()); }

/// Returns the metric's other roll-ups, which need no further counters.
Names sibling_rollups(const std::string& metric) {
  constexpr std::array<std::string_view, 4> kRollups{"avg", "max", "min", "sum"};
  Names parts = split_list(metric, '.');
  Names siblings;
  if (parts.size() < 2 || std::ranges::count(kRollups, parts[1]) == 0) return siblings;
  for (const std::string_view rollup : kRollups) {
    parts[1] = rollup;
    if (const std::string name = join(parts, "."); name != metric) siblings.push_back(name);
  }
  return siblings;
}

bool can_sample(const Chip& chip, const std::string& metric) try {
  return TimelineConfig(chip.name(), {metric}, 0).unknown().empty();
} catch (const std::runtime_error&) {
  return false;
}

class MetricPlanner {
 public:
  explicit MetricPlanner(Options options) : options_(std::move(options)) {}

  Options plan(bool may_ask_gpu) && {
    if (collection_.chips) catalog();  // An unknown chip is an error even if no metric needs checking.
    for (const Argument& item : collection_.metrics) add(item, may_ask_gpu);
    check_added_sections();
    fill_settings();
    warn_of_unused_sampling();
    return std::move(options_);
  }

 private:
  void add(const Argument& item, bool may_ask_gpu) {
    if (const auto expression = after_prefix(item, kRegexPrefix)) return add_regex(item, *expression);
    if (const auto throughput = after_prefix(item, "breakdown:")) return add_breakdown(item, *throughput, may_ask_gpu);
    if (const auto members = group_members(item))
      return members->empty() ? uncollected_.push_back(item.value) : append(expanded_, *members);
    if (const auto sampled = after_prefix(item, kTimelinePrefix)) return add_sampled(item, *sampled);
    if (item.value.find(':') != std::string::npos)
      item.refuse("--metrics '" + item.value + "': the prefixes are regex:, group:, breakdown: and pmsampling:.");
    if (collection_.known.formulas.contains(item.value)) return expanded_.push_back(item.value);
    const bool uncollected = !is_launch_metric(item.value) && registry().knows_uncollected(item.value);
    if (!uncollected) require_known(item, item.value);
    (uncollected ? uncollected_ : named_).push_back(item.value);
  }

  /// Checks the metrics of the sections from --section-folder. A test checks those of the built-in sections.
  void check_added_sections() {
    const Names built_in = registry().formulas.inputs_of(metrics_of(registry().sections));
    for (const Section& section : collection_.sections) {
      for (const std::string& metric : collection_.known.formulas.inputs_of(metrics_of({section}))) {
        if (std::ranges::count(built_in, metric) == 0) require_known({.origin = "section " + section.owner()}, metric);
      }
    }
  }

  void fill_settings() {
    if (!uncollected_.empty())
      warn("These metrics are not collected by this release of prof: " + join(uncollected_, ", ") + ".");
    Settings& settings = options_.settings;
    settings.named_metrics = named_;
    settings.section_metrics = metrics_of(collection_.sections);
    append(settings.section_metrics, expanded_);
    settings.section_metrics = collection_.known.formulas.inputs_of(settings.section_metrics);
    for (const std::string& metric : named_) {
      if (!collection_.extra_suffixes || is_sampler_metric(metric)) continue;
      append(settings.section_metrics, sibling_rollups(metric));
    }
    if (settings.section_metrics.empty() && named_.empty()) {
      warn("Nothing that was asked for is collected, so each kernel gets its duration alone.");
      settings.section_metrics.emplace_back(kDurationMetric);
    }
    append(expanded_, named_);
    Names shown = metrics_of(collection_.sections);
    append(shown, expanded_);
    shown = collection_.known.formulas.inputs_of(shown);
    if (const Names links = set_aside_link_metrics(shown); !links.empty()) {
      warn(std::string(kLinkMetricsReason) + ". So " + links.front() + (links.size() > 1 ? " and its like" : "") +
           " will read n/a.");
    }
    if (!expanded_.empty()) collection_.sections.push_back(command_line_section(expanded_));
  }

  void warn_of_unused_sampling() {
    const Settings& settings = options_.settings;
    const Sampling& given = settings.sampling;
    const Sampling usual;
    if (!settings.wants(SamplerKind::kWarpSampling) &&
        (given.warp_interval || given.warp_buffer_bytes != usual.warp_buffer_bytes))
      warn("The --warp-sampling options have no effect without --section SourceCounters.");
    if (!settings.wants(SamplerKind::kTimeline) &&
        (given.pm_interval_ns || given.pm_buffer_bytes != usual.pm_buffer_bytes || given.pm_most_passes > 0))
      warn("The --pm-sampling options have no effect without --section PmSampling.");
    if (!settings.wants_code() && options_.code.embeds_source)
      warn("--import-source has no effect without --section SourceCounters.");
  }

  Catalog& catalog() { return catalog_ ? *catalog_ : catalog_.emplace(Catalog::chosen(collection_.chips)); }

  void warn(const std::string& text) {
    if (std::ranges::count(options_.warnings, text) == 0) options_.warnings.push_back(text);
  }

  void require_known(const Argument& item, const std::string& metric) {
    if (is_launch_metric(metric)) return;
    const bool sampled = metric.starts_with(kTimelinePrefix);
    if (const Names offered = metrics_of(sampler_for(metric)); !sampled && !offered.empty()) {
      if (std::ranges::count(offered, metric) > 0) return;
      item.refuse("Unknown metric '" + metric + "'." + suggest(metric, offered));
    }
    try {
      catalog();
    } catch (const std::runtime_error& error) {
      // The program may bring a CUPTI of its own, as PyTorch does.
      return warn(std::string("The names in --metrics are not checked until the first kernel, because ") +
                  error.what() + ".");
    }
    const auto has_it = [&](const Chip& chip) {
      return sampled ? can_sample(chip, metric) : !chip.collectable(chip.complete(metric)).empty();
    };
    if (catalog().any(has_it)) return;
    const std::string chips = collection_.chips ? collection_.chips->value : "";
    if (sampled) {
      item.refuse("The metric '" + metric.substr(kTimelinePrefix.size()) + "' cannot be sampled" +
                  (chips.empty() ? "" : " on " + chips) +
                  ". See prof --query-metrics --query-metrics-collection pmsampling.");
    }
    item.refuse("Unknown metric '" + metric + "'" + (chips.empty() ? "" : " for " + chips) + "." +
                catalog().suggest_for(metric) + " See prof --query-metrics.");
  }

  void add_sampled(const Argument& item, const std::string& metric) {
    // A name with a scope, such as "SM_A.TriageCompute.sm__cycles_active.sum", is known but not collected.
    if (metric.find('.') < metric.find("__")) return uncollected_.push_back(item.value);
    require_known(item, item.value);
    named_.push_back(item.value);
  }

  void add_regex(const Argument& item, const std::string& expression) {
    constexpr size_t kMany = 1000;
    Names names;
    Catalog& chips = catalog();
    attribute_errors(item.origin, [&] { names = chips.matching(expression); });
    if (names.empty()) item.refuse("--metrics '" + item.value + "' matches no metric." + chips.suggest_for(expression));
    if (names.size() > kMany) {
      warn("--metrics " + item.value + " stands for up to " + std::to_string(names.size()) +
           " metrics, and a kernel has to recur once for each of their passes. --dry-run with --chips counts those.");
    }
    append(expanded_, names);
  }

  // Chips differ in what a throughput is made of, so it is worth asking the GPU which one it is.
  void add_breakdown(const Argument& item, const std::string& throughput, bool may_ask_gpu) {
    require_known(item, throughput);
    if (!collection_.chips && may_ask_gpu && !local_) local_ = Catalog::local();
    const auto chips = local_ && !local_->all().empty() ? local_->all() : catalog().all();
    const size_t dot = throughput.find('.');
    const std::string suffix = dot != std::string::npos ? throughput.substr(dot) : ".avg.pct_of_peak_sustained_elapsed";
    std::set<std::string> parts;
    for (const Chip* chip : chips) parts.merge(MetricAnatomy(chip->name()).breakdown(throughput.substr(0, dot)));
    if (parts.empty())
      item.refuse("--metrics '" + item.value + "': only a throughput, such as sm__throughput, has a breakdown.");
    for (const std::string& part : parts) expanded_.push_back(part + suffix);
  }

  Options options_;
  Collection& collection_ = options_.collection;
  std::optional<Catalog> catalog_;
  std::optional<Catalog> local_;
  Names named_;        ///< Metrics that --metrics names outright. A chip that lacks one is an error.
  Names expanded_;     ///< Metrics from a regex, group, breakdown or formula. A chip may lack them.
  Names uncollected_;  ///< Names of ncu's that prof knows but does not collect.
};

}  // namespace

std::optional<std::string> after_prefix(const Argument& item, std::string_view prefix) {
  if (item.value == "all" && prefix == kRegexPrefix) return ".";
  return item.value.starts_with(prefix) ? std::optional(item.value.substr(prefix.size())) : std::nullopt;
}

std::optional<Names> group_members(const Argument& item) {
  const auto name = after_prefix(item, "group:");
  if (!name) return std::nullopt;
  Names groups;
  for (const auto& [group, members] : registry().groups) groups.push_back(group);
  return registry().groups.at(Argument{item.option, *name, item.origin}.one_of("metric group", groups));
}

Notice explain_fault(const PassFault& fault, const Collection& collection) {
  std::set<std::string> owners;
  for (const Section& section : collection.sections) {
    const Names inputs = collection.known.formulas.inputs_of(metrics_of({section}));
    const auto serves = [](const std::string& input, const std::string& metric) {
      return metric == input || metric.starts_with(input + ".");
    };
    if (std::ranges::find_first_of(inputs, fault.metrics, serves) != inputs.end())
      owners.insert(section.id == kCommandLineSection ? "--metrics" : section.owner());
  }
  const std::string served =
      owners.empty() ? "" : " That pass serves " + join({owners.begin(), owners.end()}, ", ") + ".";
  return {Notice::Level::kDegraded, fault.text + served + " The earlier passes are kept."};
}

Options plan_metrics(const Options& options, bool may_ask_gpu) {
  return options.settings.trace ? options : MetricPlanner(options).plan(may_ask_gpu);
}

}  // namespace prof
