#include "metrics/formula.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "model/limits.h"

namespace prof {
namespace {

double operate(const std::string& operation, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "/") return b != 0 ? a / b : NAN;
  return operation == "min" ? std::min(a, b) : std::max(a, b);
}

}  // namespace

std::vector<std::string> Formulas::names() const {
  std::vector<std::string> all;
  all.reserve(formulas_.size());
  for (const auto& [name, formula] : formulas_) all.push_back(name);
  return all;
}

std::vector<std::string> Formulas::inputs_of(const std::vector<std::string>& names) const {
  Expansion expansion;
  for (const std::string& name : names) {
    expansion.terms = 0;
    add_inputs({.metric = name}, expansion);
  }
  std::set<std::string> seen;
  std::erase_if(expansion.inputs, [&](const std::string& name) { return !seen.insert(name).second; });
  return expansion.inputs;
}

void Formulas::add_inputs(const Term& term, Expansion& expansion) const {
  auto& [path, terms, inputs] = expansion;
  if (++terms > limits::kFormulaTerms) {
    throw std::invalid_argument(path.front() + " has more than " + std::to_string(limits::kFormulaTerms) +
                                " terms, counting those of the derived metrics that it uses");
  }
  for (const Term& operand : term.operands) add_inputs(operand, expansion);
  if (term.metric.empty()) return;
  if (!contains(term.metric)) return inputs.push_back(term.metric);
  if (std::ranges::count(path, term.metric) > 0) throw std::invalid_argument(term.metric + " is derived from itself");
  path.push_back(term.metric);
  add_inputs(formulas_.at(term.metric).term, expansion);
  path.pop_back();
}

Metric Formulas::evaluate(const std::string& name, const Result& result) const {
  const Formula& formula = formulas_.at(name);
  Metric metric{name, formula.unit};
  const double value = value_of(formula.term, result, metric);
  if (std::isfinite(value)) metric.value = value;
  if (!metric.measured() && metric.reason.empty() && result.status == Status::kComplete)
    metric.reason = "its formula divides by zero";
  return metric;
}

double Formulas::value_of(const Term& term, const Result& result, Metric& outcome) const {
  if (!term.operands.empty()) {
    double value = value_of(term.operands.front(), result, outcome);
    for (size_t i = 1; i < term.operands.size(); ++i)
      value = operate(term.operation, value, value_of(term.operands[i], result, outcome));
    return value;
  }
  if (term.metric.empty()) return term.number;
  if (contains(term.metric)) return value_of(formulas_.at(term.metric).term, result, outcome);
  if (const auto number = result.number(term.metric)) return *number;
  const Metric* input = result.find(term.metric);
  if (outcome.reason.empty()) outcome.reason = input != nullptr ? input->reason : kNotOnThisGpu;
  return NAN;
}

}  // namespace prof
