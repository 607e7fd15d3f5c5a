#include "halo.h"

namespace halo {

[[gnu::noinline]] void exchange(scenario::Gpu& gpu) { gpu.add("pack", 1, 32, nullptr); }

}  // namespace halo
