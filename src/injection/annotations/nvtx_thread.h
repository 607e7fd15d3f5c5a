#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "filter/syntax/nvtx_expression.h"
#include "injection/nccl/nccl_calls.h"
#include "injection/nvtx/nvtx_ranges.h"

namespace prof {

/// One thread's push/pop ranges.
class NvtxThread {
 public:
  /// Both return the range's depth within its domain, as NVTX does; `pop` gives -1 if there is none.
  int push(const std::string* domain, std::string_view name, const PayloadFields& payload);
  int pop(const std::string* domain, const PayloadFields& payload);

  const std::vector<NvtxRange>& own_stack() const { return stack_; }
  /// With the ranges of all threads, if --nvtx-push-pop-scope says so.
  NvtxView view();
  /// Changes whenever `view` does.
  uint64_t version() const;
  /// Counts a launch in the innermost range, and returns how many with that signature came before. 0 outside ranges.
  /// It is 0 too once the range has turned out to span a loop: a launch has repeated after a wait for the GPU, or more
  /// often than a batch can hold.
  uint32_t next_position(uint64_t signature);
  /// The thread has waited for the GPU.
  void synchronised() { ++synchronisations_; }
  const NcclCalls& nccl() const { return nccl_; }
  NcclCalls& nccl() { return nccl_; }

 private:
  struct Repeats {
    uint32_t launches = 0;
    uint64_t synchronisations = 0;  ///< The thread's, at the first of them.
  };
  struct Frame {
    const std::string* domain = nullptr;
    int depth = 0;
    NvtxRanges::Id id = NvtxRanges::kUntracked;
    std::unordered_map<uint64_t, Repeats> launches;
    bool is_loop = false;
    uint64_t log_id = 0;
  };

  /// The innermost frame of the domain, or the number of frames.
  size_t innermost(const std::string* domain) const;
  void erase(size_t index);
  void drop_popped_elsewhere();

  std::vector<NvtxRange> stack_;
  std::vector<Frame> frames_;  ///< Beside `stack_`.
  size_t overflow_ = 0;        ///< Ranges beyond the depth limit, which are only counted.
  uint64_t changes_ = 0;
  uint64_t synchronisations_ = 0;
  std::vector<NvtxRange> open_;
  uint64_t open_version_ = 0;
  std::vector<NvtxRange> shared_;
  uint64_t shared_version_ = 0;
  NcclCalls nccl_;
};

}  // namespace prof
