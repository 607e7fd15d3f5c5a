#include "report/store/report_path.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <stdexcept>

#include "base/text.h"
#include "report/store/live_copy.h"
#include "report/store/macros.h"
#include "report/store/store.h"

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

/// Equal in the reports of one job.
std::string job_of(const std::string& run) { return run.substr(0, run.find('.')); }

/// False if the file has changed, or another rank is about to replace it.
bool remove_unchanged(const std::string& path, const std::string& identity) {
  const int file = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const bool contested = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  const bool removes = !contested && !identity.empty() && identity_of(path) == identity;
  if (removes) Store::remove(path);
  if (file >= 0) close(file);
  return removes;
}

}  // namespace

LoneWriter::LoneWriter(const Placement& placement)
    : job_(fmt::format("{:016x}", stable_hash(placement.launch()))), rank_(placement.rank), ranks_(placement.size) {}

std::string LoneWriter::mark(const std::string& run) const { return fmt::format("{}.{}.{}", job_, rank_, run); }

// Ranks that are started by hand have one job id in every run. Each then replaces the report that it wrote last time.
bool LoneWriter::is_siblings(const std::string& run) const {
  const std::vector<std::string> parts = split_list(run, '.');
  const int rank = parts.size() == 3 && parts[0] == job_ ? parse_int(parts[1]).value_or(rank_) : rank_;
  return rank != rank_ && rank < ranks_;
}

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
  path.own_part_.reset();
  path.old_report_ = identity_of(path.candidate(0));
  return path;
}

ReportPath ReportPath::for_writer(const LoneWriter& writer) const {
  if (numbered_) return *this;
  ReportPath path = *this;
  path.writer_ = writer;
  path.own_part_ = std::make_shared<ReportPath>(path.with_suffix(writer.suffix()));
  return writer.is_siblings(Store::run_in(candidate(0))) ? *path.own_part_ : path;
}

ReportPath ReportPath::spare() {
  const auto folder = [](const std::string& name) { return process_variable(name).value_or("/tmp"); };
  ReportPath path("%q{TMPDIR}/prof-%h-%p", false, folder, host_name(), getpid());
  path.mode_ = 0600;
  return path;
}

bool ReportPath::replaces(const std::string& file) const {
  std::error_code ignored;
  return force_ && !numbered_ && std::filesystem::equivalent(candidate(0), file, ignored);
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

void ReportPath::remove_old_report() const {
  if (old_report_.empty()) return;
  const std::filesystem::path path = candidate(0);
  const std::string job = job_of(Store::run_in(path));
  if (!remove_unchanged(path, old_report_) || job.empty()) return;
  const std::string prefix = path.stem().string() + ".rank";
  std::error_code ignored;
  for (const auto& part : std::filesystem::directory_iterator(std::filesystem::absolute(path).parent_path(), ignored)) {
    if (!part.path().filename().string().starts_with(prefix) || part.path().extension() != kExtension) continue;
    const std::string identity = identity_of(part.path());
    const std::string run = Store::run_in(part.path());
    if (job_of(run) == job && !(writer_ && writer_->is_siblings(run))) remove_unchanged(part.path(), identity);
  }
}

std::string ReportPath::claim() const {
  if (force_ && !numbered_) remove_old_report();
  for (int attempt = 0;; ++attempt) {
    std::string path = candidate(attempt);
    const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_);
    if (file >= 0) {
      close(file);
      unlink(journal_of(path).c_str());  // A crashed run's would be rolled back into the new report.
      return path;
    }
    if (errno != EEXIST) throw ReportError(std::strerror(errno));
    if (own_part_) return own_part_->claim();
  }
}

}  // namespace prof
