// Feeds a series of messages to the decoder, and those that it accepts to the head and the store.

#include <cstdlib>
#include <string_view>

#include "every_page.h"
#include "lockstep/job/head.h"
#include "lockstep/job/join_validator.h"
#include "protocol/codec.h"

namespace {

using namespace prof;

/// Whatever the decoder accepts, it has to accept again once that is encoded.
template <class Direction>
std::optional<Direction> read(std::string_view bytes) {
  auto message = decode<Direction>(bytes);
  if (message && !decode<Direction>(encode<Direction>(*message))) std::abort();
  return message;
}

/// The report is made only if a message needs it, as that takes longer than all else.
void record(const ReportRecord& message, std::optional<Store>& store) {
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
  JoinValidator validator("run");
  validator.add({.peers = 3, .settings = settings});
  std::optional<Store> store;
  Instant now{std::chrono::hours(1)};
  for (std::string_view rest(reinterpret_cast<const char*>(data), size); !rest.empty();) {
    const size_t end = std::min(rest.find("\xc1\xc1"), rest.size());
    const std::string_view bytes = rest.substr(0, end);
    read<AgentToProf>(bytes);
    read<ProfToAgent>(bytes);
    read<HeadToProf>(bytes);
    read<RelayToHead>(bytes);
    read<HeadToRelay>(bytes);
    read<ClientToHead>(bytes);
    read<HeadToClient>(bytes);
    read<Reply>(bytes);
    if (const auto upload = read<Upload>(bytes); upload && peek<ReportRecord>(*upload) != nullptr)
      record(*peek<ReportRecord>(*upload), store);
    match(
        read<ProfToHead>(bytes).value_or(KeepAlive{}),
        [&](const PeerHello& hello) {
          if (!validator.conflict(hello)) validator.start(validator.add(hello));
        },
        [&](const AnyOf<FromAgent, ProcessGone> auto& news) { head.handle(0, news, now); },
        [&](const NodeArrival& merged) { head.handle(1, merged, now); },
        [](const AnyOf<Notice, UploadPending, UploadChunk, ClockQuery, KeepAlive, NodeHeartbeat> auto&) {});
    head.tick(now += std::chrono::seconds(end % 32));
    head.take_output();
    rest.remove_prefix(std::min(end + 2, rest.size()));
  }
  if (store) print_every_page(*store);
  return 0;
}
