#pragma once

#include <string_view>
#include <type_traits>

// Finds the fields of a struct and the values of an enum, so that the codec needs no list that could go stale.
namespace prof {

template <class T, template <class...> class Template>
inline constexpr bool kIsA = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool kIsA<Template<Arguments...>, Template> = true;

struct AnyField {
  template <class T>
  operator T() const;
};

/// An aggregate has as many fields as the longest list of initialisers that it accepts.
template <class T, class... Fields>
constexpr size_t count_fields() {
  if constexpr (requires { T{Fields{}..., AnyField{}}; }) {
    return count_fields<T, Fields..., AnyField>();
  } else {
    return sizeof...(Fields);
  }
}

// C++20 has no structured binding of variable length, so there is one case for each number of fields. The macros for
// several cases are given the `n` names so far, and make further names from the prefix `x`.
// clang-format off
#define PROF_CASE(n, ...) if constexpr (kCount == (n)) { auto& [__VA_ARGS__] = value; visit(__VA_ARGS__); }
#define PROF_4_NAMES(x) x##0, x##1, x##2, x##3
#define PROF_4_CASES(x, n, ...) PROF_CASE((n) + 1, __VA_ARGS__, x##0) PROF_CASE((n) + 2, __VA_ARGS__, x##0, x##1) \
  PROF_CASE((n) + 3, __VA_ARGS__, x##0, x##1, x##2) PROF_CASE((n) + 4, __VA_ARGS__, PROF_4_NAMES(x))
#define PROF_12_NAMES(x) PROF_4_NAMES(x##a), PROF_4_NAMES(x##b), PROF_4_NAMES(x##c)
#define PROF_12_CASES(x, n, ...) PROF_4_CASES(x##a, n, __VA_ARGS__) \
  PROF_4_CASES(x##b, (n) + 4, __VA_ARGS__, PROF_4_NAMES(x##a)) \
  PROF_4_CASES(x##c, (n) + 8, __VA_ARGS__, PROF_4_NAMES(x##a), PROF_4_NAMES(x##b))

/// Calls `visit` once, with all fields of the aggregate as its arguments.
template <class T, class Visit>
void with_fields([[maybe_unused]] T& value, Visit visit) {
  constexpr size_t kCount = count_fields<std::remove_const_t<T>>();
  static_assert(std::is_aggregate_v<T> && kCount <= 49 && (kCount == 0) == std::is_empty_v<T>);
  if constexpr (kCount == 0) visit();
  PROF_CASE(1, first)
  PROF_12_CASES(a, 1, first)
  PROF_12_CASES(b, 13, first, PROF_12_NAMES(a))
  PROF_12_CASES(c, 25, first, PROF_12_NAMES(a), PROF_12_NAMES(b))
  PROF_12_CASES(d, 37, first, PROF_12_NAMES(a), PROF_12_NAMES(b), PROF_12_NAMES(c))
}
// clang-format on

/// Counts an enum's values from 0. In this function's name, the compiler spells a value that exists as "Enum::kName",
/// and any other as a number.
template <class Enum, Enum Value = Enum{}>
constexpr size_t count_values() {
  if constexpr (std::string_view(__PRETTY_FUNCTION__).find("::k") != std::string_view::npos) {
    return count_values<Enum, static_cast<Enum>(static_cast<int>(Value) + 1)>();
  } else {
    static_assert(Value != Enum{});
    return static_cast<size_t>(Value);
  }
}

}  // namespace prof
