#pragma once

#include <string>
#include <string_view>

#include "launcher/launcher.h"

namespace prof {

/// A file name with its macros expanded, apart from %i, which depends on the files that exist when it is made.
struct MacroName {
  std::string before;  ///< Ahead of %i, or all of it.
  std::string after;
  bool numbered = false;

  /// With the smallest number for %i that no file has now.
  std::string first_free() const;
};

/// Throws std::invalid_argument, naming the option, for a malformed macro or an unset variable.
MacroName expand_macros(std::string_view option, std::string_view pattern, const Environment& environment,
                        const std::string& host, int pid);

}  // namespace prof
