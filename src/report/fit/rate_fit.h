#pragma once

#include <optional>
#include <string>

#include "report/fit/least_squares.h"

namespace prof {

/// A value that was fitted to samples. Nine in ten lie within `error` of what exact counters give.
struct Estimate {
  std::optional<double> value;
  double error = 0;
  std::string reason;  ///< Says why there is no value.
};

/// Finds the rate at which each piece of work drives each counter, from samples of the whole GPU. A sample is the sum,
/// over the launches that overlap it, of each one's rate times its overlap. Over many steps the samples cut the step at
/// ever new places, which tells apart launches that overlap or are far shorter than a sample.
///
/// It keeps only the normal equations, so its memory does not grow with the trace.
class RateFit {
 public:
  /// A launch, a copy or a fill. Pieces of work are numbered from 0.
  struct Launch {
    size_t piece = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
  };

  /// Each metric has a peak: 100 for a share in percent, or nothing where the samples have to show it.
  RateFit(std::vector<std::optional<double>> peaks, int64_t interval_ns);

  /// Takes a sample with its average rates, and all the launches that overlap it.
  void add(int64_t start_ns, int64_t end_ns, std::span<const double> rates, std::span<const Launch> launches);

  /// Each list has an entry for each piece of work. The inner ones have its average rate for each metric.
  struct Solution {
    std::vector<bool> is_sampled;
    std::vector<std::vector<Estimate>> estimates;
    /// These include the rates that are too uncertain to show. What one of them lacks its neighbours have, so a sum
    /// over many pieces is still right.
    std::vector<std::vector<double>> rates;
    std::vector<bool> has_converged;  ///< This one is by metric. Where it is false, the rates mean nothing.
  };
  Solution solve(size_t pieces) const;

 private:
  /// A kernel fills the GPU and drains it at other rates than it runs, so a long one has three unknowns.
  struct Piece {
    size_t first_unknown = 0;
    size_t parts = 0;  ///< It is 0 until a sample has covered the piece.
    double sampled_ns = 0;
    double launches = 0;  ///< Launches that were sampled in part count in part.
    bool is_lumped = false;
  };

  Piece& piece_of(const Launch& launch);
  void add_term(size_t unknown, double overlap);
  /// Returns the weights that turn the piece's unknowns into its average rate.
  Terms average_of(const Piece& piece) const;
  NormalMatrix smoothed() const;

  std::vector<std::optional<double>> peaks_;
  double interval_ns_;
  std::vector<Piece> pieces_;
  NormalMatrix matrix_;
  std::vector<double> times_ns_;              ///< Samples have covered each unknown for this long.
  std::vector<std::vector<double>> moments_;  ///< A'y of each metric.
  std::vector<double> squares_;               ///< y'y of each metric.
  std::vector<double> largest_;
  size_t samples_ = 0;
  Terms row_;
};

}  // namespace prof
