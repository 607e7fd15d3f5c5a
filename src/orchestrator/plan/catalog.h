#pragma once

#include <functional>
#include <map>
#include <optional>

#include "chips/chip.h"
#include "options/arguments.h"

namespace prof {

/// Looks up metrics in a set of chips, each of which is opened when first needed.
/// A failure of CUPTI throws std::runtime_error.
class Catalog {
 public:
  /// Holds the chips of --chips, or else all that CUPTI knows. Throws std::invalid_argument for an unknown one.
  static Catalog chosen(const std::optional<Argument>& chips);
  /// Holds the chips of this machine's GPUs, if it has any.
  static Catalog local();

  /// True as soon as a chip passes the test.
  bool any(const std::function<bool(const Chip&)>& test);
  std::vector<const Chip*> all();

  /// Expands `regex:E`. A base name that matches stands for its first-level suffixes; of any other base name, the
  /// full names that match are taken. Throws std::invalid_argument if the expression is malformed.
  Chip::Names matching(std::string_view expression);
  /// Returns " Nearest: ...", to end the error for a metric that no chip has.
  std::string suggest_for(const std::string& metric);

 private:
  explicit Catalog(Chip::Names names) : names_(std::move(names)) {}

  Chip::Names names_;
  std::map<std::string, std::optional<Chip>> opened_;
};

}  // namespace prof
