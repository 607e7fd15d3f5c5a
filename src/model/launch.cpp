#include "model/launch.h"

#include "base/text.h"

namespace prof {

uint64_t Launch::shape() const {
  const uint32_t sizes[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes};
  return stable_hash({reinterpret_cast<const char*>(sizes), sizeof sizes});
}

}  // namespace prof
