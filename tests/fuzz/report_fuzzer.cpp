// Opens the input as a report and prints it in every way. A ReportError is the only failure allowed.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "every_page.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace prof;
  const std::string path = std::filesystem::temp_directory_path() / ("prof-fuzz-" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    Store store = Store::open(path);
    print_every_page(store);
  } catch (const ReportError&) {
    // Said to the user as a damaged report.
  }
  unlink(path.c_str());
  return 0;
}
