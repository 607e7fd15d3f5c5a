#include "lifecycle/upload.h"

#include <gmock/gmock.h>

#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Freight, MessagesOfAnySizeArriveWholeAndInOrder) {
  std::vector<std::string> sent;
  UploadQueue queue;
  // The second's length straddles two slices.
  for (const size_t size :
       {limits::kUploadChunkBytes - 6, size_t{10}, 3 * limits::kUploadChunkBytes, size_t{0}, size_t{1}})
    queue.add(sent.emplace_back(size, static_cast<char>('a' + sent.size())));
  UploadReceiver yard;
  yard.add(5, queue.offer().value());
  EXPECT_FALSE(queue.offer());
  std::vector<std::string> got;
  while (!yard.fetch({}).empty()) {
    const UploadChunk chunk = queue.take();
    EXPECT_LE(chunk.bytes.size(), limits::kUploadChunkBytes);
    yard.add(5, chunk);
    while (auto message = yard.take(5)) got.push_back(std::move(*message));
  }
  EXPECT_EQ(got, sent);
  queue.add("more");
  EXPECT_TRUE(queue.offer());
}

TEST(Freight, LittleIsUnderWayHoweverManyOffer) {
  UploadReceiver yard;
  for (int peer = 1; peer <= 1000; ++peer) yard.add(peer, UploadPending{1 << 30});
  EXPECT_THAT(yard.fetch({}), ElementsAre(1, 2));
  EXPECT_THAT(yard.fetch({}), IsEmpty());
  yard.add(1, UploadChunk{"", 1});
  EXPECT_THAT(yard.fetch({}), IsEmpty());  // Until that has been unloaded.
  yard.take(1);
  EXPECT_THAT(yard.fetch({}), ElementsAre(3));
  EXPECT_THAT(yard.fetch(Instant{1s}), ElementsAre(4, 5));  // 2 and 3 are frozen.
}

TEST(Freight, ALengthBeyondTheLimitIsNotWaitedFor) {
  UploadReceiver yard;
  yard.add(1, UploadChunk{"\xff\xff\xff\xffrest"});
  EXPECT_FALSE(yard.take(1));
  yard.add(1, UploadChunk{std::string("\x02\0\0\0ok", 6)});
  EXPECT_EQ(yard.take(1), "ok");
}

}  // namespace
}  // namespace prof
