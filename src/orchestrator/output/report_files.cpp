#include "orchestrator/output/report_files.h"

#include "report/store/report_path.h"

namespace prof {

std::string report_file(const std::string& name) {
  const size_t stem = name.size() - ReportPath::ncu_extension(name).size();
  const std::string extended = name.substr(0, stem) + std::string(ReportPath::kExtension);
  std::error_code ignored;
  const bool shortened = !std::filesystem::is_regular_file(name, ignored) && std::filesystem::exists(extended, ignored);
  return shortened ? extended : name;
}

Store open_report(const std::string& name) {
  return reading(name, [&] { return Store::open(report_file(name)); });
}

bool is_report_name(const std::string& path, const Options& options) {
  std::error_code ignored;
  const auto is_same = [&](const std::string& report) { return std::filesystem::equivalent(report, path, ignored); };
  return path.ends_with(ReportPath::kExtension) || is_same(options.baseline.value_or("")) ||
         std::ranges::any_of(options.imports, is_same);
}

}  // namespace prof
