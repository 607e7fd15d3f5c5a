#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "injection/launch/profiler.h"

namespace prof {

/// One thread's NCCL groups, where it drives several GPUs.
///
/// Once a group's first kernel is launched it waits for the others, and until those are launched NCCL forbids CUDA
/// calls: one that waits for a GPU would never return. So the launches on the other GPUs are foreseen from the last
/// group with the same calls, and taken through the Profiler ahead of the first. Those that were not foreseen are only
/// counted.
class DeviceGroup {
 public:
  /// The thread has made a call in that context.
  void note_context(Context& context) { contexts_.insert(&context); }

  /// Around the outermost ncclGroupEnd.
  void prepare(Profiler& profiler);
  void finish(Profiler& profiler);

  /// Has to hear of every launch within NCCL. True if an earlier one of its group was on another GPU.
  bool is_too_late_for_calls(Context& context);
  /// In place of Profiler::before_launch, for such a launch.
  Handling take(Profiler& profiler, Context& context, const LaunchCall& call, const char* symbol);

 private:
  struct Foreseen {
    Context* context = nullptr;
    LaunchCall call;  ///< With no arguments or attributes.
    std::vector<CUlaunchAttribute> attributes;
    std::string symbol;
    std::vector<NcclCall> nccl_calls;
  };

  std::set<Context*> contexts_;
  std::map<uint64_t, std::vector<Foreseen>> by_signature_;

  // Of the latest group.
  uint64_t number_ = 0;
  Context* first_ = nullptr;
  bool spans_devices_ = false;
  std::optional<uint64_t> signature_;
  std::vector<Foreseen> seen_;
  std::map<Context*, std::pair<Handling, LaunchCall>> prepared_;
};

}  // namespace prof
