#include "filter/syntax/nvtx_expression.h"

#include <gtest/gtest.h>

#include <fstream>

namespace prof {
namespace {

std::vector<std::string> split(const std::string& text, const std::string& separator) {
  std::vector<std::string> parts;
  for (size_t start = 0; text != "-" && start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + separator.size();
  }
  return parts;
}

std::vector<NvtxRange> ranges_in(const std::string& cell, const std::string& separator) {
  std::vector<NvtxRange> ranges;
  for (std::string entry : split(cell, " ;; ")) {
    std::string domain;
    if (entry.starts_with('{')) {
      domain = entry.substr(1, entry.find('}') - 1);
      entry.erase(0, domain.size() + 3);
    }
    for (const std::string& name : split(entry, separator)) ranges.push_back({domain, name});
  }
  return ranges;
}

std::string verdict(const std::vector<std::string>& cells) try {
  const NvtxFilter filter({split(cells[1], " ;; "), split(cells[2], " ;; ")});
  return filter.passes(NvtxView{ranges_in(cells[3], " > "), ranges_in(cells[4], " | ")}) ? "yes" : "no";
} catch (const std::invalid_argument&) {
  return "error";
}

bool on_stack(const char* expression, const std::vector<NvtxRange>& stack) {
  return NvtxExpression(expression).matches({stack, {}});
}

TEST(NvtxExpression, MatchesTheTableOfCases) {
  std::ifstream table(PROF_TEST_DATA "/nvtx_cases.tsv");
  int cases = 0;
  for (std::string line; std::getline(table, line);) {
    if (line.starts_with('#') || line.starts_with("id")) continue;
    const auto cells = split(line, "\t");
    EXPECT_EQ(verdict(cells), cells.at(5)) << line;
    ++cases;
  }
  EXPECT_EQ(cases, 82);
}

TEST(NvtxExpression, RefusesEmptyNames) {
  for (const char* expression : {"", "/", "a//b", "a,", "@a", "d@", "[]", "regex:"}) {
    EXPECT_THROW(NvtxExpression{expression}, std::invalid_argument) << expression;
  }
}

TEST(NvtxExpression, IgnoresOtherDomainsBetweenFrames) {
  EXPECT_TRUE(on_stack("[a/b]", {{"NCCL", "x"}, {"", "a"}, {"NCCL", "y"}, {"", "b"}, {"NCCL", "z"}}));
}

TEST(NvtxExpression, KeepsTheStacksOfMatchingDomainsApart) {
  EXPECT_FALSE(on_stack("regex:d.@a/b", {{"d1", "a"}, {"d2", "b"}}));
  EXPECT_TRUE(on_stack("regex:d.@a/b", {{"d1", "a"}, {"d2", "a"}, {"d2", "b"}}));
}

TEST(NvtxExpression, NamelessRangesMatchOnlyWildcards) {
  EXPECT_FALSE(on_stack("regex:.*/", {{"", ""}}));
  EXPECT_TRUE(on_stack("a/+/b", {{"", "a"}, {"", ""}, {"", "b"}}));
}

TEST(NvtxExpression, ManyWildcardsOnADeepStackEnd) {
  EXPECT_FALSE(on_stack("a/*/a/*/a/*/a/*/a/*/a/*/a/*/a/*/b", std::vector<NvtxRange>(1000, {"", "a"})));
}

}  // namespace
}  // namespace prof
