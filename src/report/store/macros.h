#pragma once

#include <string>
#include <string_view>

#include "launcher/launcher.h"

namespace prof {

/// A file name with its macros expanded, apart from %i, which depends on the files that exist when it is made.
struct MacroName {
  std::string before;  ///< This is the text ahead of %i, or the whole name if it has no %i.
  std::string after;
  bool numbered = false;

  /// Returns the name with %i replaced by the smallest number that no file has yet.
  std::string first_free() const;
};

/// Throws std::invalid_argument, naming the option, for a malformed macro or an unset variable.
MacroName expand_macros(std::string_view option, std::string_view pattern, const Environment& environment,
                        const std::string& host, int pid);

}  // namespace prof
