// This is the only file that includes Eigen, which is slow to compile.

#include "report/fit/least_squares.h"

#include <Eigen/SparseCholesky>

#include <algorithm>
#include <cmath>

namespace prof {
namespace {

using SparseMatrix = Eigen::SparseMatrix<double>;
using Cholesky = Eigen::SimplicialLDLT<SparseMatrix>;
using VectorView = Eigen::Map<const Eigen::VectorXd>;

VectorView view_of(std::span<const double> values) { return {values.data(), static_cast<Eigen::Index>(values.size())}; }

}  // namespace

struct LeastSquares::Factors {
  SparseMatrix matrix;
  Cholesky whole;
};

LeastSquares::LeastSquares(const NormalMatrix& matrix) : factors_(std::make_unique<Factors>()) {
  constexpr double kRidge = 1e-9;  // This keeps the matrix positive definite, and moves no well-posed solution.
  const auto size = static_cast<Eigen::Index>(matrix.size());
  SparseMatrix& sparse = factors_->matrix;
  sparse.resize(size, size);
  for (Eigen::Index column = 0; column < size; ++column) {
    sparse.startVec(column);
    for (Eigen::Index row = 0; row < size; ++row) {
      const double value = matrix.at(static_cast<size_t>(row), static_cast<size_t>(column));
      if (row == column || value != 0)
        sparse.insertBack(row, column) = value + (row == column ? kRidge * (1 + value) : 0);
    }
  }
  sparse.finalize();
  factors_->whole.compute(sparse);
}

LeastSquares::~LeastSquares() = default;

// This is block principal pivoting (Portugal, Judice and Vicente, 1994). It holds some unknowns at zero and solves for
// the others. Then it frees those that would rather rise, and holds those that came out negative. Exchanging all of
// them at once can go in circles, so while that makes no progress it exchanges only the last.
// Eigen 3.4, which Debian 12 has, lacks a solver for this.
std::vector<double> LeastSquares::solve_non_negative(std::span<const double> moments) const {
  constexpr int kMostTries = 3;
  constexpr int kMostRounds = 200;
  const SparseMatrix& matrix = factors_->matrix;
  const VectorView wanted = view_of(moments);
  if (moments.empty()) return {};
  const double tolerance = 1e-9 * wanted.cwiseAbs().maxCoeff();
  Eigen::VectorXd is_free = Eigen::VectorXd::Ones(wanted.size());
  Eigen::VectorXd x = factors_->whole.solve(Eigen::VectorXd(wanted));
  size_t fewest = moments.size() + 1;
  for (int round = 0, tries_left = kMostTries; round < kMostRounds; ++round) {
    const Eigen::VectorXd slope = matrix * x - wanted;
    std::vector<Eigen::Index> wrong;
    for (Eigen::Index i = 0; i < x.size(); ++i) {
      if ((is_free[i] != 0 ? x[i] * matrix.coeff(i, i) : slope[i]) < -tolerance) wrong.push_back(i);
    }
    if (wrong.empty()) break;
    tries_left = wrong.size() < fewest ? kMostTries : tries_left - 1;
    fewest = std::min(fewest, wrong.size());
    if (tries_left < 0) wrong = {wrong.back()};
    for (const Eigen::Index i : wrong) is_free[i] = 1 - is_free[i];

    SparseMatrix reduced = matrix;
    reduced.prune([&](Eigen::Index row, Eigen::Index column, double /*value*/) {
      return row == column || is_free[row] * is_free[column] != 0;
    });
    x = Cholesky(reduced).solve(Eigen::VectorXd(wanted.cwiseProduct(is_free)));
  }
  std::vector<double> solution(x.data(), x.data() + x.size());
  for (double& value : solution) value = std::max(value, 0.0);
  return solution;
}

double LeastSquares::amplification(const Terms& sum) const {
  Eigen::VectorXd weights = Eigen::VectorXd::Zero(factors_->matrix.rows());
  for (const auto& [unknown, weight] : sum) weights[static_cast<Eigen::Index>(unknown)] += weight;
  const Eigen::VectorXd solved = factors_->whole.solve(weights);
  return std::sqrt(std::abs(weights.dot(solved)));
}

double LeastSquares::explained(std::span<const double> x) const {
  const Eigen::VectorXd vector = view_of(x);
  const Eigen::VectorXd product = factors_->matrix * vector;
  return vector.dot(product);
}

}  // namespace prof
