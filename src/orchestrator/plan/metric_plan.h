#pragma once

#include "orchestrator/cli/options.h"

namespace prof {

/// Expands and checks --metrics, adds their section, and fills in the metrics that the agents are to collect.
/// With no --chips, a name is known if any chip has it. Throws std::invalid_argument.
void plan_metrics(Options& options);

/// Names the sections that the pass was for.
Notice explain_fault(const PassFault& fault, const Collection& collection);

/// The members of "group:NAME"; nothing for any other item. Throws std::invalid_argument for an unknown group.
std::optional<std::vector<std::string>> group_members(const Argument& item);

/// What follows the prefix, if the item has it. "all" is "regex:.".
std::optional<std::string> after_prefix(const Argument& item, std::string_view prefix);

}  // namespace prof
