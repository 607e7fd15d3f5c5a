#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace prof {

/// What a rule has to say about one kernel.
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
  /// This says in a few plain words what limits the kernel. Every limit has it, and a few of the facts.
  std::string cause;
  /// The remedy could save up to this share of the kernel's time. It is an estimate. A collective's time is that of its
  /// transfer, so its waiting can make the share exceed 1.
  std::optional<double> saving;
  bool is_near_peak = false;  ///< The kernel gets about all that the GPU has, so tuning it would gain little.

  std::string text() const { return remedy.empty() ? evidence : evidence + " " + remedy; }
};

constexpr std::array<std::string_view, 3> value_names(Advice::Kind) { return {"OPT", "INF", "WRN"}; }

/// Returns what a table's column "Limit" shows.
inline std::string describe_limit(const Advice& advice) {
  return advice.cause.empty() ? "n/a" : advice.cause + (advice.is_near_peak ? ", near peak" : "");
}

/// Returns the first that says what limits the kernel, or null.
inline const Advice* main_advice(std::span<const Advice> all) {
  for (const Advice& advice : all) {
    if (!advice.cause.empty()) return &advice;
  }
  return nullptr;
}

}  // namespace prof
