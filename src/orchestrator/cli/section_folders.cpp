#include "orchestrator/cli/section_folders.h"

#include <filesystem>
#include <set>

#include "options/text_file.h"

namespace prof {
namespace {

template <class Iterator>
std::set<std::filesystem::path> files_in(const Argument& folder) try {
  std::set<std::filesystem::path> files;
  for (const auto& entry : Iterator(folder.value)) {
    if (!entry.is_directory() && !entry.path().filename().string().starts_with('.')) files.insert(entry.path());
  }
  return files;
} catch (const std::filesystem::filesystem_error& error) {
  folder.refuse("The section folder " + folder.value + " cannot be read: " + error.code().message() + ".");
}

void read_folder(const Argument& folder, const std::set<std::filesystem::path>& files, Registry& known,
                 std::vector<std::string>& warnings) {
  bool found = false;
  bool of_ncu = false;
  for (const std::filesystem::path& file : files) {
    of_ncu = of_ncu || file.extension() == ".section";
    if (file.extension() != ".json" && file.extension() != ".JSON") continue;
    found = true;
    std::string text;
    for (const Line& line : read_lines(file, "section file")) text += line.text + "\n";
    try {
      known.add(text);
    } catch (const std::invalid_argument& error) {
      const std::string why = error.what();
      folder.refuse("The section file " + file.string() + " is wrong: " + why + (why.ends_with('.') ? "" : "."));
    }
  }
  if (of_ncu) warnings.push_back("The .section files in " + folder.value + " are not read: prof's sections are JSON.");
  if (!found && !of_ncu) warnings.push_back("The section folder " + folder.value + " has no .json file.");
}

}  // namespace

void read_section_folders(Arguments& arguments, Registry& known, std::vector<std::string>& warnings) {
  for (const Argument& folder : arguments.all("--section-folder"))
    read_folder(folder, files_in<std::filesystem::directory_iterator>(folder), known, warnings);
  for (const Argument& folder : arguments.all("--section-folder-recursive"))
    read_folder(folder, files_in<std::filesystem::recursive_directory_iterator>(folder), known, warnings);
}

}  // namespace prof
