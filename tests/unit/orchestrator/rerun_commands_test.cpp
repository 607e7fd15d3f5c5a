#include "orchestrator/output/rerun_commands.h"

#include <gmock/gmock.h>

namespace prof {
namespace {

using Counting = WantedLaunch::Counting;

/// Returns the command for a launch of the kernel k, in a report of a job with one rank on each of these hosts.
RerunCommand rerun(const std::string& command, Counting counting, uint64_t skip, std::vector<int> ranks = {0},
                   const std::vector<std::string>& hosts = {"a"}) {
  Store store = Store::in_memory();
  store.add(RunInfo{.run = "run", .command = command});
  for (size_t rank = 0; rank < hosts.size(); ++rank)
    store.add(RankRecord{"run", {.rank = static_cast<int>(rank), .host = hosts[rank]}});
  return RerunCommands(store).command_for({"run", "k", counting, skip, std::move(ranks)});
}

TEST(RerunCommands, AResultKeepsTheFiltersThatItsNumberCountsBy) {
  const RerunCommand command = rerun(
      "prof --kernel-name-base mangled --kernel-id ::regex:a::b:4 --launch-skip-before-match 2 -s 1 -c 9 --devices 1 "
      "--metrics x -fo old ./app -s",
      Counting::kSelected, 7);
  EXPECT_EQ(command.text,
            "prof --kernel-name-base mangled --kernel-id ::regex:a::b: -s 7 -c 1 --set full -o profile%i ./app -s");
  EXPECT_EQ(command.note, "");
  EXPECT_THAT(command.launchers, testing::IsEmpty());
}

TEST(RerunCommands, TheFirstLaunchInARangeNeedsNoCount) {
  EXPECT_THAT(rerun("prof --nvtx --nvtx-include step/ app", Counting::kSelected, 0).text,
              testing::StartsWith("prof --nvtx --nvtx-include step/ -c 1 "));
}

TEST(RerunCommands, ATracedLaunchCountsByItsFunctionWithinTheSameWindow) {
  EXPECT_THAT(rerun("prof --trace --profile-from-start off app", Counting::kFunctionOnGpu, 3).text,
              testing::StartsWith("prof --profile-from-start no -k k --filter-mode per-gpu -s 3 -c 1 "));
}

TEST(RerunCommands, AnUnknownNumberSelectsEachShapeAndSaysSo) {
  for (const Counting counting : {Counting::kSelected, Counting::kFunction, Counting::kNone}) {
    const RerunCommand command = rerun("prof --delay 5 app", counting, 3);
    EXPECT_THAT(command.text, testing::StartsWith("prof -k k --delay 5 --filter-mode per-launch-config -c 1 "));
    EXPECT_THAT(command.note, testing::HasSubstr("one launch for each grid and block"));
  }
}

TEST(RerunCommands, GatesCountTheLaunchesBeforeADelay) {
  EXPECT_THAT(rerun("prof --communicator shmem --delay 5 app", Counting::kSelected, 3).text,
              testing::StartsWith("prof --communicator shmem -s 3 -c 1 "));
}

TEST(RerunCommands, ATcpJobGetsLaunchersForItsSize) {
  const std::vector<std::string> hosts{"a", "a", "b", "b"};
  const RerunCommand command = rerun("prof --communicator tcp app", Counting::kSelected, 3, {0, 1, 3}, hosts);
  EXPECT_THAT(command.text, testing::StartsWith("prof --communicator tcp --lockstep-kernel-launch --ranks 0,1,3 -s 3"));
  EXPECT_THAT(command.launchers, testing::ElementsAre("srun -N 2 -n 4", "mpirun -n 4"));
  EXPECT_EQ(rerun("prof --communicator tcp torchrun a.py", Counting::kSelected, 3, {0}, hosts).launchers.at(0),
            "srun -N 2 --ntasks-per-node=1");
}

TEST(RerunCommands, ARankThatWasProfiledAloneGetsTheWholeJob) {
  const auto launchers_of = [](const std::string& command) {
    Store store = Store::in_memory();
    store.add(RunInfo{.run = "run", .command = command});
    store.add(Result{.run = "run", .launch = {.nccl_calls = {{"ncclAllReduce", 1, 64, {}, 8}}}});
    return RerunCommands(store).command_for({"run", "k", Counting::kSelected, 3, {0}}).launchers;
  };
  EXPECT_THAT(launchers_of("prof app"), testing::Contains("mpirun -n 8"));
  EXPECT_THAT(launchers_of("prof --ranks 0 mpirun -n 8 app"), testing::IsEmpty());
}

TEST(RerunCommands, AResponseFileIsNotOpened) {
  const RerunCommand command = rerun("prof @options app", Counting::kSelected, 3);
  EXPECT_EQ(command.text, "");
  EXPECT_THAT(command.note, testing::HasSubstr("response file"));
}

}  // namespace
}  // namespace prof
