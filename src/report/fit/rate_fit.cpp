#include "report/fit/rate_fit.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace prof {
namespace {

/// The matrix grows with the square of this. Further pieces of work share the last unknown.
constexpr size_t kMostUnknowns = 3072;
/// A launch's first and last parts take this share of it, or of the interval if that is shorter.
constexpr double kEdgeShare = 0.25;
/// This weighs, for each launch, the belief that its edges run at the rate of its middle. A sample weighs 1.
constexpr double kSmoothing = 0.002;

// An error has these parts, which docs/performance.md checks against exact counters. Shares are of the metric's peak.
/// It allows for this many standard deviations of the samples' scatter around the fit.
constexpr double kDeviations = 2;
/// A few samples may fit perfectly by chance, so the scatter is at least this share.
constexpr double kLeastScatter = 0.01;
/// The clocks of samples and kernels agree to 2 us, and exact counters see about as much again of a kernel's launch.
constexpr double kEdgeErrorNs = 4000;
/// A kernel that is measured alone has other clocks and caches, which change its rates by this share of themselves.
constexpr double kRelativeError = 0.1;
constexpr double kLeastError = 0.01;
constexpr double kLargestUsefulError = 0.25;

}  // namespace

RateFit::RateFit(std::vector<std::optional<double>> peaks, int64_t interval_ns)
    : peaks_(std::move(peaks)),
      interval_ns_(static_cast<double>(interval_ns)),
      moments_(peaks_.size()),
      squares_(peaks_.size()),
      largest_(peaks_.size()) {}

RateFit::Piece& RateFit::piece_of(const Launch& launch) {
  if (launch.piece >= pieces_.size()) pieces_.resize(launch.piece + 1);
  Piece& piece = pieces_[launch.piece];
  if (piece.parts > 0) return piece;
  const bool is_long = static_cast<double>(launch.end_ns - launch.start_ns) >= kEdgeShare * interval_ns_;
  piece = {.first_unknown = matrix_.size(), .parts = is_long ? size_t{3} : size_t{1}};
  if (piece.first_unknown + piece.parts >= kMostUnknowns)
    piece = {.first_unknown = kMostUnknowns - 1, .parts = 1, .is_lumped = true};
  matrix_.resize(piece.first_unknown + piece.parts);
  times_ns_.resize(matrix_.size());
  for (std::vector<double>& moments : moments_) moments.resize(matrix_.size());
  return piece;
}

void RateFit::add_term(size_t unknown, double overlap) {
  const auto known = std::ranges::find(row_, unknown, &Terms::value_type::first);
  (known != row_.end() ? *known : row_.emplace_back(unknown, 0)).second += overlap;
}

void RateFit::add(int64_t start_ns, int64_t end_ns, std::span<const double> rates, std::span<const Launch> launches) {
  const auto sample_ns = static_cast<double>(end_ns - start_ns);
  row_.clear();
  for (const Launch& launch : launches) {
    if (std::min(launch.end_ns, end_ns) <= std::max(launch.start_ns, start_ns)) continue;
    Piece& piece = piece_of(launch);
    const auto from = static_cast<double>(launch.start_ns - start_ns);
    const auto to = static_cast<double>(launch.end_ns - start_ns);
    const double edge = kEdgeShare * std::min(to - from, interval_ns_);
    const std::array bounds{from, piece.parts == 1 ? to : from + edge, to - edge, to};
    for (size_t part = 0; part < piece.parts; ++part) {
      const double overlap_ns = std::min(bounds.at(part + 1), sample_ns) - std::max(bounds.at(part), 0.0);
      if (overlap_ns <= 0) continue;
      add_term(piece.first_unknown + part, overlap_ns / sample_ns);
      times_ns_[piece.first_unknown + part] += overlap_ns;
      piece.sampled_ns += overlap_ns;
      piece.launches += overlap_ns / (to - from);
    }
  }
  if (row_.empty()) return;
  matrix_.add_row(row_);
  ++samples_;
  for (size_t metric = 0; metric < rates.size(); ++metric) {
    for (const auto& [unknown, overlap] : row_) moments_[metric][unknown] += overlap * rates[metric];
    squares_[metric] += rates[metric] * rates[metric];
    largest_[metric] = std::max(largest_[metric], rates[metric]);
  }
}

Terms RateFit::average_of(const Piece& piece) const {
  if (piece.parts == 1) return {{piece.first_unknown, 1}};
  Terms terms;
  for (size_t unknown = piece.first_unknown; unknown < piece.first_unknown + piece.parts; ++unknown)
    terms.emplace_back(unknown, times_ns_[unknown] / piece.sampled_ns);
  return terms;
}

NormalMatrix RateFit::smoothed() const {
  NormalMatrix matrix = matrix_;
  for (const Piece& piece : pieces_) {
    if (piece.parts < 3) continue;
    const size_t middle = piece.first_unknown + 1;
    for (const size_t edge : {middle - 1, middle + 1})
      matrix.add_row({{edge, 1}, {middle, -1}}, kSmoothing * std::max(piece.launches, 1.0));
  }
  return matrix;
}

RateFit::Solution RateFit::solve(size_t pieces) const {
  const size_t metrics = peaks_.size();
  const Estimate unsampled{.reason = "no sample covers it"};
  Solution solution{.is_sampled = std::vector<bool>(pieces),
                    .estimates = {pieces, std::vector(metrics, unsampled)},
                    .rates = {pieces, std::vector<double>(metrics)},
                    .has_converged = std::vector<bool>(metrics)};
  if (samples_ == 0) return solution;
  const LeastSquares problem(smoothed());
  std::vector<double> amplifications;
  amplifications.reserve(pieces_.size());
  for (const Piece& piece : pieces_)
    amplifications.push_back(piece.parts > 0 ? problem.amplification(average_of(piece)) : 0);

  for (size_t metric = 0; metric < metrics; ++metric) {
    const auto solved = problem.solve_non_negative(moments_[metric]);
    solution.has_converged[metric] = solved.has_value();
    const std::vector<double> x = solved.value_or(std::vector<double>(matrix_.size()));
    const double peak = peaks_[metric].value_or(largest_[metric]);
    const double residue = squares_[metric] -
                           2 * std::inner_product(x.begin(), x.end(), moments_[metric].begin(), 0.0) +
                           problem.explained(x);
    const double freedom = std::max(static_cast<double>(samples_) - static_cast<double>(x.size()), 1.0);
    const double scatter = std::max(std::sqrt(std::max(residue, 0.0) / freedom), kLeastScatter * peak);
    const double usual = std::sqrt(squares_[metric] / static_cast<double>(samples_));
    for (size_t index = 0; index < std::min(pieces, pieces_.size()); ++index) {
      const Piece& piece = pieces_[index];
      if (piece.parts == 0) continue;
      solution.is_sampled[index] = true;
      double& rate = solution.rates[index][metric];
      for (const auto& [unknown, weight] : average_of(piece)) rate += weight * x[unknown];
      const double value = std::min(rate, peak);
      const double blur = kDeviations * scatter * amplifications[index];
      const double edges = std::max(value, usual) * kEdgeErrorNs * piece.launches / piece.sampled_ns;
      const double error = std::hypot(blur, edges, kLeastError * peak + kRelativeError * value);
      Estimate& estimate = solution.estimates[index][metric];
      if (!solved) {
        estimate.reason = "the fit did not converge";
      } else if (piece.is_lumped) {
        estimate.reason = "the step has too many pieces of work to fit them all";
      } else if (error <= kLargestUsefulError * peak) {
        estimate = {value, error, ""};
      } else {
        estimate.reason = edges > blur ? "it is too short to tell from its neighbours"
                                       : "the samples cannot tell it from the work around it";
      }
    }
  }
  return solution;
}

}  // namespace prof
