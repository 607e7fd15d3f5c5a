#pragma once

#include <array>
#include <type_traits>

#include "communicator/network/keys.h"

namespace prof {

/// A relay reads this from its standard input, as keys must not show on a command line.
/// Its standard output is the socket to listen on.
struct RelayOrders {
  JobKeys keys;
  std::array<char, 64> head_ip{};
  int head_port = 0;
};
static_assert(std::is_trivially_copyable_v<RelayOrders>);

}  // namespace prof
