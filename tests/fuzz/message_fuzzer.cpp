// Feeds a series of messages to the decoder, and those that it accepts to the head and the store.

#include <cstdlib>
#include <string_view>

#include "lockstep/admission.h"
#include "lockstep/head.h"
#include "model/codec.h"
#include "report/pages.h"

namespace {

using namespace prof;

void record(const Result& result) {
  Store store = Store::in_memory();
  store.add(result);
  std::ostream nowhere(nullptr);
  print_page(store, {.page = Page::kRaw}, nowhere);
  print_json(store, {}, nowhere);
}

}  // namespace

/// The input is messages separated by the bytes C1 C1, which MessagePack never uses as a marker.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Settings settings{.lockstep = true};
  Head head(settings);
  head.add_peer(0, {}, 2);
  Admission admission("run");
  admission.add({.peers = 3, .settings = settings});
  Instant now{std::chrono::hours(1)};
  for (std::string_view rest(reinterpret_cast<const char*>(data), size); !rest.empty();) {
    const size_t end = std::min(rest.find("\xc1\xc1"), rest.size());
    if (const auto envelope = decode(rest.substr(0, end))) {
      if (!decode(encode(*envelope))) std::abort();
      if (const auto* result = std::get_if<Result>(&envelope->message)) record(*result);
      const auto* hello = std::get_if<PeerHello>(&envelope->message);
      if (hello != nullptr && !admission.conflict(*hello)) admission.start(admission.add(*hello));
      head.handle(0, *envelope, now);
    }
    head.tick(now += std::chrono::seconds(end % 32));
    head.take_output();
    rest.remove_prefix(std::min(end + 2, rest.size()));
  }
  return 0;
}
