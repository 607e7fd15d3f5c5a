#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "injection/launch/launch_pipeline.h"

namespace prof {

/// Follows one thread's NCCL groups, where that thread drives several GPUs.
///
/// Once a group's first kernel is launched it waits for the others, and until those are launched NCCL forbids CUDA
/// calls: one that waits for a GPU would never return. So the launches on the other GPUs are foreseen from the last
/// group with the same calls, and taken through the LaunchPipeline ahead of the first. A launch that was not foreseen
/// is only counted.
class DeviceGroup {
 public:
  /// Notes that the thread has made a call in that context.
  void note_context(Context& context) { contexts_.insert(&context); }

  /// These two surround the outermost ncclGroupEnd.
  void prepare(LaunchPipeline& pipeline);
  void finish();

  /// Returns true if an earlier launch of the same group was on another GPU. Call it for every kernel launch.
  bool is_too_late_for_calls(Context& context);
  /// Takes the place of LaunchPipeline::enter for such a launch.
  std::unique_ptr<ActiveLaunch> take(LaunchPipeline& pipeline, Context& context, const LaunchCall& call,
                                     const char* symbol);

 private:
  struct Foreseen {
    Context* context = nullptr;
    LaunchCall call;  ///< Its arguments and attributes are left out.
    std::vector<CUlaunchAttribute> attributes;
    std::string symbol;
    std::vector<NcclCall> nccl_calls;
  };

  std::set<Context*> contexts_;
  std::map<uint64_t, std::vector<Foreseen>> by_signature_;

  // These describe the latest group.
  uint64_t number_ = 0;
  Context* first_ = nullptr;
  bool spans_devices_ = false;
  std::optional<uint64_t> signature_;
  std::vector<Foreseen> seen_;
  std::map<Context*, std::pair<std::unique_ptr<ActiveLaunch>, LaunchCall>> prepared_;
};

}  // namespace prof
