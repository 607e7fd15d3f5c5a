#include <gtest/gtest.h>

#include "base/text.h"
#include "filter/process_filter.h"
#include "filter/quota.h"
#include "filter/selection.h"
#include "filter/window.h"
#include "random_text.h"

namespace prof {
namespace {

TEST(KernelId, ReadsANameThatHasColons) {
  EXPECT_TRUE(KernelId("::ns::k(int):2").passes_name("ns::k(int)"));
  EXPECT_TRUE(KernelId("::regex:^(?:a|b)$:").passes_name("b"));
  EXPECT_FALSE(KernelId("::regex:^(?!foo):").passes_name("foobar"));
  EXPECT_TRUE(KernelId("::regex:^(?!foo):").passes_name("barfoo"));
}

TEST(KernelId, ANumberIsAnIdAndOtherTextMayBeAName) {
  const Launch launch{.context = 5, .stream = 12, .stream_name = "7", .context_name = "main"};
  for (const char* id : {"1|5:12::", "ma.*:::", ":[7]::", ":1.::"})
    EXPECT_TRUE(KernelId(id).passes_place(launch)) << id;
  for (const char* id : {":7::", ":1::", "ma:::", "4:12::"}) EXPECT_FALSE(KernelId(id).passes_place(launch)) << id;
}

TEST(KernelId, TheInvocationMatchesTheWholeNumber) {
  std::vector<uint64_t> picked;
  for (uint64_t number = 1; number <= 35; ++number) {
    if (KernelId(":::.*5|3").passes_invocation(number)) picked.push_back(number);
  }
  EXPECT_EQ(picked, (std::vector<uint64_t>{3, 5, 15, 25, 35}));
}

TEST(KernelId, CountsByStreamOnlyIfThatFieldIsGiven) {
  const auto together = [](const char* id, const Launch& other) {
    return KernelId(id).series_of({}, NameBase::kFunction) == KernelId(id).series_of(other, NameBase::kFunction);
  };
  EXPECT_TRUE(together(":::1", {.stream = 9}));
  EXPECT_FALSE(together(":.*::1", {.stream = 9}));
  EXPECT_FALSE(together(":::1", {.shared_bytes = 8}));
}

TEST(Filters, RefuseMalformedText) {
  for (const char* id : {"k", "::k", "::regex:k", ":::0", "(:::"})
    EXPECT_THROW(KernelId{id}, std::invalid_argument) << id;
  for (const char* text : {"2:3", "maybe:2:3", "::[", "yes:0:"})
    EXPECT_THROW(RangeFilter{text}, std::invalid_argument) << text;
  for (const char* list : {"-1", "3-1", "1,,2", "a", "1-2-3", "99999999999"})
    EXPECT_THROW(NumberList{list}, std::invalid_argument) << list;
  for (const char* text : {"@f", "@a.cpp@f", "a@b@c@d", "m@@", "regex:("})
    EXPECT_THROW(CallStackExpression{text}, std::invalid_argument) << text;
  for (const char* list : {"a,,b", "exclude:", "regex:("})
    EXPECT_THROW(ProcessFilter{list}, std::invalid_argument) << list;
}

TEST(Pattern, ADotIsACharacterInTextAndAByteInAnythingElse) {
  EXPECT_TRUE(Pattern::from_option("regex:^caf.$").matches("caf\u00e9"));
  EXPECT_TRUE(Pattern::from_option("regex:^caf.$").matches("caf\xe9"));
}

TEST(CallStackExpression, NamesModulesFilesAndFunctions) {
  const std::vector<CallFrame> stack{{"/bin/app", "/src/main.cpp", 1, "main"},
                                     {"/lib/libs.so", "/src/lib/solver.cpp", 2, "ns::Solver<a::b>::step<float>"},
                                     {"model", "model.py", 3, "Net.forward.<locals>.<lambda>"},
                                     {"/bin/app", "/src/main.cpp", 4, "launch"}};
  for (const char* text : {"step", "step<float>", "ns::Solver<a::b>::step", "main/step", "main/*/launch]",
                           "[main/+/<lambda>", "libs.so@solver.cpp@step", "libs.so@@step", "lib/solver.cpp@step",
                           "/src/lib/solver.cpp@step", "libs.so@step", "main.cpp@[main/launch]", "regex:lib.*@@st.p"}) {
    EXPECT_TRUE(CallStackExpression(text).matches(stack)) << text;
  }
  for (const char* text : {"ste", "b", "Solver", "main/launch", "step]", "[step", "app@@step", "olver.cpp@step",
                           "libs.so@main.cpp@step", "regex:tep"}) {
    EXPECT_FALSE(CallStackExpression(text).matches(stack)) << text;
  }
}

TEST(ProcessFilter, TheFirstEntryThatFitsDecides) {
  const std::vector<ProcessFilter::Names> lineage{{"python3.12", "python"}, {"make"}};
  for (const char* list : {"", "python", "regex:^py", "exclude:make", "python,exclude-tree:make"}) {
    EXPECT_TRUE(ProcessFilter(list).passes(lineage)) << list;
  }
  for (const char* list : {"pyth", "make", "exclude:python,regex:.", "exclude-tree:make,python", "exclude:a,b"}) {
    EXPECT_FALSE(ProcessFilter(list).passes(lineage)) << list;
  }
}

TEST(Window, ComingBackToAPinnedRangeIsNoNewInstance) {
  Window window({.nvtx = {{"a]"}}, .range_filter = "::2"});
  EXPECT_EQ(window.count(std::vector<NvtxRange>{{"", "a"}}, true), 1);
  EXPECT_EQ(window.count(std::vector<NvtxRange>{{"", "a"}, {"", "b"}}, true), 0);
  EXPECT_EQ(window.count(std::vector<NvtxRange>{{"", "a"}}, false), 0);
}

// ---- Properties ----

/// The meaning of a stack pattern, by trying every way.
bool glob(std::span<const std::string> items, std::span<const NvtxRange> stack) {
  if (items.empty()) return stack.empty();
  if (items[0] == "*") return glob(items.subspan(1), stack) || (!stack.empty() && glob(items, stack.subspan(1)));
  return !stack.empty() && (items[0] == "+" || items[0] == stack[0].name) && glob(items.subspan(1), stack.subspan(1));
}

TEST(FilterProperty, BothKindsOfStackMatchAsANaiveSearchDoes) {
  RandomText random;
  int matches = 0;
  for (int round = 0; round < 5000; ++round) {
    std::vector<std::string> items(1 + random.below(4));
    for (std::string& item : items) item = random.pick({"a", "b", "+", "*"});
    std::vector<NvtxRange> stack(random.below(6));
    std::vector<CallFrame> frames;
    frames.reserve(stack.size());
    for (NvtxRange& range : stack) frames.push_back({.function = range.name = random.pick({"a", "b", "c"})});
    const std::string text = random.pick({"[", ""}) + join(items, "/") + random.pick({"]", "/"});
    if (!text.starts_with('[')) items.insert(items.begin(), "*");
    if (!text.ends_with(']')) items.emplace_back("*");
    const bool expected = glob(items, stack);
    ASSERT_EQ(NvtxExpression(text).matches({stack, {}}), expected) << text;
    ASSERT_EQ(CallStackExpression(text).matches(frames), expected) << text;
    matches += expected ? 1 : 0;
  }
  EXPECT_GT(matches, 1000);
  EXPECT_LT(matches, 4000);
}

TEST(FilterProperty, AnEscapedNameMatchesItselfAndNoOther) {
  RandomText random;
  for (int round = 0; round < 5000; ++round) {
    const std::vector<NvtxRange> own{{random.name(), random.name()}};
    const std::vector<NvtxRange> other{{own[0].domain, random.name()}};
    const std::string text = escape_name(own[0].domain) + "@" + escape_name(own[0].name);
    ASSERT_TRUE(NvtxExpression(text).matches({{}, own})) << text;
    ASSERT_TRUE(NvtxExpression(text + "/").matches({own, {}})) << text;
    ASSERT_EQ(NvtxExpression(text + "/").matches({other, {}}), other == own) << text;
  }
}

TEST(FilterProperty, AListHoldsTheNumbersOfItsSpans) {
  RandomText random;
  for (int round = 0; round < 500; ++round) {
    std::vector<std::string> spans(1 + random.below(4));
    std::vector<bool> expected(40);
    for (std::string& span : spans) {
      const size_t first = random.below(30);
      const size_t last = first + random.below(4);
      span = std::to_string(first) + (last > first ? "-" + std::to_string(last) : "");
      for (size_t number = first; number <= last; ++number) expected[number] = true;
    }
    const NumberList list(join(spans, random.pick({",", " , "})));
    for (size_t number = 0; number < expected.size(); ++number)
      ASSERT_EQ(list.contains(static_cast<int>(number)), expected[number]);
  }
}

TEST(FilterProperty, EachScopeTakesItsCountAfterItsSkip) {
  RandomText random;
  Quota quota({.launch_skip = 3, .launch_count = 2, .filter_mode = FilterMode::kPerLaunchConfig});
  std::map<uint32_t, int> seen;
  for (int round = 0; round < 500; ++round) {
    const Launch launch{.grid = {static_cast<uint32_t>(random.below(50))}};
    const Quota::Scope scope = quota.scope_of(launch, round);
    const int number = ++seen[launch.grid.x];
    ASSERT_EQ(!quota.skips(scope) && quota.take(scope), number == 4 || number == 5);
  }
}

}  // namespace
}  // namespace prof
