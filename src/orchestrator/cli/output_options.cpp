#include "orchestrator/cli/bindings.h"
#include "report/analysis/source_view.h"

namespace prof {
namespace {

void bind_rules(Arguments& arguments, Options& options) {
  const std::vector<std::string>& absent = registry().uncollected_rules;
  std::vector<std::string> names = absent;
  for (const RuleInfo& rule : list_rules()) {
    names.push_back(rule.id);
    names.insert(names.end(), rule.aliases.begin(), rule.aliases.end());
  }
  PageStyle& style = options.style;
  for (const Argument& item : arguments.items("--rule")) {
    const std::string& name = style.rules.emplace_back(item.one_of("rule", names));
    if (std::ranges::count(absent, name) == 0) continue;
    options.warnings.push_back("--rule " + name + " has no effect: prof knows the name alone. See prof --list-rules.");
  }
  arguments.bind("--apply-rules", style.advises);
  style.rule_columns = style.advises && (arguments.has("--print-rule-details") || arguments.has("--apply-rules") ||
                                         !style.rules.empty());
  if (!style.advises && !style.rules.empty())
    options.warnings.emplace_back("--rule has no effect with --apply-rules no.");
}

void bind_source_page(Arguments& arguments, PageStyle& style) {
  using enum SourceForm;
  arguments.bind("--print-source", style.source,
                 {{"cuda,sass", kBoth}, {"sass", kSass}, {"cuda", kCuda}, {"ptx", kBoth}});
  for (const Argument& file : arguments.items("--resolve-source-file")) {
    if (!arguments.has("--dry-run") && !read_source_file(file.value))
      file.refuse("--resolve-source-file '" + file.value + "' cannot be read.");
    style.source_files.push_back(file.value);
  }
}

/// Binds only the options that the page uses, so that the others get a warning.
void bind_page_style(Arguments& arguments, PageStyle& style) {
  if (style.page == Page::kSession || style.page == Page::kTop || style.page == Page::kKernels ||
      style.page == Page::kAdvice)
    return;
  if (style.page == Page::kSteps) {
    arguments.bind("--print-details", style.detail,
                   {{"header", Detail::kHeader}, {"body", Detail::kAll}, {"all", Detail::kAll}});
    return;
  }
  arguments.bind("--print-kernel-base", style.kernel_base, name_bases());
  style.named_after_range = arguments.is("--print-nvtx-rename", "kernel");
  if (style.page == Page::kSource) return bind_source_page(arguments, style);
  if (style.page != Page::kRanks) {
    using enum Summary;
    arguments.bind("--print-summary", style.summary,
                   {{"none", kNone}, {"per-gpu", kPerGpu}, {"per-kernel", kPerKernel}, {"per-nvtx", kPerNvtx}});
  }
  if (style.page != Page::kRanks && style.summary == Summary::kNone) {
    using enum Instances;
    arguments.bind("--print-metric-instances", style.instances,
                   {{"none", kNone}, {"values", kValues}, {"details", kWithIds}});
  }
  // In the unit that suits a sum, its instances would round to 0.
  if (style.csv || style.instances != Instances::kNone) style.scaling = Scaling::kBase;
  arguments.bind("--print-units", style.scaling, {{"auto", Scaling::kAuto}, {"base", Scaling::kBase}});
  arguments.bind("--print-fp", style.decimals);
  arguments.bind("--nvtx", style.nvtx_columns);
  if (style.page == Page::kRaw) return;
  arguments.bind("--print-metric-name", style.naming,
                 {{"label", MetricNaming::kLabel}, {"name", MetricNaming::kName}, {"label-name", MetricNaming::kBoth}});
  arguments.bind("--print-details", style.detail,
                 {{"header", Detail::kHeader}, {"body", Detail::kBody}, {"all", Detail::kAll}});
  if (arguments.has("--details-all")) style.detail = Detail::kAll;
}

}  // namespace

std::string bind_output(Arguments& arguments, Options& options) {
  arguments.bind("--export", options.report);
  arguments.bind("--force-overwrite", options.force);
  for (const char* name : {"--html", "--export-trace", "--export-hdf5"}) {
    if (const auto file = arguments.last(name)) options.exports.push_back(*file);
  }
  PageStyle& style = options.style;
  arguments.bind("--csv", style.csv);
  // Asking a copy leaves the warning about an option that has no effect.
  Arguments preview = arguments;
  const bool wants_steps = preview.is("--page", "steps") || (options.settings.trace && !preview.has("--page"));
  if (!options.settings.trace || wants_steps) arguments.bind("--json", options.json);
  if (style.csv && options.json) throw std::invalid_argument("Give --csv or --json, not both.");
  if (!options.settings.trace) bind_rules(arguments, options);
  using enum Page;
  options.has_default_page = !preview.has("--page") && !style.csv && !preview.has("--baseline") &&
                             !preview.has("--print-summary") && !preview.has("--print-details") &&
                             !preview.has("--details-all");
  if (options.settings.top > 0 && options.has_default_page) style.page = kTop;
  if (options.json) {
    if (options.settings.trace) style.page = kSteps;
    // A report of --top gives its summary, unless the raw page asks for its results.
    const bool may_be_top = options.settings.top > 0 || preview.has("--import");
    if (wants_steps || (may_be_top && (preview.is("--page", "top") || preview.is("--page", "raw"))))
      arguments.bind("--page", style.page, {{"steps", kSteps}, {"top", kTop}, {"raw", kRaw}});
    return "with --json";
  }
  if (options.settings.trace && !style.csv && !preview.has("--baseline")) style.page = kSteps;
  arguments.bind("--page", style.page,
                 {{"details", kDetails},
                  {"raw", kRaw},
                  {"session", kSession},
                  {"source", kSource},
                  {"ranks", kRanks},
                  {"steps", kSteps},
                  {"top", kTop},
                  {"kernels", kKernels},
                  {"advice", kAdvice}});
  if (style.page == kDetails || style.page == kRaw) arguments.bind("--baseline", options.baseline);
  options.page_chosen = arguments.has("--page") || style.csv || options.baseline;
  options.prints_results = (!options.report && options.exports.empty()) || options.page_chosen ||
                           (arguments.has("--print-summary") && !arguments.is("--print-summary", "none"));
  if (!options.prints_results)
    return options.report ? "as -o prints nothing without --page" : "as an export prints nothing without --page";
  bind_page_style(arguments, style);
  return "on this page";
}

}  // namespace prof
