#include "injection/backend/counter_error.h"

namespace prof {

CounterError explain(const CuptiError& error) {
  switch (error.result) {
    case CUPTI_ERROR_HARDWARE_BUSY:
      return {error.what(), CounterError::Cause::kBusy, "the counters are busy: another process holds them",
              "Pause that process for the run (for DCGM: dcgmi profile --pause). If ranks share the GPU, give "
              "--communicator so that they take turns."};
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
      return {error.what(), CounterError::Cause::kPermission, "no permission to read the counters",
              "Ask an administrator to load the driver with NVreg_RestrictProfilingToAdminUsers=0, or run with "
              "CAP_SYS_ADMIN (in a container: --cap-add SYS_ADMIN)."};
    default:
      return {error.what(), CounterError::Cause::kOther, error.what(),
              "Check that CUPTI supports this GPU and is no newer than the driver."};
  }
}

}  // namespace prof
