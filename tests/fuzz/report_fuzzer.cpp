// Opens the input as a report and prints it in every way. A ReportError is the only failure allowed.

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "report/html_page.h"
#include "report/shortfall.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace prof;
  const std::string path = std::filesystem::temp_directory_path() / ("prof-fuzz-" + std::to_string(getpid()));
  std::ofstream(path, std::ios::binary).write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  try {
    Store store = Store::open(path);
    std::ostream nowhere(nullptr);
    for (const Page page : {Page::kDetails, Page::kRaw, Page::kSession, Page::kSource, Page::kRanks}) {
      print_page(store, {.page = page}, nowhere);
      print_page(store, {.page = page, .csv = true, .nvtx_columns = true}, nowhere);
      print_page(store, {.page = page, .csv = page == Page::kRaw, .summary = Summary::kPerNvtx}, nowhere);
    }
    print_json(store, {}, nowhere);
    print_changes(store, store, {}, nowhere);
    write_perfetto(store, nowhere);
    write_html(
        store, {}, [](const RunInfo& run, const std::string&) { return run.command; }, nowhere);
    describe_shortfall(store);
    Store::in_memory().add(store);
  } catch (const ReportError&) {
    // Said to the user as a damaged report.
  }
  unlink(path.c_str());
  return 0;
}
