#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <set>

#include "base/nearest.h"
#include "base/shell.h"
#include "base/text.h"
#include "filter/selection.h"
#include "orchestrator/output/printing.h"

namespace prof {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t kMostShown = 8;
constexpr size_t kShownNameBytes = 200;

/// Describes the launches that each RejectReason turned away, in the order of that enumeration.
constexpr std::array<std::string_view, kRejectReasons> kRejections{
    "with a name that does not match",
    "on another context or stream than --kernel-id names",
    "while profiling was off, before cudaProfilerStart or after cudaProfilerStop",
    "outside --nvtx-include or inside --nvtx-exclude",
    "in other instances than --range-filter names",
    "that were no NCCL operation of the kind and size that --collective and --collective-min-bytes ask for",
    "with a call stack that its filters reject",
    "that were only captured into a CUDA graph",
    "on a rank that --ranks leaves out",
    "on a device that --devices leaves out",
    "before the end of --delay",
    "after the end of --duration",
    "skipped by --launch-skip-before-match",
    "that were not the invocation in --kernel-id",
    "skipped by -s",
};

std::string_view without_regex_prefix(std::string_view text) {
  return text.substr(text.starts_with(kRegexPrefix) ? kRegexPrefix.size() : 0);
}

std::string expression_for(const SeenRange& seen) {
  const NvtxRange& range = seen.range;
  return (range.domain.empty() ? "" : escape_name(range.domain) + "@") + escape_name(range.name) +
         (seen.pushed ? "/" : "");
}

/// Lists the names nearest to the word, each quoted so that it can be pasted into a shell.
std::string list_nearest(std::string_view word, const std::set<std::string>& names) {
  Lines shown;
  for (const std::string& name : nearest(word, {names.begin(), names.end()}, kMostShown))
    shown.push_back(shell_line({abridged(name, kShownNameBytes)}));
  return join(shown, ", ") +
         (names.size() > shown.size() ? fmt::format(" and {} more", names.size() - shown.size()) : "");
}

class Diagnosis {
 public:
  Diagnosis(const FilterStats& filter_stats, const Settings& settings, CommandLine command)
      : filter_stats_(filter_stats), settings_(settings), corrected_(std::move(command)) {}

  Lines explain() {
    count_launches();
    if (!filter_stats_.kernels.empty()) explain_kernels();
    if (!settings_.nvtx.empty()) explain_ranges();
    if (settings_.by_range() && settings_.nvtx.include.empty()) {
      lines_.emplace_back(
          "A range runs from cudaProfilerStart to cudaProfilerStop, or is named with --nvtx --nvtx-include.");
    }
    if (is_corrected_) lines_.push_back("Try: prof " + shell_line(words_of(corrected_)));
    return lines_;
  }

 private:
  void count_launches() {
    Lines rejections;
    for (size_t i = 0; i < kRejectReasons; ++i) {
      if (filter_stats_.rejected[i] > 0)
        rejections.push_back(fmt::format("{} {}", filter_stats_.rejected[i], kRejections[i]));
    }
    const uint64_t total = std::accumulate(filter_stats_.rejected.begin(), filter_stats_.rejected.end(), uint64_t{0});
    lines_.push_back(total == 0 ? "No kernel launch was seen."
                                : fmt::format("{} seen: {}.", counted(total, "launch was", "launches were"),
                                              join(rejections, "; ")));
  }

  /// Sets an option in the corrected command. If the option repeats, only its use with the `old` value is replaced.
  void correct(std::string_view name, const std::string& value, const std::string& old = "") {
    const OptionSpec& option = find_option(name);
    std::erase_if(corrected_.arguments, [&](const Argument& use) {
      return use.option == &option && (!option.repeats() || use.value == old);
    });
    corrected_.arguments.push_back({&option, value});
    is_corrected_ = true;
  }

  /// Returns the first kernel seen that this -k and this form of name would select, or null.
  const KernelName* first_match(const std::string& name, NameBase base) const try {
    const Selection selection({.kernel_name = name, .kernel_id = settings_.kernel_id, .name_base = base});
    for (const KernelName& kernel : filter_stats_.kernels) {
      if (selection.passes(kernel)) return &kernel;
    }
    return nullptr;
  } catch (const std::invalid_argument&) {
    return nullptr;
  }

  void explain_kernels() {
    const std::string& typed = settings_.kernel_name;
    std::set<std::string> names;
    for (const KernelName& kernel : filter_stats_.kernels) names.insert(kernel.as(settings_.name_base));
    const std::string id_name = KernelId(settings_.kernel_id).name_text();
    lines_.push_back((typed.empty() && id_name.empty() ? "Kernels seen: " : "Kernels seen, nearest first: ") +
                     list_nearest(without_regex_prefix(typed.empty() ? id_name : typed), names));
    if (first_match(typed, settings_.name_base) != nullptr) return;

    Lines spellings{typed};
    if (!typed.empty() && !typed.starts_with(kRegexPrefix))
      spellings = {typed, regex_for_literal(typed), std::string(kRegexPrefix) + typed};
    for (const std::string& spelling : spellings) {
      for (const NameBase base : {settings_.name_base, NameBase::kFunction, NameBase::kDemangled, NameBase::kMangled}) {
        if (const KernelName* kernel = first_match(spelling, base)) return correct_name(spelling, base, *kernel);
      }
    }
  }

  void correct_name(const std::string& spelling, NameBase base, const KernelName& kernel) {
    if (spelling != settings_.kernel_name) {
      lines_.emplace_back("-k has to equal the whole name, unless it starts with regex:.");
      correct("--kernel-name", spelling);
    }
    if (base == settings_.name_base) return;
    const auto forms = name_bases();
    const std::string form = std::ranges::find_if(forms, [&](const auto& each) { return each.second == base; })->first;
    const std::string name = abridged(kernel.as(base), kShownNameBytes);
    const bool beyond_function = settings_.name_base == NameBase::kFunction && base == NameBase::kDemangled;
    lines_.push_back(
        beyond_function
            ? fmt::format("The pattern matches only in a template argument, a namespace or the parameters of {}, and "
                          "the function's name has none of those. --kernel-name-base demangled has them.",
                          name)
            : fmt::format("The pattern matches the {} name {}, which is not the form that --kernel-name-base names.",
                          form, name));
    correct("--kernel-name-base", form);
  }

  void explain_ranges() {
    const auto& includes = settings_.nvtx.include;
    std::set<std::string> expressions;
    for (const SeenRange& seen : filter_stats_.ranges) expressions.insert(expression_for(seen));
    lines_.push_back(
        expressions.empty()
            ? "No NVTX range was seen."
            : "NVTX ranges seen, nearest first: " +
                  list_nearest(includes.empty() ? "" : without_regex_prefix(includes.front()), expressions));
    for (const std::string& include : includes) check_include(include);
    if (!filter_stats_.matched_on_other_thread) return;
    lines_.emplace_back(
        "The range was pushed on one thread while another thread launched, as in PyTorch's backward pass. A pushed "
        "range covers only its own thread's launches, unless --nvtx-push-pop-scope is process.");
    correct("--nvtx-push-pop-scope", "process");
  }

  void check_include(const std::string& text) {
    const NvtxExpression include(text);
    const SeenRange* near = nullptr;
    for (const SeenRange& seen : filter_stats_.ranges) {
      if (!include.mentions(seen.range)) continue;
      if (include.in_domain(seen.range) && include.is_stack() == seen.pushed) return;
      if (near == nullptr || (include.in_domain(seen.range) && !include.in_domain(near->range))) near = &seen;
    }
    if (near == nullptr) return;
    const bool in_domain = include.in_domain(near->range);
    const bool lacks_slash = near->pushed && !include.is_stack();
    const bool keeps_regex = lacks_slash && in_domain && text.starts_with(kRegexPrefix);
    const std::string right = keeps_regex ? text + "/" : expression_for(*near);
    std::string why =
        near->range.domain.empty() ? "is in the default domain" : "is in the domain " + near->range.domain;
    if (in_domain)
      why = lacks_slash ? "is a push/pop range, which needs a / after its name"
                        : "is a start/end range, which takes no /";
    lines_.push_back(fmt::format("\"{}\" {}: write --nvtx-include {}", abridged(near->range.name, kShownNameBytes), why,
                                 shell_line({right})));
    correct("--nvtx-include", right, text);
  }

  const FilterStats& filter_stats_;
  const Settings& settings_;
  CommandLine corrected_;
  bool is_corrected_ = false;
  Lines lines_;
};

}  // namespace

std::vector<std::string> explain_no_match(const FilterStats& filter_stats, const Settings& settings,
                                          const CommandLine& command) {
  return Diagnosis(filter_stats, settings, command).explain();
}

}  // namespace prof
