#include "report/store/report_path.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>

namespace prof {
namespace {

TEST(ReportPath, ARankTakesItsOwnNameIfAnotherClaimsTheReportWhileItStarts) {
  const ReportPath common(testing::TempDir() + "sibling-%p", false, process_variable, "host", getpid());
  const ReportPath first = common.for_writer(LoneWriter({.rank = 0, .size = 2}));
  const ReportPath second = common.for_writer(LoneWriter({.rank = 1, .size = 2}));
  EXPECT_EQ(first.claim(), common.name());
  EXPECT_EQ(second.problem(), "");
  EXPECT_NE(common.problem(), "");
  const std::string own = second.claim();
  EXPECT_EQ(own, common.with_suffix(".rank1").name());
  std::filesystem::remove(own);
  std::filesystem::remove(common.name());
}

}  // namespace
}  // namespace prof
