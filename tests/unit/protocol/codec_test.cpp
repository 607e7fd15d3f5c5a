#include "protocol/codec.h"

#include <gtest/gtest.h>

#include "sample_result.h"

namespace prof {
namespace {

TEST(Codec, AResultSurvives) {
  Result result = sample_result();
  result.slot = 31;
  result.contents = 32;
  result.progress = {33, 34, 35, "failed"};
  const Envelope envelope = decode(encode({7, result})).value();
  EXPECT_EQ(envelope.process, 7);
  EXPECT_EQ(std::get<Result>(envelope.message), result);
}

TEST(Codec, SettingsSurvive) {
  const Settings settings{"k",
                          "id",
                          NameBase::kMangled,
                          "0",
                          "1",
                          {{"a"}, {"b"}},
                          {{"c"}, {"d"}},
                          true,
                          "::2",
                          false,
                          true,
                          true,
                          true,
                          {{"e"}, {"f"}},
                          {{"g"}, {"h"}},
                          5,
                          1,
                          2,
                          FilterMode::kPerGpu,
                          {"i"},
                          {"j"},
                          6,
                          {7, 8, 9, 10, 11},
                          ReplayMode::kAppRange,
                          "why",
                          false,
                          true,
                          AppMatch::kAll,
                          AppPairing::kStrict,
                          true,
                          true,
                          3,
                          4,
                          {"k"},
                          12,
                          true};
  EXPECT_EQ(std::get<AgentConfig>(decode(encode({.message = AgentConfig{1, settings}})).value().message).settings,
            settings);
}

TEST(Codec, RefusesEveryTruncation) {
  const std::string bytes = encode({7, sample_result()});
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(decode(bytes.substr(0, size))) << size;
}

TEST(Codec, RefusesDeepNestingHugeCountsAndUnknownWords) {
  const std::string version(1, static_cast<char>(kProtocolVersion));
  EXPECT_FALSE(decode(version + std::string(1000000, '\x91')));
  EXPECT_FALSE(decode(version + "\xdd\xff\xff\xff\xff"));
  EXPECT_FALSE(decode(encode({.message = Notice{static_cast<Notice::Level>(9), ""}})));
}

TEST(Codec, KnowsAnotherVersion) {
  std::string bytes = encode({.message = AgentExit{}});
  ++bytes[0];
  EXPECT_TRUE(is_other_version(bytes));
  EXPECT_FALSE(decode(bytes));
}

}  // namespace
}  // namespace prof
