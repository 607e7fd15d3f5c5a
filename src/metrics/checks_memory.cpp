// These rules are about how a kernel accesses memory.

#include <fmt/format.h>

#include "metrics/checks.h"

namespace prof::checks {
namespace {

constexpr double kSectorBytes = 32;
/// Wasteful accesses limit a kernel only if the memory system is at least this busy.
constexpr double kBusyPct = 30;

Advice limit_if_memory_is_busy(Readings& of, const std::string& evidence, const std::string& remedy) {
  const bool busy = of["gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"] >= kBusyPct;
  return busy ? limit(evidence, remedy) : fact(evidence, remedy);
}

}  // namespace

Finding uncoalesced_access(Readings& of) {
  double sectors = 0;
  double used = 0;
  double requests = 0;
  for (const char* operation : {"ld", "st"}) {
    const double bytes = of[fmt::format("smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.ratio", operation)];
    const double count = of[fmt::format("l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum", operation)];
    requests += of[fmt::format("l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum", operation)];
    sectors += count;
    used += count * bytes;
  }
  // A warp that reads one word takes one sector, and can do no better.
  if (used >= 0.5 * kSectorBytes * sectors || sectors < 2 * requests) return std::nullopt;
  const std::string evidence = fmt::format(
      "Global loads and stores use {:.1f} of the 32 bytes of each sector, and a warp's request touches {:.1f} sectors.",
      used / sectors, sectors / requests);
  const std::string remedy =
      "Let neighbouring threads access neighbouring addresses: swap the indices, use a structure of arrays, or "
      "transpose through shared memory.";
  return limit_if_memory_is_busy(of, evidence, remedy);
}

Finding bank_conflicts(Readings& of) {
  double conflicts = 0;
  double wavefronts = 0;
  for (const char* operation : {"ld", "st", "atom"}) {
    conflicts += of[fmt::format("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum", operation)];
    wavefronts += of[fmt::format("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum", operation)];
  }
  if (conflicts <= 0.3 * wavefronts || conflicts >= wavefronts) return std::nullopt;
  const std::string evidence =
      fmt::format("Bank conflicts cause {:.0f}% of the shared-memory wavefronts: an access is {:.1f}-way on average.",
                  100 * conflicts / wavefronts, wavefronts / (wavefronts - conflicts));
  const std::string remedy =
      "Pad the rows by one element, or swizzle the index, so that a warp's threads fall in different banks.";
  return limit_if_memory_is_busy(of, evidence, remedy);
}

Finding local_memory(Readings& of) {
  const double share = of["derived__local_sectors_pct"];
  if (share < 1) return std::nullopt;
  const auto registers = of.find("launch__registers_per_thread");
  const std::string evidence =
      fmt::format("Local memory makes up {:.0f}% of the L1's traffic{}.", std::min(share, 100.0),
                  registers ? fmt::format(", with {:.0f} registers a thread", *registers) : "");
  const std::string remedy =
      "Registers spill, or an array is indexed at run time; nvcc -Xptxas -v tells which. Allow more registers, keep "
      "fewer values live, or unroll the loops over the array.";
  return share >= 20 ? limit(evidence, remedy) : fact(evidence, remedy);
}

}  // namespace prof::checks
