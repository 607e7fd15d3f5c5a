#include "filter/selection.h"

namespace prof {

Selection::Selection(const Settings& settings)
    : nvtx_(settings.nvtx_include, settings.nvtx_exclude),
      lockstep_nvtx_(settings.lockstep_nvtx_include, settings.lockstep_nvtx_exclude),
      lockstep_(settings.lockstep),
      mentions_nccl_(settings.kernel_name.find("nccl") != std::string::npos) {
  if (!settings.kernel_name.empty()) kernel_ = Pattern::from_option(settings.kernel_name);
}

Selection::Gating Selection::gating(const NvtxView& ranges) const {
  if (!lockstep_ || !lockstep_nvtx_.passes(ranges)) return Gating::kNone;
  return lockstep_nvtx_.has_includes() ? Gating::kFirm : Gating::kByKernel;
}

bool Selection::may_select_nccl() const {
  if (!kernel_ || mentions_nccl_) return true;
  const auto selected = [&](const std::string& suffix) { return kernel_->matches("ncclDevKernel_" + suffix); };
  for (const char* plain : {"SendRecv", "Generic", "AllGather_RING_LL", "Broadcast_RING_LL"}) {
    if (selected(plain)) return true;
  }
  for (const std::string operation : {"AllReduce", "Reduce", "ReduceScatter"}) {
    for (const char* type : {"u8", "u32", "u64", "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2"}) {
      for (const char* algorithm : {"_RING_LL", "_TREE_LL"}) {
        if (selected(operation + "_Sum_" + type + algorithm)) return true;
      }
    }
  }
  return false;
}

}  // namespace prof
