// Two releases with the same kProtocolVersion talk to each other, so their bytes must mean the same.

#include <gtest/gtest.h>

#include <map>

#include "base/text.h"
#include "protocol/codec.h"
#include "protocol/fields.h"

namespace prof {
namespace {

/// Never change a line of this table. Raise kProtocolVersion, and add one at the end.
constexpr std::pair<int, uint64_t> kHashOfVersion[]{
    {7, 0xff02e33cd6d7905d},  {8, 0x668450a72296c29b},  {9, 0x99dc63c5b3fc5803},
    {10, 0x7bf0827b97455f63}, {11, 0x60594d15a764e3be},
};

/// Makes values in which every field is set, and every alternative of every variant turns up.
class Samples {
 public:
  template <class T>
  std::vector<T> of() {
    std::vector<T> samples;
    for (choice_ = 0, choices_ = 1; choice_ < choices_; ++choice_) fill(samples.emplace_back(), choice_, 1);
    return samples;
  }

 private:
  /// Each variant on the way down takes one digit of `choice`. `stride` is the weight of the next digit.
  template <class T>
  void fill(T& value, size_t choice, size_t stride) {
    if constexpr (std::is_same_v<T, bool>) {
      value = ++serial_ % 2 == 0;
    } else if constexpr (std::is_arithmetic_v<T>) {
      value = static_cast<T>(std::numeric_limits<T>::max() / 2 - static_cast<T>(++serial_ % 100));
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(count_values<T>() - 1);
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = std::to_string(++serial_);
    } else if constexpr (kIsA<T, std::optional>) {
      fill(value.emplace(), choice, stride);
    } else if constexpr (kIsA<T, std::variant>) {
      choose(value, choice, stride, std::make_index_sequence<std::variant_size_v<T>>());
    } else if constexpr (std::ranges::range<T>) {
      if constexpr (kIsA<T, std::vector>) value.resize(1);
      for (auto& item : value) fill(item, choice, stride);
    } else {
      with_fields(value, [&](auto&... field) { (fill(field, choice, stride), ...); });
    }
  }

  template <class Variant, size_t... Index>
  void choose(Variant& value, size_t choice, size_t stride, std::index_sequence<Index...> /*alternatives*/) {
    constexpr size_t kCount = sizeof...(Index);
    choices_ = std::max(choices_, stride * kCount);
    ((choice % kCount == Index ? fill(value.template emplace<Index>(), choice / kCount, stride * kCount) : void()),
     ...);
  }

  size_t choice_ = 0;
  size_t choices_ = 1;
  uint64_t serial_ = 0;
};

/// Returns the bytes of every message that may travel in that direction, and checks that each survives the trip.
template <class Direction>
std::string all_bytes() {
  std::string all;
  for (const Direction& message : Samples().of<Direction>()) {
    const std::string bytes = encode<Direction>(message);
    EXPECT_EQ(encode<Direction>(decode<Direction>(bytes).value()), bytes) << "alternative " << message.index();
    all += bytes;
  }
  return all;
}

TEST(WireLayout, ChangesOnlyWithTheProtocolVersion) {
  const uint64_t hash =
      stable_hash(all_bytes<AgentToProf>() + all_bytes<ProfToAgent>() + all_bytes<ProfToHead>() +
                  all_bytes<HeadToProf>() + all_bytes<Upload>() + all_bytes<RelayToHead>() + all_bytes<HeadToRelay>() +
                  all_bytes<ClientToHead>() + all_bytes<HeadToClient>() + all_bytes<Reply>());
  const auto& [version, expected] = *std::rbegin(kHashOfVersion);
  EXPECT_EQ(version, kProtocolVersion) << "Add this version to the table, with the hash 0x" << std::hex << hash;
  EXPECT_EQ(hash, expected) << "A message has changed. Raise kProtocolVersion. The hash is 0x" << std::hex << hash;
}

TEST(WireLayout, FindsEveryFieldAndEveryValue) {
  static_assert(count_fields<KeepAlive>() == 0 && count_fields<Heartbeat>() == 3 && count_fields<FilterStats>() == 4);
  static_assert(count_values<Group::Kind>() == 5 && count_values<Intent>() == 3);
  const YieldRequest request{3, 4};
  std::vector<uint64_t> fields;
  with_fields(request, [&](const auto&... field) { (fields.push_back(field), ...); });
  EXPECT_EQ(fields, (std::vector<uint64_t>{3, 4}));
}

}  // namespace
}  // namespace prof
