#include "orchestrator/cli/source_options.h"

#include <filesystem>

#include "orchestrator/cli/collection_options.h"
#include "report/analysis/source_view.h"

namespace prof {
namespace {

/// Nothing for "auto" either.
template <class Number>
std::optional<Number> unless_auto(Arguments& arguments, std::string_view name, Number least, Number most) {
  return arguments.is(name, "auto") ? std::nullopt : arguments.number(name, least, most);
}

}  // namespace

void read_sampling(Arguments& arguments, Options& options) {
  constexpr uint64_t kLeastBuffer = uint64_t{1} << 20;
  constexpr uint64_t kMostBuffer = uint64_t{4} << 30;
  constexpr uint64_t kSecondNs = 1000000000;
  Sampling& sampling = options.settings.sampling;
  sampling.warp_interval = unless_auto<uint32_t>(arguments, "--warp-sampling-interval", 0, 31);
  sampling.warp_buffer_bytes = unless_auto(arguments, "--warp-sampling-buffer-size", kLeastBuffer, kMostBuffer)
                                   .value_or(sampling.warp_buffer_bytes);
  if (!arguments.is("--pm-sampling-interval", "0"))
    sampling.pm_interval_ns = unless_auto<uint64_t>(arguments, "--pm-sampling-interval", 1000, kSecondNs);
  if (!arguments.is("--pm-sampling-buffer-size", "0")) {
    sampling.pm_buffer_bytes = unless_auto(arguments, "--pm-sampling-buffer-size", kLeastBuffer, kMostBuffer)
                                   .value_or(sampling.pm_buffer_bytes);
  }
  sampling.pm_most_passes = unless_auto<uint32_t>(arguments, "--pm-sampling-max-passes", 0, 1000).value_or(0);

  CodeOptions& code = options.code;
  code.sass = !arguments.is("--import-sass", "no");
  code.embeds_source = arguments.is("--import-source", "yes");
  for (const Argument& list : arguments.all("--source-folders")) {
    for (const Argument& folder : items_of(list)) {
      std::error_code ignored;
      if (!options.dry_run && !std::filesystem::is_directory(folder.value, ignored))
        folder.refuse("--source-folders '" + folder.value + "' is not a folder.");
      code.source_folders.push_back(folder.value);
    }
  }
  if (!code.embeds_source && !code.source_folders.empty())
    options.warnings.emplace_back("--source-folders has no effect without --import-source yes.");
}

void warn_of_unused_sampling(Options& options) {
  const Settings& settings = options.settings;
  const Sampling& given = settings.sampling;
  const Sampling usual;
  const auto warn_if = [&](bool unused, const std::string& what, const char* section) {
    if (unused) options.warnings.push_back(what + " no effect without --section " + section + ".");
  };
  warn_if(!settings.wants(SamplerKind::kWarpSampling) &&
              (given.warp_interval || given.warp_buffer_bytes != usual.warp_buffer_bytes),
          "The --warp-sampling options have", "SourceCounters");
  warn_if(!settings.wants(SamplerKind::kTimeline) &&
              (given.pm_interval_ns || given.pm_buffer_bytes != usual.pm_buffer_bytes || given.pm_most_passes > 0),
          "The --pm-sampling options have", "PmSampling");
  warn_if(!settings.wants_code() && options.code.embeds_source, "--import-source has", "SourceCounters");
}

void read_source_style(Arguments& arguments, Options& options) {
  PageStyle& style = options.style;
  if (arguments.is("--print-source", "sass")) style.source = SourceForm::kSass;
  if (arguments.is("--print-source", "cuda")) style.source = SourceForm::kCuda;
  for (const Argument& list : arguments.all("--resolve-source-file")) {
    for (const Argument& file : items_of(list)) {
      if (!options.dry_run && !read_source_file(file.value))
        file.refuse("--resolve-source-file '" + file.value + "' cannot be read.");
      style.source_files.push_back(file.value);
    }
  }
}

}  // namespace prof
