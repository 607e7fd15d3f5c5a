// Runs the unit tests. CI has all that they need, so a test that is skipped or disabled there fails the run.

#include <gmock/gmock.h>

#include <cstdlib>
#include <iostream>

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  const char* ci = std::getenv("CI");
  const bool must_run_all = ci != nullptr && *ci != '\0';
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  const int left_out = tests.skipped_test_count() + tests.reportable_disabled_test_count();
  if (!must_run_all || left_out == 0) return status;
  std::cerr << "No test may be skipped or disabled in CI. Tests that did not run: " << left_out << '\n';
  return EXIT_FAILURE;
}
