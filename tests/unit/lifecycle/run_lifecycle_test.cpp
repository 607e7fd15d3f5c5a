#include "lifecycle/run_lifecycle.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Drives rank 1 of two under a launcher, whose results the head writes.
class RunOfAPeer : public testing::Test {
 protected:
  RunOfAPeer() {
    run.on_joined({.start = {.peer = 1, .merged = true}, .peers = 2, .head_host = "gpu00", .name = "Rank 1"});
    EXPECT_THAT(actions(), ElementsAre("start"));
  }

  /// Takes the pending actions, as text.
  std::vector<std::string> actions() {
    std::vector<std::string> texts;
    while (const auto action = run.take_action()) {
      texts.push_back(match(
          *action, [](const RunLifecycle::StartProgram& start) { return std::string(start.again ? "again" : "start"); },
          [](const RunLifecycle::SignalProgram& order) { return fmt::format("signal {}", order.signal); },
          [](const RunLifecycle::OfferNextRun&) { return std::string("offer"); },
          [](const RunLifecycle::ExplainFailedRun& failure) { return failure.how; },
          [](const RunLifecycle::OpenReport& open) { return std::string(open.with_rank_suffix ? "part" : "report"); },
          [](const RunLifecycle::StandAlone&) { return std::string("alone"); },
          [](const RunLifecycle::Say& say) { return say.notice.text; },
          [](const PeerDone& done) { return std::string(done.failed ? "failed" : "done"); }));
    }
    return texts;
  }

  bool add_result(uint64_t recorded, uint64_t unfetched_bytes = 0) {
    const bool uploads = run.route(Result{}, unfetched_bytes);
    run.announce(fmt::format("result {}", recorded), recorded);
    return uploads;
  }

  /// Ends the program, and goes on until the run waits for the head.
  void finish(int status) {
    run.on_program({.status = status}, now);
    ASSERT_EQ(run.phase(), RunPhase::kDisassembling);
    run.on_last_record(0);
    run.on_written(0);
    ASSERT_EQ(run.phase(), RunPhase::kAwaitingHead);
  }

  RunLifecycle run{{.has_report = true, .launcher_ranks = 2}};
  Instant now;
};

TEST_F(RunOfAPeer, AnnouncesAResultOnlyOnceTheHeadHasStoredIt) {
  EXPECT_TRUE(add_result(1));
  EXPECT_TRUE(add_result(2));
  run.on_written(2);
  EXPECT_THAT(actions(), IsEmpty());
  run.on_head(Stored{1});
  run.on_written(2);
  EXPECT_THAT(actions(), ElementsAre("result 1"));
}

TEST_F(RunOfAPeer, WritesNoReportIfTheHeadHasStoredEverything) {
  add_result(1);
  finish(0);
  run.on_head(JobDoneAck{.records_stored = 1});
  run.on_report_finished();
  EXPECT_THAT(actions(), ElementsAre("done", "result 1"));
  EXPECT_EQ(run.phase(), RunPhase::kConcluding);
  EXPECT_EQ(run.conclude(true, false), 0);
}

TEST_F(RunOfAPeer, WritesItsOwnReportIfTheHeadsLastWordLacksAResult) {
  add_result(1);
  finish(0);
  run.on_head(JobDoneAck{.records_stored = 0});
  EXPECT_THAT(actions(), ElementsAre("part", "done"));
}

TEST_F(RunOfAPeer, StandsAloneWhenTheHeadIsLostAndSavesBeforeItIsDone) {
  add_result(1);
  run.on_head_lost("its prof has ended");
  EXPECT_THAT(actions(), ElementsAre("part", HasSubstr("Rank 1 has lost the head on gpu00"), "alone"));
  run.on_report_opened(2);
  EXPECT_FALSE(add_result(3));
  run.on_program({.status = 0, .can_rerun = true}, now);
  run.on_last_record(3);
  run.on_written(1);
  EXPECT_THAT(actions(), IsEmpty());
  run.on_written(2);
  EXPECT_THAT(actions(), ElementsAre("result 1"));
  run.on_written(3);
  EXPECT_THAT(actions(), ElementsAre("result 3", "done"));
}

TEST_F(RunOfAPeer, OpensAReportOnlyForAResultThatComesAfterTheHeadHasLeft) {
  run.on_head(JobDoneAck{});
  EXPECT_THAT(actions(), ElementsAre("alone"));
  EXPECT_FALSE(add_result(1));
  EXPECT_THAT(actions(), ElementsAre("part"));
}

TEST_F(RunOfAPeer, EndsAFrozenProgramItselfIfTheHeadIsLostBeforeItAnswers) {
  run.on_agent_silent();
  run.on_program({.running = true}, now);
  EXPECT_THAT(actions(), IsEmpty());
  run.on_head_lost("it is silent");
  run.on_program({.running = true}, now);
  EXPECT_THAT(actions(), ElementsAre(HasSubstr("lost the head"), "alone", HasSubstr("Ending the job"), "signal 15"));
}

TEST_F(RunOfAPeer, KeepsItsResultsOnceTooManyWaitForTheHead) {
  EXPECT_TRUE(add_result(1, limits::kUnfetchedBytes));
  EXPECT_FALSE(add_result(2, limits::kUnfetchedBytes + 1));
  EXPECT_FALSE(add_result(3));
  EXPECT_THAT(actions(), ElementsAre("part", HasSubstr("does not fetch them fast enough")));
}

TEST_F(RunOfAPeer, RunsAgainUntilTheHeadSaysNo) {
  run.on_program({.status = 0, .can_rerun = true}, now);
  run.on_head(NextRun{true});
  run.on_program({.status = 0, .can_rerun = true}, now);
  run.on_head(NextRun{false});
  EXPECT_THAT(actions(), ElementsAre("offer", "again", "offer"));
  EXPECT_EQ(run.phase(), RunPhase::kDisassembling);
}

TEST_F(RunOfAPeer, DoesNotRunAgainAfterAFailure) {
  run.on_program({.status = 7, .can_rerun = true}, now);
  EXPECT_THAT(actions(), ElementsAre("failed with status 7"));
  EXPECT_EQ(run.phase(), RunPhase::kDisassembling);
}

TEST_F(RunOfAPeer, DoesNotRunAgainAfterASignalBetweenRuns) {
  run.on_program({.status = 0, .can_rerun = true}, now);
  run.on_stop_signal(SIGTERM, false, now);
  run.on_head(NextRun{true});
  EXPECT_THAT(actions(), ElementsAre("offer"));
  EXPECT_EQ(run.phase(), RunPhase::kDisassembling);
}

TEST_F(RunOfAPeer, KillsTheProgram25SecondsAfterASignalOrAtASecondCtrlC) {
  run.on_stop_signal(SIGTERM, false, now);
  run.on_stop_signal(SIGTERM, false, now + 1s);
  run.on_program({.running = true}, now + 24s);
  EXPECT_THAT(actions(), IsEmpty());
  run.on_stop_signal(SIGINT, true, now + 24s);
  run.on_program({.running = true}, now + 24s);
  EXPECT_THAT(actions(), ElementsAre("signal 9"));
}

TEST_F(RunOfAPeer, GivesUpOnAProgramThatSurvivesSigkill) {
  run.on_stop_signal(SIGTERM, false, now);
  run.on_program({.running = true}, now + 30s);
  run.on_last_record(0);
  run.on_written(0);
  run.on_head(JobDoneAck{});
  EXPECT_THAT(actions(), ElementsAre("signal 9", "failed"));
  EXPECT_EQ(run.conclude(true, false), 128 + SIGKILL);
}

TEST_F(RunOfAPeer, ExitsWith0WhenKillEndsTheProgram) {
  run.on_head(EndJob{}, now);
  EXPECT_THAT(actions(), ElementsAre(HasSubstr("as --kill asks"), "signal 15"));
  finish(128 + SIGTERM);
  run.on_head(JobDoneAck{});
  EXPECT_EQ(run.conclude(true, false), 0);
}

TEST_F(RunOfAPeer, SparesRanksThatMayStillBeAtWork) {
  finish(0);
  run.on_head(JobDoneAck{.degraded = true});
  EXPECT_EQ(run.conclude(true, true), 0);
  EXPECT_THAT(actions(), ElementsAre("done", HasSubstr("exits with 0 in place of 3")));
}

TEST_F(RunOfAPeer, ExitsWith3OnceTheJobIsOver) {
  finish(0);
  run.on_head(JobDoneAck{.degraded = true, .job_is_over = true});
  EXPECT_EQ(run.conclude(true, false), kExitDegraded);
}

TEST(ExitStatus, FollowsTheTableInTheManual) {
  constexpr auto kError = Notice::Level::kError;
  EXPECT_EQ(ExitStatus{}.decide(), kExitError);
  EXPECT_EQ(ExitStatus{.stop_signal = SIGINT}.decide(), 128 + SIGINT);
  EXPECT_EQ((ExitStatus{Notice::Level::kWarning, 0}.decide()), 0);
  EXPECT_EQ((ExitStatus{Notice::Level::kDegraded, 0}.decide()), kExitDegraded);
  EXPECT_EQ((ExitStatus{kError, 0}.decide()), kExitError);
  EXPECT_EQ((ExitStatus{kError, 7}.decide()), 7);
}

TEST(ExitStatus, IsNeverHiddenFromALauncherIfResultsWereLostOrTheJobIsStuck) {
  const ExitStatus hidden{.worst_notice = Notice::Level::kError, .program_status = 0, .shares_launcher = true};
  EXPECT_EQ(hidden.decide(), 0);
  ExitStatus lost = hidden;
  lost.results_are_whole = false;
  EXPECT_EQ(lost.decide(), kExitError);
  ExitStatus stuck = hidden;
  stuck.job_was_stuck = true;
  EXPECT_EQ(stuck.decide(), kExitError);
}

}  // namespace
}  // namespace prof
