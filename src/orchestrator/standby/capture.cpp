#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "base/shell.h"
#include "base/text.h"
#include "lifecycle/exit_status.h"
#include "orchestrator/process/signals.h"
#include "orchestrator/standby/capture_report.h"
#include "orchestrator/standby/commands.h"
#include "orchestrator/standby/head_client.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// A command says that it is waiting once the job has taken this long to begin.
constexpr Duration kQuietWait = 3s;

std::string describe_start(const CaptureBegun& begun, const Options& options) {
  const Settings& settings = options.settings;
  std::string plan = "counters";
  if (settings.trace) plan = "a trace";
  if (settings.top > 0) plan = "a trace of a few steps, and then counters";
  if (settings.duration_s) plan += fmt::format(" for {}{:g} s", settings.trace ? "" : "up to ", *settings.duration_s);
  if (settings.delay_s > 0) plan += fmt::format(", after a delay of {:g} s", settings.delay_s);
  return fmt::format("Capturing {} of {}, which waited {:.2f} s to begin together: {}. {}",
                     counted(static_cast<uint64_t>(begun.ranks), "rank", "ranks"), options.job_name, begun.waited_s,
                     plan,
                     settings.capture == CaptureOrigin::kProgram ? "cudaProfilerStop ends it."
                                                                 : "Ctrl-C ends it sooner, and keeps the results.");
}

/// Follows one capture from its request to its last reply.
class CaptureFollower {
 public:
  CaptureFollower(const Options& options, HeadClient& head, Signals& signals, Console& console)
      : options_(options), head_(head), signals_(signals), console_(console) {}

  /// Returns once the capture is over, or the head has gone.
  void follow() {
    const std::string client = is_by_program()
                                   ? "the program's own, by cudaProfilerStart"
                                   : fmt::format("prof {}, process {} on {}", abridged(shell_line(options_.words), 200),
                                                 getpid(), host_name());
    head_.send(CaptureRequest{options_.settings, client});
    Instant remark_at = is_by_program() ? Instant::max() : Clock::now() + kQuietWait;
    while (!is_over_) {
      if (auto reply = head_.receive(signals_.descriptor(), !report_ || report_->has_room())) {
        take(*reply);
      } else if (!head_.loss().empty()) {
        return on_loss();
      }
      if (report_) report_->announce();
      if (const int signal = signals_.stop_request(); signal != 0 && !is_by_program()) on_signal(signal);
      if (has_begun_ || Clock::now() < remark_at) continue;
      console_.info(fmt::format(
          "Waiting for all ranks of {0} to come to the same place. prof --status {0} says whether it hangs.",
          options_.job_name));
      remark_at = Instant::max();
    }
  }

  /// The report is made only when it is needed, as the program may not ask for hours.
  CaptureReport& report() { return report_ ? *report_ : report_.emplace(options_, console_, signals_.original_mask()); }
  /// Says whether there may be results.
  bool has_begun() const { return has_begun_; }
  bool has_job_ended() const { return has_job_ended_; }
  const std::string& failure() const { return failure_; }
  int stop_signal() const { return stop_signal_; }

 private:
  bool is_by_program() const { return options_.settings.capture == CaptureOrigin::kProgram; }

  void take(Reply& reply) {
    match(
        reply,
        [&](const CaptureBegun& begun) {
          has_begun_ = true;
          report().set_ranks(begun.ranks);
          console_.info(describe_start(begun, options_));
        },
        [&](CaptureRecord& record) { report().add(std::move(record)); },
        [&](const CaptureOver& over) {
          failure_ = over.failure;
          has_begun_ = has_begun_ || failure_.empty();
          is_over_ = true;
        },
        [&](const JobEnded&) { is_over_ = has_job_ended_ = true; }, [](const AnyOf<RankStatus, JobStatus> auto&) {});
  }

  void on_signal(int signal) {
    is_over_ = std::exchange(stop_signal_, signal) != 0;  // The second time, the last results are not waited for.
    if (is_over_) return;
    console_.info("Ending the capture. The job goes on.");
    head_.send(EndCapture{});
  }

  void on_loss() {
    has_job_ended_ = true;
    const std::string text = fmt::format("The head of {} is lost: {}.", options_.job_name, head_.loss());
    if (has_begun_) return report().say({Notice::Level::kDegraded, text + " The results so far are kept."});
    if (!is_by_program()) failure_ = text;
  }

  const Options& options_;
  HeadClient& head_;
  Signals& signals_;
  Console& console_;
  std::optional<CaptureReport> report_;
  bool has_begun_ = false;
  bool is_over_ = false;
  bool has_job_ended_ = false;
  int stop_signal_ = 0;
  std::string failure_;
};

std::string numbered(const std::string& name, bool has_extension) {
  if (name.find("%i") != std::string::npos) return name;
  const size_t extension = has_extension ? std::filesystem::path(name).extension().string().size() : 0;
  return std::string(name).insert(name.size() - extension, "_%i");
}

}  // namespace

int run_capture(const Options& options, Console& console) {
  if (const std::string problem = output_problem(options); !problem.empty()) throw std::runtime_error(problem);
  Signals signals;
  std::optional<HeadClient> head = connect_to_job(options.job_name);
  console.stop_waiting();
  CaptureFollower follower(options, *head, signals, console);
  follower.follow();
  head.reset();  // A job that is ending waits for its clients to leave.
  if (follower.has_begun()) {
    follower.report().disassemble([&] { return signals.stop_request() != 0; });
    signals.restore();
    return follower.report().finish();
  }
  console.catch_up();
  if (follower.stop_signal() != 0) return 128 + follower.stop_signal();
  throw std::runtime_error("This capture of " + options.job_name + " has not begun. " + follower.failure());
}

void detach_capture_writer() {
  if (const pid_t child = fork(); child != 0) _exit(child < 0 ? kExitError : 0);
  setsid();  // A launcher signals a rank's whole group, and the last report should still be finished.
}

Options with_numbered_files(Options options) {
  if (options.report) {
    const bool has_extension =
        options.report->ends_with(ReportPath::kExtension) || !ReportPath::ncu_extension(*options.report).empty();
    options.report = numbered(*options.report, has_extension);
  }
  for (Argument& file : options.exports) file.value = numbered(file.value, true);
  return options;
}

int write_program_captures(const Options& options, Console& console) {
  Signals signals;
  StandbyCall call = call_standby(options.job_name, process_variable);
  if (!call.link) return 0;  // The job was over before this process had started.
  HeadClient head(std::move(call));
  bool has_asked = false;
  for (bool has_job_ended = false; !has_job_ended;) {
    console.stop_waiting();
    CaptureFollower follower(options, head, signals, console);
    follower.follow();
    has_job_ended = follower.has_job_ended();
    if (follower.has_begun()) {
      follower.report().disassemble([] { return false; });
      follower.report().finish();
    }
    console.catch_up();
    if (!follower.failure().empty()) console.warn("A cudaProfilerStart has got no capture. " + follower.failure());
    has_asked = has_asked || follower.has_begun() || !follower.failure().empty();
  }
  if (!has_asked)
    console.info("The program has asked for no capture by cudaProfilerStart, so it has no report of its own.");
  return 0;
}

}  // namespace prof
