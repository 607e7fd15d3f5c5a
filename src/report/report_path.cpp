#include "report/report_path.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "report/database.h"
#include "report/macros.h"

namespace prof {
namespace {

/// About the size of a report with a few results.
constexpr size_t kProbeBytes = size_t{128} << 10;

std::string identity_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return "";
  return std::to_string(status.st_ino) + " " + std::to_string(status.st_mtim.tv_sec) + " " +
         std::to_string(status.st_mtim.tv_nsec);
}

}  // namespace

ReportPath::ReportPath(std::string_view pattern, bool force, const Environment& environment, const std::string& host,
                       int pid)
    : force_(force) {
  const MacroName name = expand_macros("-o", pattern, environment, host, pid);
  before_ = name.before;
  after_ = name.after;
  numbered_ = name.numbered;
  std::string& tail = numbered_ ? after_ : before_;
  tail.resize(tail.size() - (tail.ends_with(kExtension) ? kExtension : ncu_extension(tail)).size());
  if (!numbered_ && (tail.empty() || tail.ends_with('/'))) {
    throw std::invalid_argument("-o '" + std::string(pattern) + "': it names no file");
  }
  old_report_ = identity_of(candidate(0));
}

std::string_view ReportPath::ncu_extension(std::string_view name) {
  for (const std::string_view extension : {".ncu-rep", ".ncu-repz"}) {
    if (name.ends_with(extension)) return extension;
  }
  return "";
}

ReportPath ReportPath::with_suffix(const std::string& suffix) const {
  ReportPath path = *this;
  path.after_ += suffix;
  path.old_report_ = identity_of(path.candidate(0));
  return path;
}

std::string ReportPath::candidate(int attempt) const {
  if (numbered_) return before_ + std::to_string(attempt + 1) + after_ + std::string(kExtension);
  return before_ + after_ + (attempt > 0 ? "." + std::to_string(attempt) : "") + std::string(kExtension);
}

std::string ReportPath::problem() const {
  const std::string path = candidate(0);
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(path, ignored);
  if (!numbered_ && std::filesystem::is_directory(status)) return "The report " + path + " is a folder.";
  if (!numbered_ && !force_ && std::filesystem::exists(status))
    return "The report " + path + " exists. Use -f to overwrite it.";

  std::string probe = path + ".XXXXXX";  // As long a name as SQLite's journal needs.
  const int file = mkostemp(probe.data(), O_CLOEXEC);
  const int error = file < 0 ? errno : posix_fallocate(file, 0, kProbeBytes);
  if (file >= 0) {
    close(file);
    unlink(probe.c_str());
  }
  return error == 0 ? ""
                    : "The report " + path + " cannot be written: " + std::strerror(error) + ". Give -o another path.";
}

// Ranks with no communicator may all be given one name. Only the first replaces the old report.
void ReportPath::remove_old_report() const {
  const std::string path = candidate(0);
  const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const bool contested = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!contested && !old_report_.empty() && identity_of(path) == old_report_) unlink(path.c_str());
  if (file >= 0) close(file);
}

std::string ReportPath::claim() const {
  if (force_ && !numbered_) remove_old_report();
  for (int attempt = 0;; ++attempt) {
    std::string path = candidate(attempt);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) {
      close(file);
      return path;
    }
    if (errno != EEXIST) throw ReportError(std::strerror(errno));
  }
}

}  // namespace prof
