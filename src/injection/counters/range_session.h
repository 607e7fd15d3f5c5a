#pragma once

#include <map>
#include <optional>

#include "chips/counter_config.h"
#include "injection/counters/counter_image.h"
#include "injection/cuda/api.h"
#include "passes/pass_scheduler.h"

namespace prof {

/// CUPTI's range profiler on one context, made to run any pass into any image.
///
/// A profiler object takes its pass, range mode and capacity from its first SetConfig; later ones change only the
/// image. It then steps through the passes by itself, and renames its ranges when it starts over. So any other
/// pass needs a new object, which costs about 160 ms, and 1 ms more for each launch that it has room for.
///
/// Every call but `start` waits for the context's kernels: make them only on a drained context.
class RangeSession {
 public:
  RangeSession(CUcontext context, const CounterConfig& config) : context_(context), config_(config) {}
  RangeSession(const RangeSession&) = delete;
  RangeSession& operator=(const RangeSession&) = delete;
  ~RangeSession() = default;  // The context may be gone; `disable` is the owner's to call.

  /// The pass that can start without a new object.
  std::optional<uint32_t> cheap_pass(RangeMode mode) const;
  /// Lets an object that has served a round of auto ranges serve another. Its ranges then have names that no other
  /// object would give them, so the caller has to make all passes in one go, into a blank image.
  void rewind();
  /// After all, it has not. False if the object was not rewound; otherwise that image is of no more use.
  bool abandon_round();
  CounterImage blank_image(size_t ranges);

  /// Throws CuptiError, with CUPTI_ERROR_HARDWARE_BUSY if another process holds the counters.
  void start(const PassScheduler::Pass& pass, const CounterImage& image);
  /// Adds the pass to the image and returns how many ranges the image then has.
  size_t stop(const CounterImage& image);

  bool enabled() const { return object_ != nullptr; }
  /// Only this frees the counters for other processes.
  void disable();

 private:
  struct Position {
    uint32_t pass = 0;
    RangeMode mode = RangeMode::kAuto;
    size_t capacity = 0;
    bool rewound = false;
  };

  void enable();
  size_t image_size(size_t ranges);

  CUcontext context_;
  const CounterConfig& config_;
  CUpti_RangeProfiler_Object* object_ = nullptr;
  std::optional<Position> position_;  ///< Nothing until the object is configured.
  std::map<size_t, CounterImage> blanks_;
};

}  // namespace prof
