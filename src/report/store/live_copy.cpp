#include "report/store/live_copy.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/file.h"
#include "base/poll.h"
#include "launcher/launcher.h"

namespace prof {
namespace {

constexpr Duration kCopyTimeout = std::chrono::seconds(10);
constexpr const char* kFirstRead = "SELECT count(*) FROM sqlite_master";

/// A copy of a report and its journal. Both files are unlinked once SQLite has opened the copy.
struct TemporaryCopy {
  TemporaryCopy() = default;
  TemporaryCopy(const TemporaryCopy&) = delete;
  TemporaryCopy& operator=(const TemporaryCopy&) = delete;
  ~TemporaryCopy() { remove_with_journal(path); }

  bool fill_from(const std::string& report) const {
    std::ofstream copy(path, std::ios::binary);
    return (copy << std::ifstream(report, std::ios::binary).rdbuf()).flush().good() && copy.tellp() > 0;
  }

  std::string path = make_temporary_file();
};

/// Returns SQLite's file header, which holds a count of the commits.
std::string header_of(const std::string& report) {
  std::string header(100, '\0');
  std::ifstream(report, std::ios::binary).read(header.data(), static_cast<std::streamsize>(header.size()));
  return header;
}

/// Opens the report and takes a shared lock. Fails if there are no locks, or a crash left a commit to roll back.
std::optional<Database> lock_in_place(const std::string& report) try {
  if (!has_file_locks(report)) return std::nullopt;
  Database database(report, true);
  database.execute("BEGIN");
  database.execute(kFirstRead);
  return database;
} catch (const ReportError&) {
  return std::nullopt;
}

/// Retries until neither the journal nor the header changes during a copy. The journal then undoes any torn write.
void copy_unlocked(const std::string& report, const TemporaryCopy& copy) {
  std::string journal;
  const auto copies_steadily = [&] {
    const std::string header = header_of(report);
    journal = read_file(journal_of(report));
    if (!copy.fill_from(report)) throw ReportError("it has to be copied to be read, and $TMPDIR has no room for that");
    return journal == read_file(journal_of(report)) && header == header_of(report);
  };
  if (!poll_until(copies_steadily, kCopyTimeout))
    throw ReportError("its run keeps changing it, and its file system has no locks; try again later");
  std::ofstream out(journal_of(copy.path), std::ios::binary);
  std::filesystem::permissions(journal_of(copy.path), std::filesystem::status(copy.path).permissions());
  if (!(out << journal).flush()) throw ReportError("$TMPDIR has no room for a copy of its journal");
}

}  // namespace

std::string journal_of(const std::string& report) { return report + "-journal"; }

void remove_with_journal(const std::string& report) {
  if (report.empty()) return;
  unlink(journal_of(report).c_str());
  unlink(report.c_str());
}

std::string make_temporary_file() {
  for (const std::string& folder : {process_variable("TMPDIR").value_or("/var/tmp"), std::string("/tmp")}) {
    std::string path = folder + "/prof-XXXXXX";
    if (const int file = mkostemp(path.data(), O_CLOEXEC); file >= 0 && close(file) == 0) return path;
  }
  return "";
}

Database open_for_reading(const std::string& report, bool one_short_query) {
  std::error_code ignored;
  const std::string file = std::filesystem::canonical(report, ignored);  // The journal is beside a link's target.
  if (!std::filesystem::is_regular_file(journal_of(file), ignored) || std::filesystem::is_empty(file, ignored))
    return Database(report, true);
  std::optional<Database> locked = lock_in_place(file);
  if (locked && one_short_query) return std::move(*locked);
  const TemporaryCopy copy;
  if (!locked) {
    copy_unlocked(file, copy);
  } else if (!copy.fill_from(file)) {
    return Database(report, true);  // There is no room for a copy. If this blocks the writer, that moves to a new file.
  }
  locked.reset();
  Database database(copy.path);
  database.execute(kFirstRead);  // The first read rolls the journal back.
  return database;
}

}  // namespace prof
