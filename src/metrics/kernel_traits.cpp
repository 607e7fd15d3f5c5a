#include "metrics/kernel_traits.h"

#include <algorithm>
#include <initializer_list>

namespace prof {

KernelTraits traits_of(std::string_view name) {
  const auto has = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
  };
  using enum KernelTraits::Job;
  const bool is_pytorch = has({"at::native::"});
  KernelTraits traits;
  traits.predates_hopper = has({"flash_fwd_kernel", "flash_bwd_dq_dk_dv", "fmha_cutlass"});
  if (traits.predates_hopper || has({"flash_fwd_splitkv_kernel", "FlashAttnFwdSm", "FlashAttnBwdSm", "_sdpa_sm"})) {
    traits.job = kAttention;
  } else if (has({"nvjet_", "_xmma_", "cutlass_7", "cutlass_8", "cutlass3x_"}) ||
             (has({"volta_", "turing_", "ampere_"}) && has({"gemm_", "cudnn_"}))) {
    traits.job = kMatrixProduct;
    traits.avoids_tensor_cores = has({"_sgemm_", "_scudnn_", "_ffma_"});
    // The number counts elements. Four are enough for TF32, and two for FP64.
    traits.is_misaligned = has({"f16_"}) && has({"_align1>", "_align2>", "_align4>"});
  } else if (is_pytorch && has({"direct_copy_kernel", "_copy_kernel_cuda", "CatArrayBatchedCopy",
                                "chunk_cat_cuda_kernel", "split_with_sizes_copy"})) {
    traits.job = kCopy;
  } else if (has({"multi_tensor_apply_kernel"})) {
    traits.job = has({"Fused", "AdamFunctor"}) ? kFusedOptimiser : kForeach;
  } else if (is_pytorch && has({"elementwise_kernel<"})) {
    traits.job = kElementwise;
  }
  // A library's type among the arguments of the user's own kernel does not make that a library's.
  name = name.substr(0, name.find_first_of("<("));
  traits.is_library = traits.job != kUnknown || has({"at::native::", "flash::", "cudnn::", "cublasLt::", "cub::"});
  return traits;
}

}  // namespace prof
