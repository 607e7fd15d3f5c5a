// Feeds a series of messages to the decoder, and those that it accepts to the head and the store.

#include <cstdlib>
#include <string_view>

#include "every_page.h"
#include "lockstep/job/head.h"
#include "lockstep/job/join_validator.h"
#include "protocol/codec.h"

namespace {

using namespace prof;

/// The report is made only if a message needs it, as that takes longer than all else.
void record(const Message& message, std::optional<Store>& store) {
  if (!is_for_report(message) && !std::holds_alternative<Result>(message)) return;
  if (!store) store.emplace(Store::in_memory()).add(RunInfo{.run = "run"});
  std::visit(
      [&](const auto& part) {
        if constexpr (requires { store->add(part); }) store->add(part);
        if constexpr (requires { store->add("run", part); }) store->add("run", part);
      },
      message);
}

}  // namespace

/// The input is messages separated by the bytes C1 C1, which MessagePack never uses as a marker.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Settings settings{.lockstep = true};
  Head head(settings);
  head.add_peer(0, {}, 2);
  JoinValidator admission("run");
  admission.add({.peers = 3, .settings = settings});
  std::optional<Store> store;
  Instant now{std::chrono::hours(1)};
  for (std::string_view rest(reinterpret_cast<const char*>(data), size); !rest.empty();) {
    const size_t end = std::min(rest.find("\xc1\xc1"), rest.size());
    if (const auto envelope = decode(rest.substr(0, end))) {
      if (!decode(encode(*envelope))) std::abort();
      record(envelope->message, store);
      const auto* hello = std::get_if<PeerHello>(&envelope->message);
      if (hello != nullptr && !admission.conflict(*hello)) admission.start(admission.add(*hello));
      const auto* merged = std::get_if<NodeArrival>(&envelope->message);
      merged != nullptr ? head.handle(1, *merged, now) : head.handle(0, *envelope, now);
    }
    head.tick(now += std::chrono::seconds(end % 32));
    head.take_output();
    rest.remove_prefix(std::min(end + 2, rest.size()));
  }
  if (store) print_every_page(*store);
  return 0;
}
