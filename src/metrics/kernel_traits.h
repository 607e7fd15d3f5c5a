#pragma once

#include <cstdint>
#include <string_view>

namespace prof {

/// What a kernel's name tells. Advice depends on it, as nobody can edit a library's kernel, but only call it otherwise.
struct KernelTraits {
  enum class Job : uint8_t {
    kUnknown,
    kMatrixProduct,  ///< It is a GEMM or a convolution of cuBLAS, cuDNN or CUTLASS.
    kAttention,
    kCopy,         ///< It is one of PyTorch's copies, casts and concatenations.
    kElementwise,  ///< It is any other of PyTorch's elementwise kernels.
    kForeach,      ///< It is one operation on a list of tensors, as in PyTorch's default optimisers.
    kFusedOptimiser,
  };

  Job job = Job::kUnknown;
  bool is_library = false;
  bool avoids_tensor_cores = false;  ///< It is an FP32 matrix product on the ordinary pipes.
  bool is_misaligned = false;        ///< It is the kernel that cuBLAS falls back on for rows that are not aligned.
  bool predates_hopper = false;      ///< It is an attention kernel that does not use Hopper's wgmma instructions.

  bool uses_tensor_cores() const {
    return job == Job::kAttention || (job == Job::kMatrixProduct && !avoids_tensor_cores);
  }
};

/// Takes the demangled name.
KernelTraits traits_of(std::string_view name);

}  // namespace prof
