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
    kFact,     ///< Worth knowing, or the effect of a limit that another rule names.
    kLacking,  ///< The rule's inputs were not collected.
  };

  std::string rule;
  Kind kind = Kind::kFact;
  std::string evidence;
  std::string remedy;
};

/// "OPT", "INF" or "WRN".
std::string_view name_of(Advice::Kind kind);

struct RuleInfo {
  std::string id;
  std::vector<std::string> aliases;  ///< Other names that users type for it.
  std::string finds;
  std::vector<std::string> sections;  ///< That hold its inputs. It is about the first.
};

std::vector<RuleInfo> list_rules();

/// The kernel waits for other ranks.
bool communicates(const Result& result);

/// Limits first. With no `chosen` rules, all that are about a section which the result has; a chosen one always says
/// what it lacks.
std::vector<Advice> advise(const Result& result, std::span<const std::string> chosen);

}  // namespace prof
