// This is the only file that includes Eigen, which is slow to compile.

#include "report/fit/least_squares.h"

#include <nlopt.h>

#include <Eigen/SparseCholesky>

#include <algorithm>
#include <cmath>

namespace prof {
namespace {

using SparseMatrix = Eigen::SparseMatrix<double>;
using Cholesky = Eigen::SimplicialLDLT<SparseMatrix>;
using VectorView = Eigen::Map<const Eigen::VectorXd>;

VectorView view_of(std::span<const double> values) { return {values.data(), static_cast<Eigen::Index>(values.size())}; }

/// The problem is scaled so that the fitted samples, as a vector, have this length.
constexpr double kScaledSize = 1000;
/// At the optimum, each unknown is zero or has no gradient. This is the slack, as a share of `kScaledSize`.
constexpr double kTolerance = 1e-5;
/// The search ends once an iteration lowers the scaled residual by less than this.
constexpr double kLeastProgress = 1e-8;
/// L-BFGS estimates the curvature from this many of its latest iterations.
constexpr unsigned kRememberedIterations = 10;
constexpr int kMostEvaluations = 20'000;

/// The function that NLopt minimises: half of |Ax - y|^2, less its value at the unconstrained solution.
struct Residual {
  SparseMatrix matrix;
  Eigen::VectorXd unconstrained;

  Eigen::VectorXd gradient(const Eigen::Ref<const Eigen::VectorXd>& x) const { return matrix * (x - unconstrained); }

  static double evaluate(unsigned size, const double* values, double* gradient_out, void* self) {
    const Residual& residual = *static_cast<const Residual*>(self);
    const VectorView x(values, size);
    const Eigen::VectorXd gradient = residual.gradient(x);
    if (gradient_out != nullptr) std::ranges::copy(gradient, gradient_out);
    return gradient.dot(x - residual.unconstrained) / 2;
  }
};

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

std::optional<std::vector<double>> LeastSquares::solve_non_negative(std::span<const double> moments) const {
  const Eigen::VectorXd unconstrained = factors_->whole.solve(Eigen::VectorXd(view_of(moments)));
  std::vector<double> solution(unconstrained.begin(), unconstrained.end());
  if ((unconstrained.array() >= 0).all()) return solution;

  // NLopt's tolerances are absolute, and it converges sooner if the matrix has ones on its diagonal.
  const Eigen::VectorXd weights = factors_->matrix.diagonal().cwiseSqrt();
  const double size = std::sqrt(unconstrained.dot(view_of(moments))) / kScaledSize;
  Residual residual{weights.cwiseInverse().asDiagonal() * factors_->matrix * weights.cwiseInverse().asDiagonal(),
                    unconstrained.cwiseProduct(weights) / size};
  // With few samples the unconstrained solution swings widely, and is a worse start than this.
  Eigen::VectorXd x = Eigen::VectorXd::Zero(weights.size());
  const std::unique_ptr<nlopt_opt_s, decltype(&nlopt_destroy)> solver(
      nlopt_create(NLOPT_LD_LBFGS, static_cast<unsigned>(x.size())), nlopt_destroy);
  nlopt_set_min_objective(solver.get(), Residual::evaluate, &residual);
  nlopt_set_lower_bounds1(solver.get(), 0);
  nlopt_set_vector_storage(solver.get(), kRememberedIterations);
  nlopt_set_ftol_abs(solver.get(), kLeastProgress);
  nlopt_set_maxeval(solver.get(), kMostEvaluations);
  double least = 0;
  // Its status is no guide: it also reports a failure if rounding ends the search at the optimum.
  nlopt_optimize(solver.get(), x.data(), &least);
  constexpr double kSlack = kTolerance * kScaledSize;
  const Eigen::ArrayXd gradient = residual.gradient(x);
  if (!(gradient >= -kSlack && (gradient <= kSlack || x.array() <= kSlack)).all()) return std::nullopt;
  Eigen::VectorXd::Map(solution.data(), x.size()) = size * x.cwiseQuotient(weights);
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
