#pragma once

// Makes NCCL safe to measure.
//
// A measured launch does not return until its kernel ends. NCCL posts its proxy work only after the launch has
// returned, so such a kernel would wait for ever, unless NCCL has seen CUDA_LAUNCH_BLOCKING=1: then it posts the work
// first. NCCL reads the variable once, early in its first initialisation call. Nobody else may see it: the driver
// would block every launch, and so would the drivers of child processes.
//
// So the variable exists only inside NCCL's NVTX ranges, until the first communicator is made. setenv(3) is not safe
// beside other threads; instead `prof` reserves a slot in the environment, and we swap one pointer.
namespace prof::launch_blocking {

/// Shows the variable, as the thread enters its outermost NCCL call.
void enter_nccl();
/// Notes that the thread has left its outermost NCCL call, and whether that call reported a new communicator.
void leave_nccl(bool made_communicator);
/// Hides the variable, as the driver is about to read its own.
void hide();

/// Returns true if NCCL is known to have seen the variable.
bool seen_by_nccl();

}  // namespace prof::launch_blocking
