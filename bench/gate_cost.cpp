// gate-cost GATES [flood|turns]: a rank that does nothing but pass gates, through the agent's own client and its
// `prof`. It prints the time for one in microseconds, and then when it left each of some barriers. With "flood" it also
// sends results, as fast as a GPU could make them. With "turns" it passes that many gates for each line that it reads.

#include <cstdio>
#include <random>
#include <thread>

#include "base/text.h"
#include "injection/link/gate_client.h"
#include "injection/support/threads.h"
#include "launcher/launcher.h"
#include "rounds.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

void flood(Rank& rank) {
  Result result{.process = rank.process(), .revision = 1, .launch = {.kernel = {"k", "k", "k"}}};
  for (int i = 0; i < 60; ++i)
    result.metrics.push_back({"sm__a_metric_of_the_usual_length.sum" + std::to_string(i), "", 1.0});
  for (; !rank.stopped(); ++result.sequence, std::this_thread::sleep_for(1ms)) rank.send(result);
}

void pass_gates(int gates, std::string_view mode) {
  auto& connection = *new ProfConnection(process_variable(kSocketVariable).value());  // Its thread outlives main.
  Rank& rank = connection.rank();
  connection.start(nullptr);
  GateClient client(connection, connection.rank());
  pin(rank.process().rank);
  GateArrival arrival{.kernel = "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
                      .group = {Group::Kind::kEveryone},
                      .firm = true,
                      .intent = Intent::kOpen,
                      .ready = true,
                      .device = std::string(31, '0') + std::to_string(rank.process().rank)};
  const auto pass = [&](const GateArrival& at) {
    Release release = client.ask_head(at, [] {});
    if (!release.complete) throw std::runtime_error("a gate opened without all ranks");
    return release;
  };
  while (mode == "turns") {
    if (std::getchar() == EOF) return rank.send(AgentExit{});
    std::printf("turn %.3f\n", median_round_us(gates, [&] { pass(arrival); }));
    std::fflush(stdout);
  }
  if (mode == "flood") start_agent_thread("flood", [&] { flood(rank); });
  std::printf("gate %.3f\n", median_round_us(gates, [&] { pass(arrival); }));

  // The ranks get ready at different times, as after starting their counters, and so some are asleep at the release.
  std::mt19937 random(static_cast<unsigned>(rank.process().rank));
  arrival.wants_start_barrier = true;
  std::vector<int64_t> left_ns;
  for (int i = 0; i < gates / 20; ++i) {
    const uint64_t barrier = pass(arrival).start_barrier;
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
    client.await_instant(client.ask_head(BarrierArrival{.barrier = barrier}, [] {}));
    left_ns.push_back(to_nanoseconds(Clock::now()));
  }
  for (size_t i = 0; i < left_ns.size(); ++i) {
    std::printf("left %zu %ld\n", i, left_ns[i]);
    std::fflush(stdout);
  }
  rank.send(AgentExit{});
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) try {
  prof::pass_gates(prof::parse_int(argc > 1 ? argv[1] : "").value(), argc > 2 ? argv[2] : "");
} catch (const std::exception& error) {
  std::fprintf(stderr, "gate-cost: %s\n", error.what());
  return 1;
}
