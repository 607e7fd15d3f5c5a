#pragma once

#include <type_traits>
#include <utility>
#include <variant>

namespace prof {

template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};

/// Calls the handler that takes what the variant holds. The call does not compile if an alternative has no handler.
template <class Variant, class... Handlers>
decltype(auto) match(Variant&& variant, Handlers... handlers) {
  return std::visit(Overloaded<Handlers...>{handlers...}, std::forward<Variant>(variant));
}

/// Lets one handler take several alternatives, each by name: `[](const AnyOf<A, B> auto&) {}`.
template <class T, class... Listed>
concept AnyOf = (std::is_same_v<T, Listed> || ...);

/// Finds the `Wanted` that a message holds, at any depth of variants and envelopes, or returns null. It is for code
/// that watches for one kind of message. Code that routes messages uses `match`.
template <class Wanted, class Held>
const Wanted* peek(const Held& held) {
  if constexpr (std::is_same_v<Held, Wanted>) {
    return &held;
  } else if constexpr (requires { held.valueless_by_exception(); }) {
    return std::visit([](const auto& inner) { return peek<Wanted>(inner); }, held);
  } else if constexpr (requires { held.message; }) {
    return peek<Wanted>(held.message);
  } else {
    return nullptr;
  }
}

}  // namespace prof
