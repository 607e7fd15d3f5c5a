#include "metrics/sections.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>
#include <stdexcept>

#include "base/nearest.h"
#include "model/launch_metrics.h"
#include "model/limits.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

constexpr const char* kDefinitions[] = {
#include "section_files.inc"
};
constexpr const char* kRegistry =
#include "registry.inc"
    ;

using Json = nlohmann::json;

constexpr std::string_view kOperations[] = {"+", "-", "*", "/", "min", "max"};
constexpr int kLastOrder = 1000;
constexpr int kDeepestTerm = 32;

void require(bool condition, const std::string& complaint) {
  if (!condition) throw std::invalid_argument(complaint);
}

void require_keys(const Json& object, const std::vector<std::string>& known, const std::string& what) {
  require(object.is_object(), what + " has to be an object");
  for (const auto& [key, value] : object.items()) {
    if (std::ranges::count(known, key) == 0)
      throw std::invalid_argument(fmt::format("{} has the unknown key '{}'.{}", what, key, suggest(key, known)));
  }
}

std::string text_at(const Json& object, const std::string& key, const std::string& what) {
  require(object.contains(key) && object[key].is_string() && !object[key].get<std::string>().empty(),
          what + " needs a text under '" + key + "'");
  return object[key];
}

Json list_at(const Json& object, const std::string& key) {
  Json list = object.value(key, Json::array());
  require(list.is_array(), "'" + key + "' has to be a list");
  return list;
}

std::vector<Section::Row> read_rows(const Json& object) {
  std::vector<Section::Row> rows;
  for (const Json& row : list_at(object, "rows")) {
    require(row.is_array() && (row.size() == 2 || (row.size() == 3 && row[2] == "optional")) && row[0].is_string() &&
                row[1].is_string(),
            "row " + std::to_string(rows.size() + 1) + R"( is not [LABEL, METRIC] or [LABEL, METRIC, "optional"])");
    rows.push_back({row[0], row[1], row.size() == 3});
  }
  return rows;
}

Term read_term(const Json& json, const std::string& name, int depth) {
  if (json.is_number()) return {.number = json};
  if (json.is_string() && !json.get<std::string>().empty()) return {.metric = json};
  const bool known = json.is_array() && json.size() >= 3 && json[0].is_string() &&
                     std::ranges::count(kOperations, json[0].get<std::string>()) > 0;
  require(
      known && depth < kDeepestTerm,
      name + " has a term that is not a number, a metric, or one of + - * / min max in a list with two or more terms");
  Term term{.operation = json[0]};
  for (size_t i = 1; i < json.size(); ++i) term.operands.push_back(read_term(json[i], name, depth + 1));
  return term;
}

/// Returns the section, followed by its further tables.
std::vector<Section> read_sections(const Json& definition) {
  require_keys(definition, {"id", "title", "order", "sets", "rows", "tables", "derived"}, "the section");
  Section section{text_at(definition, "id", "the section"), text_at(definition, "title", "the section"),
                  read_rows(definition)};
  require(section.id.find_first_of("/,: ") == std::string::npos && section.id != kCommandLineSection,
          "'" + section.id + "' cannot be an id");
  for (const Json& set : list_at(definition, "sets")) {
    require(set.is_string(), "'sets' has to list names");
    section.sets.push_back(set);
  }
  require(definition.value("order", Json(0)).is_number_integer(), "'order' has to be a whole number");
  section.order = definition.value("order", kLastOrder);
  std::vector<Section> all{section};
  for (const Json& table : list_at(definition, "tables")) {
    require_keys(table, {"title", "rows"}, "a table");
    const std::string title = text_at(table, "title", "a table");
    all.push_back(
        {section.id + "/" + title, section.title + ": " + title, read_rows(table), section.sets, true, section.order});
  }
  return all;
}

double operate(const std::string& operation, double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return NAN;
  if (operation == "+") return a + b;
  if (operation == "-") return a - b;
  if (operation == "*") return a * b;
  if (operation == "/") return b != 0 ? a / b : NAN;
  return operation == "min" ? std::min(a, b) : std::max(a, b);
}

}  // namespace

void Formulas::check() const {
  require(formulas_.size() <= limits::kFormulas,
          fmt::format("there are more than {} derived metrics", limits::kFormulas));
  for (const auto& [name, formula] : formulas_) inputs_of({name});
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

const Registry& registry() {
  static const Registry built_in = [] {
    const auto names = Json::parse(kRegistry);
    Registry known{.uncollected_rules = names.at("uncollected_rules"),
                   .groups = names.at("groups"),
                   .uncollected_metrics = names.at("uncollected_metrics")};
    for (const std::string& metric : metrics_of(SamplerKind::kWarpSampling)) {
      const std::string ending(metric.ends_with(kNotIssued) ? kNotIssued : "");
      if (metric.starts_with(kStallPrefix)) known.groups["smsp__pcsamp_warp_stall_reasons" + ending].push_back(metric);
    }
    for (const char* text : kDefinitions) known.add(text);
    for (const auto& definition : names.at("uncollected_sections")) {
      known.sections.push_back(read_sections(definition).front());
      known.sections.back().collected = false;
    }
    return known;
  }();
  return built_in;
}

void Registry::add(std::string_view text) {
  const auto shallow = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    require(depth < 2 * kDeepestTerm, "it is nested too deeply");
    return true;
  };
  Json definition;
  try {
    definition = Json::parse(text, shallow, true, true);
  } catch (const Json::exception& error) {
    const std::string what = error.what();
    throw std::invalid_argument("it is not JSON:" + what.substr(what.find(']') + 1));
  }
  const std::vector<Section> added = read_sections(definition);
  require(!metrics_of(added).empty(), "the section has no rows");
  const Json derived = definition.value("derived", Json::object());
  require(derived.is_object(), "'derived' has to be an object");
  for (const auto& [name, formula] : derived.items()) {
    require(name.starts_with("derived__"), "the name '" + name + "' has to start with derived__");
    require_keys(formula, {"unit", "is"}, name);
    require(formula.contains("is") && formula.value("unit", Json("")).is_string(),
            name + " needs a term under 'is', and a text for a unit");
    formulas.add(name, {formula.value("unit", ""), read_term(formula["is"], name, 0)});
  }
  formulas.check();
  std::erase_if(sections, [&](const Section& old) { return old.owner() == added.front().id; });
  const auto later =
      std::ranges::find_if(sections, [&](const Section& old) { return old.order > added.front().order; });
  sections.insert(later, added.begin(), added.end());
}

std::vector<std::string> Registry::sets() const {
  std::set<std::string> names;
  for (const Section& section : sections) names.insert(section.sets.begin(), section.sets.end());
  return {names.begin(), names.end()};
}

void fill_rows(Result& result, const std::vector<Section>& sections, const Formulas& formulas) {
  for (const Section& section : sections) {
    for (const Section::Row& row : section.rows) {
      const bool is_derived = formulas.contains(row.metric);
      if (!is_derived && (row.optional || is_launch_metric(row.metric))) continue;
      Metric* present = result.find(row.metric);
      const auto completes = [stem = row.metric + "."](const Metric& metric) { return metric.name.starts_with(stem); };
      if (is_derived) {
        Metric metric = formulas.evaluate(row.metric, result);
        (present != nullptr ? *present : result.metrics.emplace_back()) = std::move(metric);
      } else if (present == nullptr && std::ranges::none_of(result.metrics, completes)) {
        const bool is_ncus = registry().knows_uncollected(row.metric);
        result.metrics.push_back({.name = row.metric, .reason = is_ncus ? "prof does not collect it" : kNotOnThisGpu});
      }
    }
  }
}

bool Registry::knows_uncollected(const std::string& metric) const {
  return std::ranges::any_of(uncollected_metrics, [&](std::string_view name) {
    return name.ends_with('*') ? metric.starts_with(name.substr(0, name.size() - 1)) : metric == name;
  });
}

Section command_line_section(const std::vector<std::string>& metrics, const std::vector<std::string>& absent) {
  std::set names(metrics.begin(), metrics.end());
  names.insert(absent.begin(), absent.end());
  Section section{kCommandLineSection, "Command line profiler metrics"};
  for (const std::string& name : names) section.rows.push_back({name, name, std::ranges::count(absent, name) == 0});
  return section;
}

std::vector<std::string> metrics_of(const std::vector<Section>& sections) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Section& section : sections) {
    for (const Section::Row& row : section.rows) {
      if (seen.insert(row.metric).second) names.push_back(row.metric);
    }
  }
  return names;
}

}  // namespace prof
