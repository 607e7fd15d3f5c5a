#pragma once

#include "injection/cuda/driver.h"
#include "injection/link/supervisor_client.h"

// CUPTI serves one client in a process, and does not tell us when it turns another away. These say what each side
// loses, where we can see that there is another.
namespace prof {

/// Call it where no driver lock is held. PyTorch synchronises while its profiler is still on.
void notice_torch_profiler(SupervisorClient& head);

void notice_activity_client(SupervisorClient& head);
/// As far as can be told.
bool is_cupti_in_other_use(CUcontext context);

}  // namespace prof
