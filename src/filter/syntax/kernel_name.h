#pragma once

#include <string>
#include <string_view>

#include "model/launch.h"

namespace prof {

/// Returns the three forms of a kernel's name. A symbol that is not a C++ name stands for itself in all of them.
KernelName name_kernel(std::string_view symbol);

/// Returns a host function's name with its scope, but with no return type or parameters.
std::string name_function(std::string_view symbol);

/// Returns "f" for "f<int>".
std::string_view without_template_arguments(std::string_view name);

/// Returns true for NCCL's communication kernels.
bool is_nccl_kernel(const KernelName& name);

}  // namespace prof
