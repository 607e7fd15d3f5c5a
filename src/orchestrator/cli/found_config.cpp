#include "orchestrator/cli/found_config.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "report/store/macros.h"

namespace prof {

void confine_to_folder(const std::vector<Argument>& config) {
  constexpr std::array<std::string_view, 5> kWriters{"--log-file", "--export", "--html", "--export-trace",
                                                     "--export-hdf5"};
  constexpr const char* kRemedy =
      "A config file that was only found in the working folder may not write outside it. If it is yours, name it with "
      "--config-file-path; if not, give --config-file off.";
  const auto variable = [](const std::string& name) { return process_variable(name).value_or("unset"); };
  for (const Argument& use : config) {
    const std::string option(use.option->name);
    if (option == "--preload-library") use.refuse(fmt::format("A library can write anywhere. {}", kRemedy));
    if (std::ranges::count(kWriters, option) == 0) continue;
    std::string name;
    attribute_errors(use.origin,
                     [&] { name = expand_macros(option, use.value, variable, host_name(), getpid()).first_free(); });
    std::error_code ignored;
    const auto path = std::filesystem::weakly_canonical(std::filesystem::current_path() / name, ignored);
    const auto within = path.lexically_relative(std::filesystem::current_path());
    // What is still a link leads to a file that does not exist yet.
    if (!within.empty() && *within.begin() != ".." && !std::filesystem::is_symlink(path, ignored)) continue;
    use.refuse(fmt::format("{} names {}, outside the working folder. {}", option, name, kRemedy));
  }
}

bool hides_itself(const std::vector<Argument>& config) {
  return std::ranges::any_of(
      config, [](const Argument& use) { return use.option->name == "--quiet" || use.option->name == "--log-file"; });
}

}  // namespace prof
