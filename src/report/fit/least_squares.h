#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

namespace prof {

/// A weighted sum of some unknowns: the index and the weight of each.
using Terms = std::vector<std::pair<size_t, double>>;

/// The matrix A'A of a least-squares problem, which grows by one row of A at a time. It is symmetric.
class NormalMatrix {
 public:
  size_t size() const { return size_; }
  void resize(size_t size) { lower_.resize((size_ = size) * (size + 1) / 2); }
  /// No unknown may be in the row twice.
  void add_row(const Terms& row, double weight = 1) {
    for (size_t i = 0; i < row.size(); ++i) {
      for (size_t j = 0; j <= i; ++j) at(row[i].first, row[j].first) += weight * row[i].second * row[j].second;
    }
  }
  double& at(size_t row, size_t column) { return lower_[index(row, column)]; }
  double at(size_t row, size_t column) const { return lower_[index(row, column)]; }

 private:
  static size_t index(size_t row, size_t column) {
    return row >= column ? row * (row + 1) / 2 + column : column * (column + 1) / 2 + row;
  }

  size_t size_ = 0;
  std::vector<double> lower_;
};

/// Solves normal equations with Eigen's sparse Cholesky factorisation, and with NLopt where that makes unknowns
/// negative. Unknowns that the rows cannot tell apart get some solution, and a huge `amplification`.
class LeastSquares {
 public:
  explicit LeastSquares(const NormalMatrix& matrix);
  ~LeastSquares();
  LeastSquares(const LeastSquares&) = delete;
  LeastSquares& operator=(const LeastSquares&) = delete;

  /// Returns the x >= 0 that minimises |Ax - y|, given A'y, or nothing if the search does not converge.
  std::optional<std::vector<double>> solve_non_negative(std::span<const double> moments) const;
  /// Returns the standard deviation that independent noise of deviation 1 in y gives to that sum of the unknowns.
  double amplification(const Terms& sum) const;
  /// Returns x'A'Ax.
  double explained(std::span<const double> x) const;

 private:
  struct Factors;
  std::unique_ptr<Factors> factors_;
};

}  // namespace prof
