#include "filter/result_filter.h"

#include "base/text.h"
#include "model/limits.h"

namespace prof {

bool ResultFilter::passes(const Result& result) {
  const auto reason = reject_reason(result);
  if (!reason) return true;
  ++filter_stats_.rejected.at(static_cast<size_t>(*reason));
  const Launch& launch = result.launch;
  FilterStats news;
  if (noted_bytes_ <= limits::kFilterStatsNameBytes && noted_.insert(stable_hash(launch.kernel.mangled)).second) {
    filter_stats_.kernels.push_back(launch.kernel);
    noted_bytes_ += launch.kernel.size_bytes();
  }
  if (filter_stats_.ranges.size() < limits::kFilterStatsRanges) {
    for (const NvtxRange& range : launch.nvtx_stack) news.ranges.push_back({range, true});
    for (const NvtxRange& range : launch.nvtx_open) news.ranges.push_back({range, false});
  }
  filter_stats_.add(news);
  return false;
}

std::optional<RejectReason> ResultFilter::reject_reason(const Result& result) {
  const Launch& launch = result.launch;
  const Process& process = result.process;
  const KernelId& id = selection_.kernel_id;
  Counts& counts = counts_.try_emplace({result.run, process.rank, process.host, process.pid}, Counts{Quota(settings_)})
                       .first->second;
  if (counts.results++ < settings_.skip_before_match) return RejectReason::kBeforeMatch;
  if (!selection_.ranks.contains(process.rank)) return RejectReason::kRank;
  if (!selection_.devices.contains(result.device.index)) return RejectReason::kDevice;
  if (!selection_.passes(launch.kernel)) return RejectReason::kKernelName;
  if (!id.passes_place(launch)) return RejectReason::kKernelId;
  if (!id.passes_invocation(++counts.invocations[id.series_of(launch, selection_.name_base)]))
    return RejectReason::kInvocation;
  if (!selection_.nvtx.passes(NvtxView{launch.nvtx_stack, launch.nvtx_open})) return RejectReason::kNvtx;
  if (!selection_.passes(launch.nccl_calls)) return RejectReason::kCollective;
  if (!selection_.native.passes(launch.native_stack) || !selection_.python.passes(launch.python_stack))
    return RejectReason::kCallStack;
  const Quota::Scope scope = counts.quota.scope_of(launch, result.device.index);
  if (counts.quota.skips(scope) || !counts.quota.take(scope)) return RejectReason::kSkip;
  return std::nullopt;
}

}  // namespace prof
