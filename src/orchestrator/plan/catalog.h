#pragma once

#include <functional>
#include <map>
#include <optional>

#include "chips/chip.h"
#include "options/arguments.h"

namespace prof {

/// Some chips, opened as they are needed. Failures of CUPTI throw std::runtime_error.
class Catalog {
 public:
  /// Those of --chips, or else all that CUPTI knows. Throws std::invalid_argument for an unknown one.
  static Catalog chosen(const std::optional<Argument>& chips);
  /// Those of this machine's GPUs; none if there is no GPU.
  static Catalog local();

  /// True as soon as a chip passes the test.
  bool any(const std::function<bool(const Chip&)>& test);
  std::vector<const Chip*> all();

  /// The full names that `regex:E` stands for: the first-level suffixes of each base name that matches, or else
  /// those of its full names that do. Throws std::invalid_argument if the expression is malformed.
  Chip::Names matching(std::string_view expression);
  /// " Nearest: ...", for a metric that no chip has.
  std::string suggest_for(const std::string& metric);

 private:
  explicit Catalog(Chip::Names names) : names_(std::move(names)) {}

  Chip::Names names_;
  std::map<std::string, std::optional<Chip>> opened_;
};

}  // namespace prof
