#include "injection/cuda/streams.h"

#include <algorithm>
#include <vector>

#include "injection/cuda/api.h"
#include "injection/support/mutex.h"

namespace prof {
namespace {

struct OwnStreams {
  Mutex mutex{LockLevel::kLeaf};
  std::vector<uint32_t> ids;
};

OwnStreams& own_streams() {
  static auto* const instance = new OwnStreams();
  return *instance;
}

/// CUPTI numbers the streams of all contexts in one sequence.
uint32_t id_of(CUcontext context, CUstream stream) {
  uint32_t id = 0;
  api().cuptiGetStreamIdEx(context, stream, stream == CU_STREAM_PER_THREAD ? 1 : 0, &id);
  return id;
}

}  // namespace

CUstream make_stream() {
  CUstream stream = nullptr;
  CUcontext context = nullptr;
  PROF_CALL(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  PROF_CALL(cuCtxGetCurrent, &context);
  const uint32_t id = id_of(context, stream);
  const std::lock_guard lock(own_streams().mutex);
  if (id != 0) own_streams().ids.push_back(id);
  return stream;
}

uint32_t stream_number(CUcontext context, CUstream stream) {
  const uint32_t id = id_of(context, stream);
  const std::lock_guard lock(own_streams().mutex);
  return id - static_cast<uint32_t>(std::ranges::count_if(own_streams().ids, [&](uint32_t own) { return own < id; }));
}

}  // namespace prof
