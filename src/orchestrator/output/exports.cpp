#include "orchestrator/output/exports.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <functional>
#include <utility>

#include "orchestrator/output/printing.h"
#include "orchestrator/output/rerun_commands.h"
#include "orchestrator/process/injection.h"
#include "report/analysis/trace_view.h"
#include "report/export/formats.h"
#include "report/html/html_page.h"
#include "report/store/report_path.h"

namespace prof {
namespace {

namespace fs = std::filesystem;

void export_html(Store& store, Store* filtered_baseline, const Options& options, std::ostream& out) {
  std::optional<Store> baseline;
  if (options.baseline && filtered_baseline == nullptr) baseline = open_report(*options.baseline);
  const RerunCommands commands(store);
  write_html(store,
             {.style = options.style,
              .command_for = std::bind_front(&RerunCommands::command_for, &commands),
              .baseline = baseline ? &*baseline : filtered_baseline},
             out);
}

}  // namespace

Exports::Exports(const Options& options) : options_(options) {
  for (const Argument& wanted : options.exports) {
    const std::string option(wanted.option->name);
    const std::string path = expand_macros(option, wanted.value, process_variable, host_name(), getpid()).first_free();
    const auto is_taken = [&](const auto& other) {
      return fs::absolute(other.second).lexically_normal() == fs::absolute(path).lexically_normal();
    };
    if (path.empty() || std::ranges::any_of(files_, is_taken)) wanted.refuse(option + " needs a file name of its own.");
    files_.emplace_back(option, path);
    if (option != "--export-hdf5") continue;
    if (!PROF_HAS_HDF5) throw std::runtime_error("--export-hdf5 does not work, as this prof was built without HDF5.");
    if (void* library = dlopen(library_path("libprof_hdf5.so").c_str(), RTLD_NOW))
      add_hdf5_column_ = reinterpret_cast<decltype(add_hdf5_column_)>(dlsym(library, "prof_add_hdf5_column"));
    if (add_hdf5_column_ == nullptr)
      throw std::runtime_error(fmt::format("--export-hdf5 needs the HDF5 library: {}.", dlerror()));
  }
}

std::string Exports::obstacle_to(const std::string& path) const {
  std::error_code ignored;
  if (is_report_name(path, options_)) return "that is the name of a report";
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) return "it is not a regular file";
  if (fs::exists(path, ignored) && !options_.force) return "it exists; give -f to replace it";
  return access(fs::absolute(path).parent_path().c_str(), W_OK) != 0 ? std::strerror(errno) : "";
}

void Exports::check() const {
  for (const auto& [option, path] : files_) {
    if (const std::string why = obstacle_to(path); !why.empty())
      throw std::runtime_error(fmt::format("{} cannot write {}: {}.", option, path, why));
  }
}

std::string Exports::replace(Store& store, Store* filtered_baseline, const std::string& option,
                             const std::string& path) const {
  const std::string draft = path + ".draft" + std::to_string(getpid());
  std::string failure;
  try {
    errno = EIO;
    std::ofstream out;
    if (option == "--export-hdf5") {
      bool is_new = true;
      store.for_each_column([&](const std::string& table, const std::string& name, const Hdf5Column& column) {
        errno = EIO;
        if (!add_hdf5_column_(draft.c_str(), std::exchange(is_new, false), table.c_str(), name.c_str(), &column))
          throw ReportError(std::strerror(errno));
      });
    } else {
      out.open(draft);
      option == "--html" ? export_html(store, filtered_baseline, options_, out) : write_perfetto(store, out);
      out.close();
    }
    if (out.fail() || rename(draft.c_str(), path.c_str()) != 0) failure = std::strerror(errno);
  } catch (const std::runtime_error& error) {  // This may also be about the baseline, as a whole sentence.
    failure = error.what();
    if (failure.ends_with('.')) failure.pop_back();
  }
  unlink(draft.c_str());
  return failure;
}

bool Exports::write(Store& store, const std::string& suffix, Console& console, Store* filtered_baseline) const {
  bool all_written = true;
  for (const auto& [option, name] : files_) {
    fs::path path = name;
    path.replace_filename(path.stem().string() + suffix + path.extension().string());
    std::string failure = obstacle_to(path);
    if (failure.empty()) failure = replace(store, filtered_baseline, option, path);
    if (!failure.empty()) {
      console.error(fmt::format("{} cannot write {}: {}.", option, path.string(), failure));
      all_written = false;
      continue;
    }
    console.info("Wrote " + fs::absolute(path).lexically_normal().string());
    if (option == "--export-trace" && TraceView(store).rows().empty())
      console.warn("That trace is empty, as the report has no gated launch. Record one with --trace.");
  }
  return all_written;
}

}  // namespace prof
