#include "model/step_model.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <string>

namespace prof {
namespace {

std::string repeated(int count, const std::string& launches) {
  std::string all;
  while (count-- > 0) all += launches;
  return all;
}

/// Each character is a launch.
std::vector<std::optional<Place>> feed(StepModel& model, const std::string& launches) {
  std::vector<std::optional<Place>> places;
  for (const char token : launches) places.push_back(model.add(static_cast<unsigned char>(token)));
  return places;
}

WorkKey work_at(const std::vector<std::optional<Place>>& places, size_t launch) {
  return places.at(launch).value().ahead(0);
}

TEST(StepModel, FindsTheStepAfterItHasRunTwice) {
  StepModel model;
  const auto places = feed(model, "xyz" + repeated(3, "abcd"));
  EXPECT_FALSE(places[9]);
  EXPECT_EQ(places[10].value().step->size(), 4);
  EXPECT_EQ(places[11].value().index, 0);
  EXPECT_EQ(places[11].value().ahead(2), 'c');
}

TEST(StepModel, FindsNoneInLaunchesThatNeverRepeat) {
  StepModel model;
  EXPECT_THAT(feed(model, "abcacbabcbac"), testing::Each(testing::Eq(std::nullopt)));
}

TEST(StepModel, EqualLaunchesAfterOthersAreOtherWork) {
  StepModel model;
  const auto places = feed(model, repeated(4, "agbg"));
  EXPECT_NE(work_at(places, 9), work_at(places, 11));
  EXPECT_EQ(work_at(places, 9), work_at(places, 13));
  EXPECT_TRUE(model.is_ambiguous('g'));
  EXPECT_FALSE(model.is_ambiguous('a'));
}

TEST(StepModel, TheOuterLoopIsTheStepAndItsLayersAreTheSameWork) {
  StepModel model;
  const std::string step = "E" + repeated(6, "abcdefghij") + "LO";
  const auto places = feed(model, repeated(4, step));
  const size_t last = 3 * step.size();
  EXPECT_EQ(places[last].value().step->size(), step.size());
  EXPECT_EQ(work_at(places, last + 11), work_at(places, last + 51));
  EXPECT_NE(work_at(places, last + 1), work_at(places, last + 11));
}

TEST(StepModel, GoesOnAfterAnExtraLaunchAndAfterAMissingOne) {
  StepModel model;
  const std::string step = "abcdefghijklmnopqrst";
  feed(model, repeated(3, step));
  const auto extra = feed(model, "abcXXdefghijklmnopqrst");
  EXPECT_FALSE(extra[3]);
  EXPECT_EQ(extra[5].value().index, 3);
  EXPECT_EQ(feed(model, "abdefghijklmnopqrst").back().value().index, 19);
}

TEST(StepModel, ThePinnedLaunchsPlaceKeepsTheKey) {
  StepModel model;
  feed(model, "xagbg");
  model.pin('g');
  const auto places = feed(model, repeated(3, "agbg"));
  EXPECT_EQ(work_at(places, 11), 'g');
  EXPECT_NE(work_at(places, 9), 'g');
}

TEST(StepModel, ALoopOverAFewLayersIsNotSteady) {
  StepModel model;
  const std::string layer = "abcdefghijklmnopqrstuvwxyz";
  EXPECT_FALSE(feed(model, repeated(3, layer)).back().value().steady);
  EXPECT_EQ(model.longest_step(), 0);
  EXPECT_TRUE(feed(model, repeated(2, layer)).back().value().steady);
  EXPECT_EQ(model.longest_step(), layer.size());
}

TEST(StepModel, APlaceAlwaysHoldsTheLaunchsOwnToken) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test has to repeat.
  StepModel model;
  std::map<WorkKey, uint64_t> token_of;
  for (int launch = 0; launch < 200000; ++launch) {
    const uint64_t token = 1 + (launch % 1000 < 500 ? random() % 3 : static_cast<uint64_t>(launch % 7 % 3));
    const auto place = model.add(token);
    if (!place) continue;
    ASSERT_EQ(token_of.try_emplace(place->ahead(0), token).first->second, token);
  }
  EXPECT_GT(token_of.size(), 3);
}

}  // namespace
}  // namespace prof
