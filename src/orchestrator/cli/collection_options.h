#pragma once

#include "orchestrator/cli/options.h"

// These throw std::invalid_argument.
namespace prof {

/// --set, --section, --metrics and --rule. The default is the set `basic`.
void read_collection(Arguments& arguments, Options& options);

/// The items of every --metrics list.
std::vector<Argument> read_metric_items(Arguments& arguments);

/// The one of the names that the argument's value is, or else an error with the nearest.
const std::string& known_name(const Argument& argument, const std::string& kind, const std::vector<std::string>& names);

/// One argument for each item of a comma list.
std::vector<Argument> items_of(const Argument& list);

/// --rule and its kin. After `read_collection`.
void read_rules(Arguments& arguments, Options& options);

}  // namespace prof
