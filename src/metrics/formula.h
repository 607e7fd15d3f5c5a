#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// One term of a formula: a number, a metric, or an operation on further terms.
struct Term {
  double number = 0;
  std::string metric;
  std::string operation;  ///< This is one of kOperations, or empty.
  std::vector<Term> operands;
};

inline constexpr std::string_view kOperations[] = {"+", "-", "*", "/", "min", "max"};

/// The derived metrics, which are computed from other metrics.
class Formulas {
 public:
  struct Formula {
    std::string unit;
    Term term;
  };

  /// Adds a formula, in place of any with the same name.
  void add(const std::string& name, Formula formula) { formulas_[name] = std::move(formula); }
  bool contains(const std::string& name) const { return formulas_.contains(name); }
  std::vector<std::string> names() const;
  size_t size() const { return formulas_.size(); }

  /// Returns the names without repeats, with each derived metric replaced by the metrics that it is computed from.
  /// Throws std::invalid_argument if one is derived from itself, or has too many terms.
  std::vector<std::string> inputs_of(const std::vector<std::string>& names) const;
  /// Computes a derived metric. If an input has no value, the metric has none either, and takes that input's reason.
  Metric evaluate(const std::string& name, const Result& result) const;

 private:
  struct Expansion {
    std::vector<std::string> path;  ///< These derived metrics are being expanded, the outermost first.
    size_t terms = 0;               ///< The outermost has this many terms so far.
    std::vector<std::string> inputs;
  };

  void add_inputs(const Term& term, Expansion& expansion) const;
  /// Returns NaN if there is no value, and then puts the reason into `outcome`.
  double value_of(const Term& term, const Result& result, Metric& outcome) const;

  std::map<std::string, Formula> formulas_;
};

inline constexpr const char* kNotOnThisGpu = "this GPU has no such metric";

}  // namespace prof
