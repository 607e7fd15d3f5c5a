// Gives the first line of the input to every filter's parser, and tries what they accept on the other lines as names.
// std::invalid_argument is the only failure allowed.

#include <cstdlib>

#include "base/text.h"
#include "filter/process_filter.h"
#include "filter/selection.h"
#include "filter/syntax/kernel_name.h"
#include "filter/window.h"

namespace {

void attempt(const auto& action) try { action(); } catch (const std::invalid_argument& error) {
  if (*error.what() == 0) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace prof;
  const std::vector<std::string> lines = split_list({reinterpret_cast<const char*>(data), size}, '\n');
  const std::string& text = lines.front();
  Launch launch{.kernel = name_kernel(lines.back()), .stream_name = lines.back()};
  for (const std::string& name : std::span(lines).subspan(1)) {
    launch.nvtx_stack.push_back({name.size() % 3 == 0 ? lines.back() : "", name});
    launch.native_stack.push_back({name, lines.back(), 1, name_function(name)});
  }
  const NvtxView ranges{launch.nvtx_stack, launch.nvtx_stack};
  attempt([&] { NvtxExpression(text).matches(ranges); });
  attempt([&] { CallStackExpression(text).matches(launch.native_stack); });
  attempt([&] { Selection({.kernel_name = text}).passes(launch.kernel); });
  attempt([&] { KernelId(text).passes_place(launch); });
  attempt([&] { Window({.range_filter = text}).admits(ranges); });
  attempt([&] { NumberList(text).contains(3); });
  attempt([&] { ProcessFilter(text).passes({&lines, 1}); });
  // Any name can be selected, once it is escaped.
  const NvtxRange range{"", text};
  if (!text.empty() && !NvtxExpression("[" + escape_name(text) + "]").matches({{&range, 1}, {}})) std::abort();
  return 0;
}
