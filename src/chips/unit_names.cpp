#include "chips/unit_names.h"

#include <algorithm>
#include <array>

namespace prof {
namespace {

/// CUPTI puts nothing between the factors of a product, as in "ctagpc_cycle". These are the words that end a factor.
constexpr std::array<std::string_view, 12> kFactorEnds{"byte",        "cga",      "cta",     "cycle",
                                                       "instruction", "register", "request", "second",
                                                       "sector",      "thread",   "warp",    "wavefront"};

size_t first_factor_size(std::string_view product) {
  size_t size = product.size();
  for (const std::string_view word : kFactorEnds) {
    if (const size_t at = product.find(word); at != std::string_view::npos) size = std::min(size, at + word.size());
  }
  return product.substr(size).starts_with('_') ? product.size() : size;
}

std::string short_factor(std::string_view word) {
  word.remove_prefix(word.rfind('_') + 1);
  if (word == "nanosecond") return "ns";
  if (word == "second") return "s";
  if (word == "percent") return "%";
  if (word == "instruction") return "inst";
  return word == "unitless" ? "" : std::string(word);
}

std::string short_product(std::string_view product) {
  const size_t size = first_factor_size(product);
  const std::string first = short_factor(product.substr(0, size));
  return size == product.size() ? first : first + "*" + short_product(product.substr(size));
}

}  // namespace

std::string short_unit(std::string_view unit) {
  const size_t slash = unit.find('/');
  if (slash == std::string_view::npos) return short_product(unit);
  const std::string divisor = short_unit(unit.substr(slash + 1));
  const bool is_product = divisor.find('*') != std::string::npos;
  const std::string rate = short_product(unit.substr(0, slash)) + "/" + (is_product ? "(" + divisor + ")" : divisor);
  return rate == "cycle/s" ? "hz" : rate;
}

}  // namespace prof
