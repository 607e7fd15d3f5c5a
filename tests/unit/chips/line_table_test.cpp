#include "chips/line_table.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

#include "code/cubin.h"

namespace prof {
namespace {

TEST(LineTable, CuptiGivesEveryOffsetItsLineWithNoGpu) {
  std::ostringstream bytes;
  bytes << std::ifstream(PROF_TEST_CUBIN).rdbuf();
  if (bytes.str().empty()) GTEST_SKIP() << "the build had no nvcc";
  const uint64_t size_bytes = find_function(bytes.str(), "work").value().size_bytes;
  const std::vector<Instruction> code = read_line_table(bytes.str(), "work", size_bytes);
  EXPECT_EQ(code.size(), size_bytes / 16);
  EXPECT_THAT(code, testing::Each(testing::Field(&Instruction::file, testing::EndsWith("tests/sim/work.cu"))));
  EXPECT_THAT(code, testing::Contains(testing::Field(&Instruction::line, 5)));
}

}  // namespace
}  // namespace prof
