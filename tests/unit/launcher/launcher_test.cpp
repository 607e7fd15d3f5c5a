#include "launcher/launcher.h"

#include <gtest/gtest.h>

#include <map>

#include "communicator/network/rendezvous.h"

namespace prof {
namespace {

using Variables = std::map<std::string, std::string>;

std::optional<Placement> place(std::initializer_list<Variables> layers) {
  Variables all;
  for (const Variables& layer : layers) all.insert(layer.begin(), layer.end());
  return detect_placement(
      [&](const std::string& name) { return all.contains(name) ? std::optional(all[name]) : std::nullopt; });
}

Variables srun(const char* step = "0") {
  return {{"SLURM_PROCID", "9"},
          {"SLURM_STEP_NUM_TASKS", "11"},
          {"SLURM_JOB_ID", "77"},
          {"SLURM_STEP_ID", step},
          {"SLURM_STEP_TASKS_PER_NODE", "4(x2),3"},
          {"SLURM_NODEID", "2"},
          {"SLURM_STEP_NODELIST", "gpu[03-04,9]"}};
}

Variables mpirun() {
  return {{"OMPI_COMM_WORLD_RANK", "1"},
          {"OMPI_COMM_WORLD_SIZE", "4"},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"},
          {"PMIX_NAMESPACE", "prterun-gpu-a-4242@1"}};
}

TEST(Launcher, Slurm) { EXPECT_EQ(place({srun()}), (Placement{"Slurm", 9, 11, 3, "77.0", "gpu03"})); }

TEST(Launcher, ABatchScriptIsNoRank) { EXPECT_FALSE(place({{{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}}})); }

TEST(Launcher, TheInnermostLauncherWins) {
  EXPECT_EQ(place({srun(), mpirun()})->rank, 1);
  EXPECT_EQ(place({srun(), mpirun(), {{"RANK", "5"}, {"WORLD_SIZE", "8"}}})->rank, 5);
}

TEST(Launcher, ANodeHasNoMoreRanksThanTheJob) {
  EXPECT_EQ(place({{{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "2000000000"}}})->local_size, 2);
  EXPECT_EQ(place({{{"RANK", "0"}, {"WORLD_SIZE", "2"}, {"LOCAL_WORLD_SIZE", "0"}}})->local_size, 1);
}

TEST(Launcher, ACopiedRankKeepsItsLauncher) {
  EXPECT_EQ(place({srun(), {{"RANK", "9"}, {"WORLD_SIZE", "11"}}})->launcher, "Slurm");
}

TEST(Launcher, OnlyRanksStartedByHandHaveNone) {
  const Variables by_hand{{"RANK", "0"}, {"WORLD_SIZE", "2"}};
  EXPECT_FALSE(place({by_hand})->has_launcher());
  EXPECT_TRUE(place({by_hand, {{"TORCHELASTIC_RUN_ID", ":7"}}})->has_launcher());
  EXPECT_TRUE(place({mpirun()})->has_launcher());
}

TEST(Launcher, OpenMpiNamesItsHost) {
  EXPECT_EQ(place({mpirun()})->head_host, "gpu-a");
  EXPECT_EQ(place({mpirun(), {{"OMPI_MCA_orte_hnp_uri", "12.0;tcp://10.0.0.1,10.1.0.1:4000"}}})->head_host, "10.0.0.1");
}

TEST(Launcher, NonsenseIsNoPlacement) {
  for (const char* rank : {"-1", "2", "x", ""}) EXPECT_FALSE(place({{{"RANK", rank}, {"WORLD_SIZE", "2"}}})) << rank;
}

TEST(Launcher, FirstSlurmHost) {
  EXPECT_EQ(first_slurm_host("a,b"), "a");
  EXPECT_EQ(first_slurm_host("rack[1,3]-n[08-12].ib,x"), "rack1-n08.ib");
}

TEST(RendezvousPlan, StepsOfOneJobGetTheirOwnPortsAndKeys) {
  const RendezvousPlan first = plan_rendezvous(place({srun("0")}), {});
  const RendezvousPlan second = plan_rendezvous(place({srun("1")}), {});
  EXPECT_EQ(first.host, "gpu03");
  EXPECT_EQ(first.peers, 11);
  EXPECT_FALSE(first.may_serve);
  EXPECT_NE(first.ports, second.ports);
  EXPECT_NE(first.job, second.job);
}

TEST(RendezvousPlan, OptionsOverrideTheLauncher) {
  const RendezvousPlan plan = plan_rendezvous(place({srun()}), {"login", 5000, 3});
  EXPECT_EQ(plan.host, "login");
  EXPECT_EQ(plan.ports, std::vector{5000});
  EXPECT_EQ(plan.peers, 3);
  EXPECT_TRUE(plan.may_serve);
}

TEST(RendezvousPlan, SeveralLaunchesMeetOnTheDefaultPort) {
  EXPECT_EQ(plan_rendezvous(place({srun()}), {.peers = 15}).job, plan_rendezvous(place({mpirun()}), {.peers = 15}).job);
}

}  // namespace
}  // namespace prof
