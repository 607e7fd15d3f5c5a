#include "metrics/bottleneck.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "metrics/units.h"

// docs/advice.md explains this file's thresholds to users.
namespace prof {
namespace {

using Job = KernelTraits::Job;

/// Under the counters, even a kernel that does next to nothing takes about 5 us on an H100.
constexpr double kShortKernelNs = 8000;
constexpr double kNearPeakPct = 80;
constexpr double kReachablePct = 90;
/// The softmax between its two matrix products keeps an attention kernel further from the tensor cores' peak.
constexpr double kAttentionNearPeakPct = 50;
constexpr double kAttentionReachablePct = 70;
/// On Hopper, the tensor pipe does at most this share of its peak while it runs the older mma instructions.
constexpr double kMmaShareOfPeak = 2.0 / 3;

/// Says how a library's kernel can come to move fewer bytes and run fewer instructions. It is the rest of a sentence.
const char* how_to_spare(const KernelTraits& traits) {
  if (traits.job == Job::kFusedOptimiser) return "keep the optimiser's state in a narrower type, or shard it further.";
  if (traits.job == Job::kCopy)
    return "keep the tensor in the type and layout in which it is used, so that it needs no copy.";
  if (traits.job == Job::kForeach) return "join its operations, as fused=True does for a PyTorch optimiser.";
  return "fuse it with its neighbours, as torch.compile does.";
}

double saving_between(double pct, double reachable_pct) { return std::max(1 - pct / reachable_pct, 0.0); }

Advice limited_by(std::string cause, std::string evidence, std::string remedy, double saving) {
  return {"", Advice::Kind::kLimit, std::move(evidence), std::move(remedy), std::move(cause), saving};
}

Advice near_peak(Advice::Kind kind, std::string cause, std::string evidence, const std::string& remedy) {
  return {.kind = kind,
          .evidence = std::move(evidence),
          .remedy = "That is near its limit, so leave the kernel's code alone. " + remedy,
          .cause = std::move(cause),
          .is_near_peak = true};
}

std::string both_figures(const Throughputs& of) {
  return fmt::format("memory is at {:.0f}% of its peak and the SMs at {:.0f}%.", of.memory, of.sm);
}

/// Without the tensor pipe's own counter, the SMs' figure stands in for it, as it is the largest of their pipes'.
double tensor_pct(const Throughputs& of) {
  return of.tensor_work ? 100 * of.tensor_work->share_of_peak : of.tensor.value_or(of.sm);
}

std::string tensor_figures(const Throughputs& of) {
  if (of.tensor_work) {
    return fmt::format("The tensor cores do {} of {}, which is {:.0f}% of their peak at this clock.",
                       of.tensor_work->describe_rate(), of.tensor_work->type, 100 * of.tensor_work->share_of_peak);
  }
  if (of.tensor) return fmt::format("The tensor cores are active in {:.0f}% of the cycles.", *of.tensor);
  return fmt::format("By its name it runs on the tensor cores, and the SMs are at {:.0f}% of their peak.", of.sm);
}

Advice judge_attention(const KernelTraits& traits, const Throughputs& of) {
  const bool is_outdated = traits.predates_hopper && !of.predates_hopper;
  const double busy = tensor_pct(of) * (is_outdated && !of.tensor_work ? kMmaShareOfPeak : 1);
  const double saving = saving_between(busy, kAttentionReachablePct);
  if (is_outdated) {
    const std::string share = of.tensor_work ? "" : fmt::format(", so that is at most {:.0f}% of their peak", busy);
    return limited_by("an older attention kernel",
                      tensor_figures(of) + " This attention kernel was written for Ampere" + share + ".",
                      "On Hopper and later, try cuDNN's attention (in PyTorch, SDPBackend.CUDNN_ATTENTION) or a "
                      "FlashAttention for that GPU.",
                      saving);
  }
  const std::string evidence = tensor_figures(of) + " In attention they also have to wait for the softmax.";
  if (busy >= kAttentionNearPeakPct)
    return near_peak(Advice::Kind::kFact, "attention", evidence, "Its low occupancy is by design.");
  return limited_by("attention's shape", evidence,
                    "Longer sequences, heads of 128 rather than 64, and a larger batch keep them busier.", saving);
}

Advice judge_tensor_kernel(const KernelTraits& traits, const Throughputs& of) {
  const double busy = tensor_pct(of);
  if (busy >= kNearPeakPct) {
    const bool is_wide = of.tensor_work && (of.tensor_work->type == "TF32" || of.tensor_work->type == "FP64");
    return near_peak(Advice::Kind::kFact, "tensor cores", tensor_figures(of),
                     is_wide ? "Only fewer operations, or a narrower type, would make it faster."
                             : "Only fewer operations would make it faster.");
  }
  const double saving = saving_between(std::max(busy, of.memory), kReachablePct);
  if (traits.is_misaligned) {
    return limited_by("unaligned matrices",
                      tensor_figures(of) + " The library has fallen back on a kernel for unaligned rows.",
                      "Pad the matrices' sizes, such as a vocabulary's, to multiples of 8 or better 64.", saving);
  }
  if (of.tensor_work && of.tensor_work->lacks_wgmma && of.tensor >= kSaturatedPct) {
    return limited_by("older tensor instructions",
                      tensor_figures(of) + " Its mma instructions reach two thirds at best.",
                      "Use a kernel that is built on Hopper's wgmma, as from a newer library or compiler.", saving);
  }
  if (!traits.is_library) {
    return limited_by("tensor cores", tensor_figures(of),
                      "Keep them fed: load the next tiles while these are multiplied, and overlap the epilogue.",
                      saving);
  }
  if (busy >= kSaturatedPct) {
    return limited_by("tensor cores", tensor_figures(of),
                      "The library's kernel cannot be tuned. Sizes that fill whole tiles and waves, or a longer inner "
                      "dimension, may get it a little nearer the peak.",
                      saving);
  }
  return limited_by("small matrices", tensor_figures(of),
                    "The library's kernel cannot be tuned, but larger products get nearer the peak: use a larger "
                    "batch, or join products that share an input.",
                    saving);
}

Advice judge_memory(const KernelTraits& traits, const Throughputs& of) {
  const bool is_dram = of.dram >= 0.9 * of.memory;
  const bool is_l2 = of.l2 >= 0.9 * of.memory;
  const char* unit = is_dram ? "DRAM" : is_l2 ? "L2" : "L1 and shared memory";
  std::string cause = is_dram || is_l2 ? fmt::format("{} bandwidth", unit) : unit;
  std::string evidence = fmt::format("The bandwidth of {} limits it: {}", unit, both_figures(of));
  std::string how = "use a narrower type, reuse what is loaded, or fuse it with its neighbours.";
  if (traits.job == Job::kMatrixProduct || traits.job == Job::kAttention) {
    how = "use a larger batch for the same weights, or store the inputs in a narrower type.";
  } else if (traits.is_library) {
    how = how_to_spare(traits);
  }
  if (is_dram && of.dram >= kNearPeakPct)
    return near_peak(Advice::Kind::kLimit, std::move(cause), std::move(evidence),
                     "Only fewer bytes would help: " + how);
  // A cache's traffic can be cut, so the DRAM's traffic and the arithmetic bound the gain.
  return limited_by(std::move(cause), std::move(evidence), "Move fewer bytes: " + how,
                    saving_between(std::max(of.dram, of.sm), kReachablePct));
}

Advice judge_instructions(const KernelTraits& traits, const Throughputs& of) {
  // With fewer instructions, memory would be the limit.
  const double saving = saving_between(of.memory, kReachablePct);
  if (traits.job == Job::kCopy) {
    return limited_by("index arithmetic",
                      "It only copies, but working out addresses and converting limit it: " + both_figures(of),
                      "Keep the tensor contiguous and in the type in which it is used, or fuse the copy away, as "
                      "torch.compile does.",
                      saving);
  }
  if (traits.is_library) {
    const char* start =
        traits.job == Job::kElementwise ? "Give it contiguous operands of one shape and type, or " : "To spare some, ";
    return limited_by("instructions", "The instructions for each element limit it: " + both_figures(of),
                      std::string(start) + how_to_spare(traits), saving);
  }
  const std::string cause = of.busiest_pipe.empty() ? "arithmetic" : of.busiest_pipe + " arithmetic";
  const std::string evidence = "Arithmetic limits it: " + both_figures(of);
  const std::string how = of.busiest_pipe.starts_with("FP")
                              ? "do fewer operations, or use a narrower type if the accuracy allows."
                              : "take work out of loops, simplify the indexing, and use vector types.";
  if (of.sm < kNearPeakPct) return limited_by(cause, evidence, "Execute fewer instructions: " + how, of.headroom());
  return {.kind = Advice::Kind::kLimit,
          .evidence = evidence,
          .remedy = "That is near its limit, so only fewer instructions would help: " + how,
          .cause = cause,
          .is_near_peak = true};
}

}  // namespace

double Throughputs::headroom() const { return saving_between(std::max(sm, memory), kReachablePct); }

Advice find_bottleneck(const KernelTraits& traits, const Throughputs& of) {
  const bool is_saturated = std::max(of.sm, of.memory) >= kSaturatedPct;
  if (!is_saturated && of.duration_ns.value_or(kShortKernelNs) < kShortKernelNs) {
    return limited_by("launch overhead",
                      fmt::format("It takes only {}, much of which any launch costs: {}",
                                  format_time(of.duration_ns.value_or(0)), both_figures(of)),
                      "Launch fewer, larger kernels: fuse it with its neighbours, or do many such in one launch.",
                      of.headroom());
  }
  const bool is_memory_bound = is_saturated && of.memory >= of.sm;
  // A matrix product stages its tiles in shared memory and L2, so it is normal that those are about as busy.
  const bool is_dram_bound = is_memory_bound && of.dram >= 0.9 * of.memory;
  if (traits.avoids_tensor_cores && !is_dram_bound) {
    // TF32 is several times as fast as FP32 on data-centre GPUs, so half is a cautious figure.
    return limited_by("FP32 without tensor cores",
                      "It is an FP32 matrix product that does not use the tensor cores: " + both_figures(of),
                      "If the accuracy allows, use BF16, or TF32 (in PyTorch, set_float32_matmul_precision('high')).",
                      0.5);
  }
  if (traits.uses_tensor_cores() && of.tensor != 0.0 && !is_dram_bound)
    return traits.job == Job::kAttention ? judge_attention(traits, of) : judge_tensor_kernel(traits, of);
  // Plain half-precision arithmetic runs partly on the tensor pipe too, but then other parts of the SM are busier.
  const bool multiplies_matrices = of.tensor_work || of.tensor >= 0.95 * of.sm;
  if (of.tensor >= kSaturatedPct && multiplies_matrices && !is_dram_bound) return judge_tensor_kernel(traits, of);
  if (is_saturated) return is_memory_bound ? judge_memory(traits, of) : judge_instructions(traits, of);
  return {.evidence =
              "No unit is near its peak, so it has too few warps at work to hide their latencies: " + both_figures(of),
          .remedy = traits.is_library ? std::string("To spare its time, ") + how_to_spare(traits) : "",
          .cause = "latency",
          .saving = of.headroom()};
}

}  // namespace prof
