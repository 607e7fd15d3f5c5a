#include "protocol/message.h"

#include <tuple>
#include <utility>

namespace prof {

bool is_alike(const Arrival& one, const Arrival& other) {
  const auto common = [](const Arrival& arrival) {
    // This names every field, so that a new one cannot be overlooked.
    const auto& [ticket, kernel, group, firm, intent, ready, device, context, sync_only, capability, replay, barrier,
                 wants_start_barrier, parts, lead_ns, launches, mid_step, keeps_counters, retakes] = arrival;
    return std::pair(ticket != 0, std::tie(kernel, group, firm, intent, ready, sync_only, capability, replay, barrier,
                                           wants_start_barrier, parts, launches, mid_step, keeps_counters, retakes));
  };
  return common(one) == common(other);
}

Message::Message() = default;
Message::Message(const Message& other) = default;
Message::Message(Message&& other) noexcept = default;
Message& Message::operator=(const Message& other) = default;
Message& Message::operator=(Message&& other) noexcept = default;
Message::~Message() = default;

}  // namespace prof
