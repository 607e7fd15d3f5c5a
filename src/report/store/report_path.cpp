#include "report/store/report_path.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <stdexcept>
#include <thread>

#include "base/descriptor.h"
#include "base/text.h"
#include "report/store/store.h"

namespace prof {
namespace {

/// A test file of this size shows that there is room for a report with a few results.
constexpr size_t kTestFileBytes = size_t{128} << 10;

/// Returns a text that changes whenever the file is written or replaced, or "" if there is no file.
std::string identity_of(const std::string& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return "";
  return fmt::format("{} {} {}", status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

/// Returns the part of a run id that all reports of one job share.
std::string job_of(const std::string& run) { return run.substr(0, run.find('.')); }

/// Returns the id of the report's run, or "". A rank creates its report before it writes that id, so this waits if the
/// file is new. `poll_until` would look so often that its read locks could hold the writer up.
std::string await_run_in(const std::string& path) {
  using namespace std::chrono_literals;
  constexpr auto kLongestWait = 10s;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  while (true) {
    std::string run = Store::run_in(path);
    std::error_code missing;
    const auto written_at = std::filesystem::last_write_time(path, missing);
    const bool is_new = !missing && written_at > std::chrono::file_clock::now() - kLongestWait;
    if (!run.empty() || !is_new || std::chrono::steady_clock::now() > deadline) return run;
    std::this_thread::sleep_for(50ms);
  }
}

/// Removes the report and returns true, unless it has changed or another rank is about to replace it.
bool remove_unchanged(const std::string& path, const std::string& identity) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const bool contested = file && flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  const bool removes = !contested && !identity.empty() && identity_of(path) == identity;
  if (removes) remove_with_journal(path);
  return removes;
}

}  // namespace

MacroName expand_macros(std::string_view option, std::string_view pattern, const Environment& environment,
                        const std::string& host, int pid) {
  const auto problem = [&](const std::string& why) {
    return std::invalid_argument(fmt::format("{} '{}': {}", option, pattern, why));
  };
  MacroName name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    std::string& text = name.numbered ? name.after : name.before;
    if (pattern[i] != '%') {
      text += pattern[i];
      continue;
    }
    const char macro = ++i < pattern.size() ? pattern[i] : '\0';
    if (macro == '%') {
      text += '%';
    } else if (macro == 'h') {
      text += host;
    } else if (macro == 'p') {
      text += std::to_string(pid);
    } else if (macro == 'i') {
      if (name.numbered || pattern.find('/', i) != std::string_view::npos)
        throw problem("%i may stand once, in the file's name");
      name.numbered = true;
    } else if (macro == 'q') {
      const size_t end = pattern.find('}', i);
      if (pattern.substr(i + 1, 1) != "{" || end == std::string_view::npos) throw problem("write %q{VARIABLE}");
      const std::string variable(pattern.substr(i + 2, end - i - 2));
      const auto value = environment(variable);
      if (!value) throw problem("the variable " + variable + " is not set in prof's environment");
      text += *value;
      i = end;
    } else {
      throw problem("the macros are %h, %p, %q{VARIABLE}, %i and %%");
    }
  }
  return name;
}

std::string MacroName::first_free() const {
  std::error_code ignored;
  std::string path = before;
  for (int number = 1; numbered && (number == 1 || std::filesystem::exists(path, ignored)); ++number)
    path = before + std::to_string(number) + after;
  return path;
}

LoneWriter::LoneWriter(const Placement& placement)
    : job_(fmt::format("{:016x}", stable_hash(placement.launch()))), rank_(placement.rank), ranks_(placement.size) {}

std::string LoneWriter::mark(const std::string& run) const { return fmt::format("{}.{}.{}", job_, rank_, run); }

// Ranks that are started by hand have the same job id in every run, so each replaces the report that it wrote before.
bool LoneWriter::is_siblings(const std::string& run) const {
  const std::vector<std::string> parts = split_list(run, '.');
  const int rank = parts.size() == 3 && parts[0] == job_ ? parse_int(parts[1]).value_or(rank_) : rank_;
  return rank != rank_ && rank < ranks_;
}

ReportPath::ReportPath(std::string_view pattern, bool force, const Environment& environment, const std::string& host,
                       int pid)
    : name_(expand_macros("-o", pattern, environment, host, pid)), force_(force) {
  std::string& tail = name_.numbered ? name_.after : name_.before;
  tail.resize(tail.size() - (tail.ends_with(kExtension) ? kExtension : ncu_extension(tail)).size());
  if (!name_.numbered && (tail.empty() || tail.ends_with('/')))
    throw std::invalid_argument("-o '" + std::string(pattern) + "': it names no file");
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
  path.name_.after += suffix;
  path.own_part_.reset();
  path.old_report_ = identity_of(path.candidate(0));
  return path;
}

ReportPath ReportPath::for_writer(const LoneWriter& writer) const {
  if (name_.numbered) return *this;
  ReportPath path = *this;
  path.writer_ = writer;
  path.own_part_ = std::make_shared<ReportPath>(path.with_suffix(writer.suffix()));
  return writer.is_siblings(await_run_in(candidate(0))) ? *path.own_part_ : path;
}

ReportPath ReportPath::spare() {
  const auto folder = [](const std::string& name) { return process_variable(name).value_or("/tmp"); };
  ReportPath path("%q{TMPDIR}/prof-%h-%p", false, folder, host_name(), getpid());
  path.mode_ = 0600;
  return path;
}

bool ReportPath::replaces(const std::string& file) const {
  std::error_code ignored;
  return force_ && !name_.numbered && std::filesystem::equivalent(candidate(0), file, ignored);
}

std::string ReportPath::candidate(int attempt) const {
  if (name_.numbered) return fmt::format("{}{}{}{}", name_.before, attempt + 1, name_.after, kExtension);
  return name_.before + name_.after + (attempt > 0 ? "." + std::to_string(attempt) : "") + std::string(kExtension);
}

std::string ReportPath::problem() const {
  const std::string path = candidate(0);
  std::error_code ignored;
  const auto status = std::filesystem::symlink_status(path, ignored);
  if (!name_.numbered && std::filesystem::is_directory(status)) return "The report " + path + " is a folder.";
  // A file that has appeared since this rank started is taken for another rank's, and `claim` picks a name beside it.
  const bool may_be_another_ranks = writer_ && old_report_.empty();
  if (!name_.numbered && !force_ && !may_be_another_ranks && std::filesystem::exists(status))
    return "The report " + path + " exists. Use -f to overwrite it.";

  std::string test_path = path + ".XXXXXX";  // This also tests for room in the name for the journal's suffix.
  const int file = mkostemp(test_path.data(), O_CLOEXEC);
  const int error = file < 0 ? errno : posix_fallocate(file, 0, kTestFileBytes);
  if (file >= 0) {
    close(file);
    unlink(test_path.c_str());
  }
  if (error == 0) return "";
  return "The report " + path + " cannot be written: " + std::strerror(error) + ". Give -o another path.";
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
  if (force_ && !name_.numbered) remove_old_report();
  for (int attempt = 0;; ++attempt) {
    std::string path = candidate(attempt);
    if (Descriptor(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode_))) {
      unlink(journal_of(path).c_str());  // SQLite would roll a crashed run's journal back into the new report.
      return path;
    }
    if (errno != EEXIST) throw ReportError(std::strerror(errno));
    if (own_part_) return own_part_->claim();
  }
}

}  // namespace prof
