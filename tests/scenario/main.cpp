// scenario FILE: a small CUDA program for tests, which runs on a GPU or on the simulated driver.

#include <cupti_callbacks.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <iostream>
#include <optional>
#include <thread>

#include "base/text.h"
#include "base/thread_id.h"
#include "exchange.h"
#include "gpu.h"
#include "graphs.h"
#include "launcher/launcher.h"
#include "mock_nccl.h"
#include "oddities.h"
#include "scratch.h"
#include "script.h"
#include "spawn.h"

namespace scenario {
namespace {

using Commands = std::vector<Command>;

constexpr const char* kAllReduce = "ncclDevKernel_AllReduce_Sum_f32_RING_LL";

struct NcclVerb {
  const char* kernel;
  const char* function;
  nccl::Call::Engine engine = nccl::Call::Engine::kKernel;
};

const std::map<std::string, NcclVerb>& nccl_verbs() {
  using Engine = nccl::Call::Engine;
  static const std::map<std::string, NcclVerb> table{
      {"nccl-allreduce", {kAllReduce, "AllReduce"}},
      {"nccl-allgather", {"ncclDevKernel_AllGather_RING_LL", "AllGather"}},
      {"nccl-broadcast", {"ncclDevKernel_Broadcast_RING_LL", "Broadcast"}},
      {"nccl-allgatherv", {"ncclDevKernel_AllGatherV_RING_LL", "Broadcast"}},
      {"nccl-symmetric-allreduce",
       {"ncclSymkDevKernel_AllReduce_AGxLL_R_sum_f32", "AllReduce", Engine::kSymmetricKernel}},
      {"nccl-symmetric-allgather", {"ncclSymkDevKernel_AllGather_LL", "AllGather", Engine::kSymmetricKernel}},
      {"nccl-copy-allgather", {"ncclDevKernel_AllGather_RING_LL", "AllGather", Engine::kCopies}},
      {"nccl-alltoall", {"ncclDevKernel_SendRecv", "Send"}},
      {"nccl-exchange", {"ncclDevKernel_SendRecv", "Send"}},
      {"nccl-ring", {"ncclDevKernel_SendRecv", "Send"}}};
  return table;
}

nvtxDomainHandle_t domain_at(const Command& command, size_t index) {
  return index < command.arguments.size() ? nvtxDomainCreateA(command.arguments[index].c_str()) : nullptr;
}

nvtxEventAttributes_t event_named(const std::string& name) {
  return {.version = NVTX_VERSION,
          .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
          .messageType = NVTX_MESSAGE_TYPE_ASCII,
          .message = {.ascii = name.c_str()}};
}

void raise_named(const Command& command) {
#define SIGNAL(name) std::pair(#name, SIG##name)
  for (const auto& [name, number] :
       {SIGNAL(KILL), SIGNAL(STOP), SIGNAL(TERM), SIGNAL(INT), SIGNAL(HUP), SIGNAL(QUIT), SIGNAL(ABRT), SIGNAL(SEGV),
        SIGNAL(BUS), SIGNAL(FPE), SIGNAL(ILL), SIGNAL(PIPE), SIGNAL(ALRM), SIGNAL(USR1), SIGNAL(USR2), SIGNAL(TSTP),
        SIGNAL(CONT), SIGNAL(TRAP)}) {
    if (command.arguments[0] == name) return static_cast<void>(std::raise(number));
  }
  command.fail("unknown signal");
}

void await_child(const Command& command, pid_t child) {
  int status = 0;
  if (child <= 0 || waitpid(child, &status, 0) != child || status != 0) command.fail("the child process failed");
}

void run_child(const Command& command) {
  std::vector<char*> words;
  words.reserve(command.arguments.size() + 1);
  for (const std::string& word : command.arguments) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);
  pid_t child = 0;
  await_child(command, posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ) == 0 ? child : 0);
}

bool is_forked_worker = false;

void fork_worker(const Command& command) {
  const pid_t child = fork();
  if (child != 0) return await_child(command, child);
  is_forked_worker = true;
  nvtxRangePushA("worker");
  nvtxRangePop();
  std::exit(0);  // This runs the exit handlers that the worker has inherited.
}

/// Finds a function of the CUPTI that the process has loaded. Returns null if it has loaded none.
template <class Function>
Function* loaded_cupti(const char* name) {
  void* cupti = dlopen(("libcupti.so." + std::to_string(CUDA_VERSION / 1000)).c_str(), RTLD_NOW | RTLD_NOLOAD);
  return cupti != nullptr ? reinterpret_cast<Function*>(dlsym(cupti, name)) : nullptr;
}

/// A program with a profiler of its own does this when it has finished profiling.
void finalize_cupti() {
  CU(cuCtxSynchronize);
  if (const auto finalize = loaded_cupti<CUptiResult()>("cuptiFinalize")) finalize();
}

/// CUPTI takes one subscriber, so trying to subscribe shows whether the agent is still attached.
void try_to_subscribe(const Command& command) {
  const auto subscribe = loaded_cupti<decltype(cuptiSubscribe)>("cuptiSubscribe");
  if (subscribe == nullptr) command.fail("CUPTI is not loaded");
  CUpti_SubscriberHandle handle = nullptr;
  const CUptiResult result = subscribe(
      &handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  if (result == CUPTI_SUCCESS) {
    loaded_cupti<decltype(cuptiUnsubscribe)>("cuptiUnsubscribe")(handle);
  } else if (result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    command.fail("cuptiSubscribe failed with " + std::to_string(result));
  }
  std::cout << (result == CUPTI_SUCCESS ? "CUPTI is free\n" : "CUPTI is taken\n") << std::flush;
}

class Runner {
 public:
  Runner(const Commands& script, const prof::Placement& place, std::string job) : place_(place), job_(std::move(job)) {
    survey(script);
    const auto start = [&] {
      if (!gpu_) gpu_.emplace(inventory_, place_.rank, place_.size, job_);
    };
    nccl::behave({.blocks = !flags_.contains("nccl-nonblocking"),
                  .inits_in_group = flags_.contains("nccl-init-in-group"),
                  .release = nccl_release()});
    if (!flags_.contains("nccl-first")) start();
    for (const auto& ranks : communicators_) {
      const auto seat = std::find(ranks.begin(), ranks.end(), place_.rank);
      if (seat == ranks.end()) continue;
      const bool is_split = flags_.contains("nccl-split") && std::ssize(ranks) < place_.size;
      nccl::init(communicator_id(ranks), {static_cast<int>(ranks.size()), static_cast<int>(seat - ranks.begin())},
                 is_split ? std::optional(nccl::Seat{place_.size, place_.rank}) : std::nullopt, start);
    }
    start();
    if (!communicators_.empty()) nccl::connect([&] { gpu().connect_nccl(); });
    if (flags_.contains("scratch")) scratch_.emplace();
    for (auto& [name, event] : events_) CU(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
  }

  void run(const Commands& commands, CUstream& stream) {
    for (const Command& command : commands) {
      if (command.only.empty() || has_rank(command.only)) run(command, stream);
    }
  }

  /// Drops the collectives of other ranks. In a job with many groups, passing them over would keep the host busy.
  Commands own_part(Commands commands) const {
    std::erase_if(commands, [&](const Command& command) {
      const auto channel = channel_of(command);
      return channel && !has_rank(channel->ranks);
    });
    for (Command& command : commands) command.body = own_part(std::move(command.body));
    return commands;
  }

  /// Throws unless the script had the right effects, and then releases the events.
  void finish() {
    gpu().verify();
    oddities_.verify();
    if (scratch_) scratch_->verify();
    for (const auto& [name, event] : events_) CU(cuEventDestroy, event);
  }

 private:
  Gpu& gpu() { return gpu_.value(); }

  bool has_rank(const std::vector<int>& ranks) const {
    return std::binary_search(ranks.begin(), ranks.end(), place_.rank);
  }

  int nccl_release() const {
    const auto flag = flags_.lower_bound("nccl-2.");
    return flag != flags_.end() && flag->starts_with("nccl-2.") ? std::stoi(flag->substr(flag->find('.') + 1)) : 28;
  }

  uint64_t communicator_id(const std::vector<int>& ranks) const {
    return prof::stable_hash(job_ + prof::rank_list(ranks));
  }

  std::optional<Channel> channel_of(const Command& command) const {
    std::string kernel;
    if (command.verb == "collective" || command.verb == "ring") kernel = command.arguments[0];
    if (nccl_verbs().contains(command.verb)) kernel = nccl_verbs().at(command.verb).kernel;
    if (kernel.empty()) return std::nullopt;
    Channel channel{kernel, command.ranks(1, place_.size), command.verb.ends_with("ring"),
                    command.verb.starts_with("nccl")};
    if (command.verb == "nccl-exchange" && channel.ranks.size() != 2) command.fail("an exchange takes two ranks");
    return channel;
  }

  /// An exchange runs on the communicator of all ranks.
  std::vector<int> communicator_of(const Command& command) const {
    return command.ranks(command.verb == "nccl-exchange" ? SIZE_MAX : 1, place_.size);
  }

  void survey(const Commands& commands) {
    for (const Command& command : commands) {
      flags_.insert(command.verb);
      if (command.verb == "launch") inventory_.local_kernels.insert(command.arguments[0]);
      if (command.verb == "spin") inventory_.spin_kernels.insert(command.arguments[0]);
      if (command.verb == "handshake") inventory_.handshakes.insert(command.arguments[0]);
      if (command.verb == "record" || command.verb == "wait") events_[command.arguments[0]] = nullptr;
      if (const auto channel = channel_of(command)) {
        inventory_.channels.insert(*channel);
        if (channel->is_nccl) communicators_.insert(communicator_of(command));
      }
      survey(command.body);
    }
  }

  void communicate(const Command& command, const Channel& channel, CUstream stream) {
    if (!channel.is_nccl) return gpu().meet(channel, stream, Gpu::Proxy::kNone);
    // In a graph, a node would post the proxy's work. A symmetric kernel has none.
    const auto launch = [this, channel, stream, is_symmetric = channel.kernel.starts_with("ncclSym")] {
      gpu().make_current();
      const auto proxy = nccl::posts_proxy_work_first() ? Gpu::Proxy::kFirst : Gpu::Proxy::kAfter;
      gpu().meet(channel, stream, capturing_ || is_symmetric ? Gpu::Proxy::kNone : proxy);
    };
    const NcclVerb& verb = nccl_verbs().at(command.verb);
    nccl::Call call{communicator_id(communicator_of(command)),
                    static_cast<uint64_t>(command.number(0)),
                    stream,
                    launch,
                    verb.engine,
                    verb.function};
    if (verb.engine == nccl::Call::Engine::kCopies)
      call.launch = [this, bytes = call.bytes, stream] { gpu().copy(bytes, stream); };
    if (call.function != "Send" && command.verb != "nccl-allgatherv") return nccl::make(call);
    nccl::group([&] { make_parts(command, channel, call); });
  }

  /// Makes the calls of a command that stands for a whole group.
  void make_parts(const Command& command, const Channel& channel, const nccl::Call& call) const {
    const auto make = [&](const char* function, int peer, int times = 1) {
      nccl::Call part = call;
      part.function = function;
      part.peer = peer;
      part.bytes *= static_cast<uint64_t>(times);
      nccl::make(part);
    };
    if (command.verb == "nccl-ring" || command.verb == "nccl-exchange") {
      const int to =
          channel.is_ring ? (place_.rank + 1) % place_.size : channel.ranks[0] + channel.ranks[1] - place_.rank;
      make("Send", to);
      return make("Recv", channel.is_ring ? (place_.rank + place_.size - 1) % place_.size : to);
    }
    const auto own = static_cast<int>(std::ranges::find(channel.ranks, place_.rank) - channel.ranks.begin());
    for (int peer = 0; peer < std::ssize(channel.ranks); ++peer) {
      make(call.function.c_str(), peer, peer + 1);
      if (command.verb == "nccl-alltoall") make("Recv", peer, own + 1);
    }
  }

  void annotate(const Command& command) {
    if (command.verb == "pop") return static_cast<void>(nvtxDomainRangePop(domain_at(command, 0)));
    const nvtxEventAttributes_t event = event_named(command.arguments[0]);
    if (command.verb == "push") return static_cast<void>(nvtxDomainRangePushEx(domain_at(command, 1), &event));
    const std::lock_guard lock(mutex_);
    auto& open = ranges_[command.arguments];
    if (command.verb == "start") return open.push_back(nvtxDomainRangeStartEx(domain_at(command, 1), &event));
    if (open.empty()) command.fail("that range is not open");
    nvtxDomainRangeEnd(domain_at(command, 1), open.back());
    open.pop_back();
  }

  CUstream stream_named(const std::string& name) {
    const std::lock_guard lock(mutex_);
    CUstream& stream = streams_[name];
    if (stream == nullptr) {
      CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
      nvtxNameCuStreamA(stream, name.c_str());
    }
    return stream;
  }

  void use_two_devices(const Command& command) {
    const bool is_nccl = command.verb.starts_with("nccl");
    gpu().meet_across_devices(is_nccl ? kAllReduce : command.arguments[0], [&](const Gpu::Launches& launches) {
      if (is_nccl) return nccl::all_reduce_on_two_devices(static_cast<uint64_t>(command.number(0)), launches);
      for (const auto& launch : launches) launch();
    });
  }

  /// Imitates a library that borrows the program's context.
  void retain_and_release() {
    CUcontext context = nullptr;
    CU(cuDevicePrimaryCtxRetain, &context, gpu().device());
    CU(cuDevicePrimaryCtxRelease, gpu().device());
  }

  void use_scratch(const Command& command, CUstream stream) {
    Scratch::Update update = scratch_.value().enqueue(command.arguments[0], stream);
    if (!update) command.fail("no such operation");
    if (capturing_) return graphs_.repeat_at_launch(std::move(update));
    update();
  }

  /// In a capture, the external flags make an event node. Without them the call would only add an edge.
  void use_event(const Command& command, CUstream stream) {
    CUevent event = events_.at(command.arguments[0]);
    if (command.verb == "record") {
      CU(cuEventRecordWithFlags, event, stream, capturing_ ? CU_EVENT_RECORD_EXTERNAL : CU_EVENT_RECORD_DEFAULT);
    } else {
      CU(cuStreamWaitEvent, stream, event, capturing_ ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT);
    }
  }

  void capture_child(const Command& command, CUstream stream) {
    if (!capturing_) command.fail("child-graph outside a graph");
    graphs_.capture_child([&] { run(command.body, stream); });
  }

  void capture(const Command& command) {
    capturing_ = true;
    graphs_.capture(gpu(), command.arguments[0], command.verb != "graph",
                    [&](CUstream stream) { run(command.body, stream); });
    capturing_ = false;
  }

  void run_in_threads(const Command& command) {
    std::vector<std::future<void>> threads(static_cast<size_t>(command.number(0)));
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::async(std::launch::async, [&, i] {
        gpu().make_current();
        CUstream stream = stream_named("thread " + std::to_string(i));
        run(command.body, stream);
      });
    }
    for (auto& thread : threads) thread.get();
  }

  void run(const Command& command, CUstream& stream) {
    const std::string& verb = command.verb;
    if (const auto channel = channel_of(command)) return communicate(command, *channel, stream);
    if (verb == "push" || verb == "pop" || verb == "start" || verb == "end") return annotate(command);
    if (verb == "launch") {
      return gpu().add(command.arguments[0], static_cast<unsigned>(command.number(1, 1)),
                       static_cast<unsigned>(command.number(2, 32)), stream);
    }
    if (verb == "spin") gpu().spin(command.arguments[0], 1000 * static_cast<uint64_t>(command.number(1)), stream);
    if (verb == "repeat") {
      for (int left = command.number(0); left > 0; --left) run(command.body, stream);
    }
    if (verb == "repeat-until") {
      for (uint64_t lap = 0; may_begin_lap(command.arguments[0], lap); ++lap) run(command.body, stream);
    }
    if (verb == "graph" || verb == "conditional-graph") capture(command);
    if (verb == "child-graph") capture_child(command, stream);
    if (verb == "scratch") use_scratch(command, stream);
    if (verb == "record" || verb == "wait") use_event(command, stream);
    if (verb == "destroy-contexts") oddities_.destroy_contexts();
    if (verb == "cupti-subscribe") try_to_subscribe(command);
    if (verb == "graph-launch" && !graphs_.launch(gpu(), command.arguments[0], stream)) command.fail("no such graph");
    if (verb == "handshake") gpu().handshake(command.arguments[0], stream);
    if (verb == "launch-odd" && !oddities_.launch(command.arguments[0], command.arguments[1], gpu().device(), stream))
      command.fail("no such way to launch");
    if (verb == "nccl-group" || verb == "nccl-simulate")
      nccl::group([&] { run(command.body, stream); }, verb == "nccl-simulate");
    if (verb == "parallel") run_in_threads(command);
    if (verb == "stream") stream = stream_named(command.arguments[0]);
    if (verb == "name-context") nvtxNameCuContextA(gpu().context(), command.arguments[0].c_str());
    if (verb == "name-stream") nvtxNameCuStreamA(stream, command.arguments[0].c_str());
    if (verb == "name-thread")
      nvtxNameOsThreadA(static_cast<uint32_t>(prof::thread_id()), command.arguments[0].c_str());
    if (verb == "copy") gpu().copy(static_cast<size_t>(command.number(0)), stream);
    if (verb.ends_with("two-devices")) use_two_devices(command);
    if (verb == "retain-release") retain_and_release();
    if (verb == "sleep") std::this_thread::sleep_for(std::chrono::milliseconds(command.number(0)));
    if (verb == "say") std::cout << command.arguments[0] + "\n" << std::flush;
    if (verb == "profiler-start") CU(cuProfilerStart);
    if (verb == "profiler-stop") CU(cuProfilerStop);
    if (verb == "cupti-finalize") finalize_cupti();
    if (verb == "fork") fork_worker(command);
    if (verb == "run") run_child(command);
    if (verb == "sync" || verb == "exit" || verb == "signal") CU(cuCtxSynchronize);
    if (verb == "exit") _exit(command.number(0));
    if (verb == "signal") raise_named(command);
  }

  prof::Placement place_;
  std::string job_;
  Inventory inventory_;
  std::set<std::string> flags_;  ///< Holds the verbs that the script uses.
  std::set<std::vector<int>> communicators_;
  std::optional<Gpu> gpu_;
  Graphs graphs_;
  bool capturing_ = false;
  Oddities oddities_;
  std::optional<Scratch> scratch_;
  std::map<std::string, CUevent> events_;
  std::mutex mutex_;
  std::map<std::string, CUstream> streams_;
  std::map<std::vector<std::string>, std::vector<nvtxRangeId_t>> ranges_;
};

void run_file(const std::string& path, const prof::Placement& place) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("cannot read " + path + ": " + std::strerror(errno));
  const Commands script = parse_script(file);
  // Ranks that are started by hand may each be given a file of their own.
  Runner runner(script, place, place.launch() + std::filesystem::canonical(path).parent_path().string());
  CUstream stream = nullptr;
  runner.run(runner.own_part(script), stream);
  runner.finish();
}

}  // namespace
}  // namespace scenario

/// In a forked worker, the leak checker would report whatever the parent's other threads held at the fork.
// NOLINTNEXTLINE(bugprone-reserved-identifier): the checker looks for this name.
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() { return scenario::is_forked_worker ? 1 : 0; }

int main(int argc, char** argv) {
  int rank = 0;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    if (argc >= 5 && words[0] == "--spawn") {
      if (argc > 5) scenario::run_file(words[4], {});
      scenario::spawn_workers(std::stoi(words[1]), words[2], words[3]);
      return 0;
    }
    const bool is_worker = argc == 6 && words[0] == "--worker";
    if (argc != 2 && !is_worker) throw std::runtime_error("usage: scenario [--spawn WORKERS FIRST] FILE [PARENT]");
    const prof::Placement place = is_worker ? prof::Placement{.rank = std::stoi(words[1]), .size = std::stoi(words[2])}
                                            : prof::detect_placement().value_or(prof::Placement{});
    rank = place.rank;
    if (is_worker) scenario::take_turns_backwards(rank, place.size, [&] { scenario::run_file(words[3], {}); });
    scenario::run_file(words.back(), place);
    std::cout << "scenario: rank " + std::to_string(rank) + " ok\n" << std::flush;
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "scenario: rank " << rank << " failed: " << error.what() << '\n';
    return 1;
  }
}
