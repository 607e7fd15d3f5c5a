#pragma once

#include <string>

// The table of options, written out for people and for bash.
namespace prof {

std::string help_text();
std::string man_page();
std::string bash_completion();

}  // namespace prof
