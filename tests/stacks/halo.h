#pragma once

#include "../scenario/gpu.h"

namespace halo {

void exchange(scenario::Gpu& gpu);

}  // namespace halo
