#include "report/store/macros.h"

#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>

namespace prof {

MacroName expand_macros(std::string_view option, std::string_view pattern, const Environment& environment,
                        const std::string& host, int pid) {
  const auto problem = [&](const std::string& why) {
    return std::invalid_argument(fmt::format("{} '{}': {}", option, pattern, why));
  };
  MacroName name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    std::string& text = name.numbered ? name.after : name.before;
    if (pattern[i] != '%') {
      text += pattern[i];
      continue;
    }
    const char macro = ++i < pattern.size() ? pattern[i] : '\0';
    if (macro == '%') {
      text += '%';
    } else if (macro == 'h') {
      text += host;
    } else if (macro == 'p') {
      text += std::to_string(pid);
    } else if (macro == 'i') {
      if (name.numbered || pattern.find('/', i) != std::string_view::npos)
        throw problem("%i may stand once, in the file's name");
      name.numbered = true;
    } else if (macro == 'q') {
      const size_t end = pattern.find('}', i);
      if (pattern.substr(i + 1, 1) != "{" || end == std::string_view::npos) throw problem("write %q{VARIABLE}");
      const std::string variable(pattern.substr(i + 2, end - i - 2));
      const auto value = environment(variable);
      if (!value) throw problem("the variable " + variable + " is not set in prof's environment");
      text += *value;
      i = end;
    } else {
      throw problem("the macros are %h, %p, %q{VARIABLE}, %i and %%");
    }
  }
  return name;
}

std::string MacroName::first_free() const {
  std::error_code ignored;
  std::string path = before;
  for (int number = 1; numbered && (number == 1 || std::filesystem::exists(path, ignored)); ++number)
    path = before + std::to_string(number) + after;
  return path;
}

}  // namespace prof
