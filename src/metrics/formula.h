#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// A number, a metric, or an operation on further terms.
struct Term {
  double number = 0;
  std::string metric;
  std::string operation;  ///< One of kOperations.
  std::vector<Term> operands;
};

inline constexpr std::string_view kOperations[] = {"+", "-", "*", "/", "min", "max"};

/// Metrics that are computed from others, by name.
class Formulas {
 public:
  struct Formula {
    std::string unit;
    Term term;
  };

  /// Replaces one of the same name.
  void add(const std::string& name, Formula formula) { formulas_[name] = std::move(formula); }
  bool contains(const std::string& name) const { return formulas_.contains(name); }
  std::vector<std::string> names() const;
  size_t size() const { return formulas_.size(); }

  /// The names, each derived one replaced by the metrics that it comes from, without repeats.
  /// Throws std::invalid_argument if one is derived from itself, or has too many terms.
  std::vector<std::string> inputs_of(const std::vector<std::string>& names) const;
  /// Of a derived name. Without a value if an input has none, and then with that input's reason.
  Metric evaluate(const std::string& name, const Result& result) const;

 private:
  struct Expansion {
    std::vector<std::string> path;  ///< The derived metrics that are being expanded, the outermost first.
    size_t terms = 0;               ///< Of the outermost.
    std::vector<std::string> inputs;
  };

  void add_inputs(const Term& term, Expansion& expansion) const;
  /// NaN if there is no value. `outcome` gets the reason.
  double value_of(const Term& term, const Result& result, Metric& outcome) const;

  std::map<std::string, Formula> formulas_;
};

inline constexpr const char* kNotOnThisGpu = "this GPU has no such metric";

}  // namespace prof
