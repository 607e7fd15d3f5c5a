#include "orchestrator/import.h"

#include <filesystem>

#include "orchestrator/printing.h"

namespace prof {
namespace {

template <class Action>
auto reading(const std::string& path, Action action) {
  try {
    return action();
  } catch (const ReportError& error) {
    throw std::runtime_error("Cannot read the report " + path + ": " + error.what() + ".");
  }
}

/// The name given to -o finds the report too.
Store open_report(const std::string& name) {
  const std::string extended = name + std::string(ReportPath::kExtension);
  std::error_code ignored;
  const bool shortened = !std::filesystem::is_regular_file(name, ignored) && std::filesystem::exists(extended, ignored);
  return reading(name, [&] { return Store::open(shortened ? extended : name); });
}

Store join_reports(const std::vector<std::string>& names) {
  Store joined = Store::create();
  for (const std::string& name : names) {
    Store part = open_report(name);
    reading(name, [&] { joined.add(part); });
  }
  return joined;
}

/// By way of a draft, because with -f the file may be one of those being joined.
std::string save(Store& store, const ReportPath& path) {
  if (const std::string problem = path.problem(); !problem.empty()) throw std::runtime_error(problem);
  std::string draft;
  try {
    draft = path.with_suffix(".draft" + std::to_string(getpid())).claim();
    Store::create(draft).add(store);
    std::string claimed = path.claim();
    std::filesystem::rename(draft, claimed);
    return claimed;
  } catch (const ReportError& error) {
    unlink(draft.c_str());
    throw std::runtime_error("Cannot write the report " + path.name() + ": " + error.what() + ".");
  }
}

}  // namespace

void import_reports(const Options& options, Console& console) {
  const auto path = report_path(options);
  const std::string& first = options.imports.front();
  Store store = options.imports.size() == 1 && !path ? open_report(first) : join_reports(options.imports);
  if (path) console.info("Report: " + std::filesystem::absolute(save(store, *path)).lexically_normal().string());
  if (!options.prints_results()) return;
  reading(first, [&] {
    if (!options.csv && !options.json) {
      for (const auto& [run, notice] : store.notices()) console.warn("During the run: " + notice.text);
    }
    print_results(store, options);
  });
}

}  // namespace prof
