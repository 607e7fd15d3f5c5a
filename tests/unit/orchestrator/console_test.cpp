#include "orchestrator/console/console.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <future>

#include "model/limits.h"

namespace prof {
namespace {

/// Gives a Console a pipe as its --log-file.
class ConsoleOnAPipe : public testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe2(ends.data(), O_CLOEXEC), 0);
    reader = Descriptor(ends[0]);
    const Descriptor writer(ends[1]);
    console.emplace().direct_to("/proc/self/fd/" + std::to_string(writer.get()));
  }

  /// Reads until the Console is destroyed.
  std::string read_all() const {
    std::string text;
    std::array<char, 65536> chunk{};
    for (ssize_t count = 0; (count = read(reader.get(), chunk.data(), chunk.size())) > 0;)
      text.append(chunk.data(), static_cast<size_t>(count));
    return text;
  }

  Descriptor reader;
  std::optional<Console> console;
};

TEST_F(ConsoleOnAPipe, PrintsEachMessageAsOneLineWithItsPrefix) {
  console->info("100% {done}");
  console->warn("two\nlines");
  testing::internal::CaptureStderr();
  console->say({Notice::Level::kDegraded, "lost"});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "==ERROR== lost\n");
  console.reset();
  EXPECT_THAT(read_all(),
              testing::MatchesRegex("==PROF== 100% \\{done\\}\n==WARNING== two[^\n]+lines\n==ERROR== lost\n"));
}

TEST_F(ConsoleOnAPipe, DropsAndCountsTheLinesThatExceedItsQueueWhileNobodyReads) {
  constexpr size_t kLineBytes = 1024;
  constexpr size_t kLines = 2 * limits::kUnprintedBytes / kLineBytes;
  const auto pipe_bytes = static_cast<size_t>(fcntl(reader.get(), F_GETPIPE_SZ));
  console->stop_waiting();
  for (size_t i = 0; i < kLines; ++i) console->info(std::string(kLineBytes - std::strlen("==PROF== \n"), 'x'));

  auto reading = std::async(std::launch::async, [&] { return read_all(); });
  console->catch_up();
  console.reset();
  const std::string text = reading.get();
  const size_t printed_bytes = text.find("==WARNING== ");
  ASSERT_NE(printed_bytes, std::string::npos);
  EXPECT_GE(printed_bytes, limits::kUnprintedBytes);
  EXPECT_LE(printed_bytes, limits::kUnprintedBytes + pipe_bytes + 2 * kLineBytes);
  EXPECT_EQ(text.substr(printed_bytes), "==WARNING== " + std::to_string(kLines - printed_bytes / kLineBytes) +
                                            " lines were left out, as the output was not being read.\n");
}

}  // namespace
}  // namespace prof
