#pragma once

#include "injection/cuda/driver.h"
#include "injection/seam/rank.h"

// CUPTI serves one client in a process, and does not tell us when it turns another away. These functions look for signs
// of another client, and warn the user of what each side loses.
namespace prof {

/// Call this after a synchronisation: no driver lock is held then, and PyTorch makes one while its profiler is on.
void notice_torch_profiler(Rank& rank);

void notice_activity_client(Rank& rank);
/// Returns true if torch.profiler is on, or the program traces kernels itself. Other uses go unseen.
bool is_cupti_in_other_use(CUcontext context);

}  // namespace prof
