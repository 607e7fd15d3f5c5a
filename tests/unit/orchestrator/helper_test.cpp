#include "orchestrator/process/helper.h"

#include <gtest/gtest.h>

#include "base/processes.h"

namespace prof {
namespace {

Helper shell_helper(const std::string& script) {
  return {.command = {"sh", "-c", script}, .timeout = from_seconds(30)};
}

TEST(Helper, GivesAllItsOutputAndItsEnding) {
  const HelperResult long_output = run_helper(shell_helper("head -c 300000 /dev/zero"));
  EXPECT_EQ(long_output.output, std::string(300000, '\0'));
  EXPECT_EQ(long_output.ending, HelperEnding::kSucceeded);
  const HelperResult failed = run_helper(shell_helper("echo so far; exit 2"));
  EXPECT_EQ(failed.output, "so far\n");
  EXPECT_EQ(failed.ending, HelperEnding::kFailed);
  EXPECT_THROW(run_helper({.command = {"/no/such/helper"}}), std::runtime_error);
}

TEST(Helper, IsKilledAtItsTimeoutEvenIfItHasClosedItsOutput) {
  Helper helper = shell_helper("echo $$; exec sleep 60 >&-");
  helper.timeout = from_seconds(1);
  const HelperResult result = run_helper(helper);
  EXPECT_EQ(result.ending, HelperEnding::kCutOff);
  EXPECT_FALSE(is_running(std::stoi(result.output)));
}

TEST(Helper, CanBeCancelled) {
  Helper helper = shell_helper("exec sleep 20");
  helper.is_cancelled = [] { return true; };
  EXPECT_EQ(run_helper(helper).ending, HelperEnding::kCutOff);
}

}  // namespace
}  // namespace prof
