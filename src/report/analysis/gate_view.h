#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/traffic.h"
#include "report/analysis/presentation.h"

namespace prof {

/// One piece of work, across the ranks. Times are in nanoseconds, and what is not known is empty.
struct GateView {
  struct Rank {
    int rank = 0;
    std::string host;
    std::optional<double> late;  ///< After the median rank.
    std::optional<double> duration;
    /// For the last rank to arrive, as it would have without a gate, and then within the kernel.
    std::optional<double> waiting;
    std::optional<double> work;
  };

  struct Spread {
    std::string label;
    std::string unit;
    double least = 0;
    double median = 0;
    double greatest = 0;
    std::vector<int> outliers;
  };

  std::optional<uint64_t> gate;
  std::string kernel;
  std::optional<Traffic> traffic;
  bool communicates = false;
  bool shares_gpu = false;
  size_t launches = 0;  ///< That the arrivals are the medians of.
  std::optional<double> skew;
  std::optional<double> shortest;
  std::vector<Rank> ranks;
  std::vector<Spread> metrics;
};

GateView view_gate(const std::vector<Result>& results, Store& store, const std::vector<RunInfo>& runs,
                   const PageStyle& style);

/// Of its metric or, failing that, its launches.
std::optional<double> duration_of(const Result& result);
bool shares_gpu(const std::vector<Result>& results);

/// As "allreduce of 4096 bytes on 8 ranks, communicator 00ab: algorithm bandwidth ..., bus bandwidth ...".
std::string describe_traffic(const Traffic& traffic, std::optional<double> duration_ns);

}  // namespace prof
