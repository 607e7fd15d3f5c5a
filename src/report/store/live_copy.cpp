#include "report/store/live_copy.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/poll.h"
#include "launcher/launcher.h"

namespace prof {
namespace {

constexpr Duration kCopyTimeout = std::chrono::seconds(10);
constexpr const char* kFirstRead = "SELECT count(*) FROM sqlite_master";

/// The two files that make a copy. They keep their names only until it has been opened.
struct TemporaryCopy {
  TemporaryCopy() = default;
  TemporaryCopy(const TemporaryCopy&) = delete;
  TemporaryCopy& operator=(const TemporaryCopy&) = delete;
  ~TemporaryCopy() {
    if (path.empty()) return;
    unlink(path.c_str());
    unlink(journal_of(path).c_str());
  }

  bool fill_from(const std::string& report) const {
    std::ofstream copy(path, std::ios::binary);
    return (copy << std::ifstream(report, std::ios::binary).rdbuf()).flush().good() && copy.tellp() > 0;
  }

  std::string path = make_temporary_file();
};

/// SQLite's header, which counts the commits.
std::string header_of(const std::string& report) {
  std::string header(100, '\0');
  std::ifstream(report, std::ios::binary).read(header.data(), static_cast<std::streamsize>(header.size()));
  return header;
}

std::string journal_bytes(const std::string& report) {
  std::ostringstream bytes;
  bytes << std::ifstream(journal_of(report), std::ios::binary).rdbuf();
  return bytes.str();
}

/// With a shared lock. Nothing if there are no locks, or a crash has left a commit to undo.
std::optional<Database> lock_in_place(const std::string& report) try {
  if (!has_file_locks(report)) return std::nullopt;
  Database database(report, true);
  database.execute("BEGIN");
  database.execute(kFirstRead);
  return database;
} catch (const ReportError&) {
  return std::nullopt;
}

/// If neither the journal nor the count of commits has changed meanwhile, the journal undoes whatever else did.
void copy_unlocked(const std::string& report, const TemporaryCopy& copy) {
  std::string journal;
  const auto copies_steadily = [&] {
    const std::string header = header_of(report);
    journal = journal_bytes(report);
    if (!copy.fill_from(report)) throw ReportError("it has to be copied to be read, and $TMPDIR has no room for that");
    return journal == journal_bytes(report) && header == header_of(report);
  };
  if (!poll_until(copies_steadily, kCopyTimeout))
    throw ReportError("its run keeps changing it, and its file system has no locks; try again later");
  std::ofstream out(journal_of(copy.path), std::ios::binary);
  std::filesystem::permissions(journal_of(copy.path), std::filesystem::status(copy.path).permissions());
  if (!(out << journal).flush()) throw ReportError("$TMPDIR has no room for a copy of its journal");
}

}  // namespace

std::string journal_of(const std::string& report) { return report + "-journal"; }

std::string make_temporary_file() {
  for (const std::string& folder : {process_variable("TMPDIR").value_or("/var/tmp"), std::string("/tmp")}) {
    std::string path = folder + "/prof-XXXXXX";
    if (const int file = mkostemp(path.data(), O_CLOEXEC); file >= 0 && close(file) == 0) return path;
  }
  return "";
}

Database open_for_reading(const std::string& report) {
  std::error_code ignored;
  const std::string file =
      std::filesystem::canonical(report, ignored);  // SQLite keeps the journal beside the real file.
  if (!std::filesystem::is_regular_file(journal_of(file), ignored) || std::filesystem::is_empty(file, ignored))
    return Database(report, true);
  const TemporaryCopy copy;
  if (const auto lock = lock_in_place(file); !lock) {
    copy_unlocked(file, copy);
  } else if (!copy.fill_from(file)) {
    return Database(report, true);  // A writer that this holds up goes on in another file.
  }
  Database database(copy.path);
  database.execute(kFirstRead);  // That rolls the journal back.
  return database;
}

}  // namespace prof
