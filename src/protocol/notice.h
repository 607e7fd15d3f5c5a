#pragma once

#include <cstdint>
#include <string>

namespace prof {

/// A line for the user, which the report keeps too.
struct Notice {
  enum class Level : uint8_t {
    kInfo,
    kWarning,
    kDegraded,  ///< `prof` exits with status 3.
    kError,     ///< `prof` exits with status 1.
  };

  Level level = Level::kWarning;
  std::string text;

  bool operator==(const Notice&) const = default;
};

}  // namespace prof
