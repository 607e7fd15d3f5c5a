// Launches each of its kernels from a known chain of calls:
//   fill     main > set_up
//   stencil  main > app::Solver::step > app::sweep<float>, which is inlined
//   pack     main > app::Solver::step > halo::exchange, in halo.cpp
//   reduce   main > app::Solver::step > app::Solver::finish

#include <iostream>

#include "halo.h"

namespace app {

template <class Real>
[[gnu::always_inline]] inline void sweep(scenario::Gpu& gpu) {
  gpu.add("stencil", 1, 8 * sizeof(Real), nullptr);
}

struct Solver {
  scenario::Gpu& gpu;

  [[gnu::noinline]] void finish() const { gpu.add("reduce", 1, 32, nullptr); }
  [[gnu::noinline]] void step() const {
    sweep<float>(gpu);
    halo::exchange(gpu);
    finish();
  }
};

}  // namespace app

[[gnu::noinline]] static void set_up(scenario::Gpu& gpu) { gpu.add("fill", 1, 32, nullptr); }

int main() try {
  scenario::Gpu gpu({.local_kernels = {"fill", "stencil", "pack", "reduce"}}, 0, 1, "call-stacks");
  set_up(gpu);
  app::Solver{gpu}.step();
  gpu.verify();
} catch (const std::exception& error) {
  std::cerr << "call-stacks: " << error.what() << '\n';
  return 1;
}
