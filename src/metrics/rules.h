#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// What a rule has to say about one result.
struct Advice {
  enum class Kind : uint8_t {
    kLimit,    ///< This holds the kernel back.
    kFact,     ///< This is worth knowing, or is the effect of a limit that another rule names.
    kLacking,  ///< The rule's inputs were not collected.
  };

  std::string rule;
  Kind kind = Kind::kFact;
  std::string evidence;
  std::string remedy;

  std::string text() const { return remedy.empty() ? evidence : evidence + " " + remedy; }
};

/// Returns "OPT", "INF" or "WRN".
std::string_view name_of(Advice::Kind kind);

struct RuleInfo {
  std::string id;
  std::vector<std::string> aliases;  ///< Users may type these names too.
  std::string finds;
  std::vector<std::string> sections;  ///< The rule is about the first of these, and needs metrics from all of them.
};

std::vector<RuleInfo> list_rules();

/// Returns true if the kernel is known to exchange data with other ranks, and so may wait for them.
bool communicates(const Result& result);

/// Applies the `chosen` rules, or else all that are about a section which the result has. Limits come first.
/// A rule that was chosen by name always says which metric it lacks.
std::vector<Advice> advise(const Result& result, std::span<const std::string> chosen);

}  // namespace prof
