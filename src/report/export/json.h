#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <ostream>
#include <string>

// What all JSON that prof prints for scripts has in common.
namespace prof {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// Prints ASCII only. Bytes that are not UTF-8, as a kernel's or a range's name may have, become U+FFFD.
inline void print_json_line(const Json& object, std::ostream& out) {
  out << object.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
}

}  // namespace prof
