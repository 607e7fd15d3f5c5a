#pragma once

#include <optional>

#include "filter/syntax/call_stack_expression.h"
#include "filter/syntax/kernel_id.h"
#include "filter/syntax/number_list.h"
#include "filter/syntax/nvtx_expression.h"
#include "model/launch.h"
#include "model/settings.h"

// This folder decides which launches and processes are selected; docs/selecting.md has the rules. The agent applies it
// to launches, and `prof` to the results of a report. It makes no CUDA call. syntax/ parses the options' values.
namespace prof {

/// The filters that need no memory of earlier launches. They decide which launches are profiled, and which are gated.
struct Selection {
  enum class Gating { kNone, kByKernel, kFirm };

  /// Throws std::invalid_argument if a filter is malformed.
  explicit Selection(const Settings& settings);

  /// Applies -k, and the name in --kernel-id.
  bool passes(const KernelName& name) const;
  /// Returns true if --collective or --collective-min-bytes was given, so that a launch's NCCL calls matter.
  bool tests_calls() const { return !collectives_.empty() || least_bytes_ > 0; }
  bool passes(std::span<const NcclCall> calls) const;
  Gating gating(const NvtxView& ranges) const;
  /// Returns false if none of the names that NCCL is known to give its kernels passes.
  bool may_select_nccl() const;

  const NameBase name_base;
  const KernelId kernel_id;
  const NumberList ranks;
  const NumberList devices;
  const NvtxFilter nvtx;
  const CallStackFilter native;
  const CallStackFilter python;

 private:
  std::optional<Pattern> kernel_;
  NvtxFilter lockstep_nvtx_;
  bool lockstep_;
  bool needs_all_ranks_;  ///< The user chose a replay mode that relies on every rank, so gates are firm.
  bool mentions_nccl_;
  std::vector<std::string> collectives_;
  uint64_t least_bytes_;
};

}  // namespace prof
