#include "report/html/html_page.h"

#include <gmock/gmock.h>

#include <sstream>

#include "sample_result.h"

namespace prof {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string html_of(Store& store, HtmlOptions options) {
  options.command_for = [](const WantedLaunch& launch) {
    return RerunCommand{launch.function + " after " + std::to_string(launch.skip)};
  };
  std::ostringstream out;
  write_html(store, options, out);
  const std::string page = out.str();
  const size_t first = page.find("<script type=");
  return page.substr(first, page.find("<script>") - first);
}

/// Each rank has 40 steps of ten kernels, one every 10 us.
Store even_trace(int ranks) {
  Store store = Store::in_memory();
  store.add(RunInfo{.run = "run"});
  for (int rank = 0; rank < ranks; ++rank) {
    TracePart part{.run = "run", .process = {rank, rank}, .tracks = {{.number = 7, .device = 0}}};
    part.tracks[0].device_uuid = std::to_string(rank);
    for (int64_t i = 0; i < 400; ++i)
      part.events.push_back({TraceEvent::Kind::kKernel, 7, "k" + std::to_string(i % 10), "", 10000 * i, 5000});
    store.add(part);
  }
  return store;
}

TEST(HtmlPage, ASmallTraceIsWhole) {
  Store store = even_trace(2);
  EXPECT_THAT(html_of(store, {.baseline = &store}), HasSubstr(R"("cuts":[])"));
}

TEST(HtmlPage, ALongTraceKeepsOneSpanOfAllRanks) {
  Store store = even_trace(4);
  const std::string page = html_of(store, {.most_events = 400});
  EXPECT_THAT(page, testing::ContainsRegex("all events from [0-9.]+ [mu]s to [0-9.]+ ms on each of its ranks"));
  const auto part = [&](const std::string& id) {
    const size_t first = page.find('>', page.find("id=\"" + id));
    return page.substr(first, page.find('\n', first) - first);
  };
  EXPECT_EQ(part("gpu3"), part("gpu0"));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(part("gpu0"), ',')) / 3, 100, 2);
}

TEST(HtmlPage, RanksAreThinnedOutToKeepThreeSteps) {
  Store store = even_trace(12);
  const std::string page = html_of(store, {.most_events = 120});
  EXPECT_THAT(page, HasSubstr("The timeline has 4 of 12 ranks: one in 3"));
  EXPECT_THAT(page, HasSubstr(R"({"label":"9","notable":false}])"));
}

TEST(HtmlPage, TheCostliestWorkKeepsItsDetails) {
  Store store = Store::in_memory();
  Result result = sample_result();
  store.add(RunInfo{.run = result.run});
  result.launch.nccl_calls.clear();
  for (const double duration_ns : {1000, 9000, 2000}) {
    result.gate = ++result.sequence;
    result.metrics = {{std::string(kDurationMetric), "ns", duration_ns}};
    store.add(result);
  }
  const std::string page = html_of(store, {.most_detail_bytes = 1});
  EXPECT_THAT(page,
              testing::AllOf(HasSubstr("m1-details"), Not(HasSubstr("m0-details")), Not(HasSubstr("m2-details"))));
  EXPECT_THAT(page, HasSubstr("and only times for the other 2"));
}

}  // namespace
}  // namespace prof
