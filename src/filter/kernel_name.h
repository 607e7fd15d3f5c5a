#pragma once

#include <string_view>

#include "model/launch.h"

namespace prof {

/// The three forms of a kernel's name. A symbol that is not a C++ name stands for itself in all of them.
KernelName name_kernel(std::string_view symbol);

/// True for NCCL's communication kernels.
bool is_nccl_kernel(const KernelName& name);

}  // namespace prof
