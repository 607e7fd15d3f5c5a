#include "filter/nvtx_expression.h"

#include <algorithm>
#include <stdexcept>

namespace prof {
namespace {

/// A character of an expression, and whether it may act as syntax.
struct Symbol {
  enum class Form { kPlain, kEscaped, kClassBracket };

  char value;
  Form form;

  bool is(char syntax) const { return form == Form::kPlain && value == syntax; }
};
using Symbols = std::span<const Symbol>;

std::vector<Symbol> read_symbols(std::string_view text) {
  constexpr std::string_view kEscapable = "@,[]/*+\\";
  std::vector<Symbol> symbols;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool escape =
        text[i] == '\\' && i + 1 < text.size() && kEscapable.find(text[i + 1]) != std::string_view::npos;
    if (escape) ++i;
    symbols.push_back({text[i], escape ? Symbol::Form::kEscaped : Symbol::Form::kPlain});
  }
  return symbols;
}

std::vector<Symbols> split(Symbols symbols, char separator) {
  std::vector<Symbols> parts;
  size_t start = 0;
  for (size_t i = 0; i <= symbols.size(); ++i) {
    if (i < symbols.size() && !symbols[i].is(separator)) continue;
    parts.push_back(symbols.subspan(start, i - start));
    start = i + 1;
  }
  return parts;
}

/// In a regex, "/[" at the start and "/]" at the end are a character class's brackets, not pins.
std::vector<Symbol> resolve_class_brackets(Symbols ranges) {
  std::vector<Symbol> symbols(ranges.begin(), ranges.end());
  if (symbols.size() >= 2 && symbols[0].is('/') && symbols[1].is('[')) {
    symbols.erase(symbols.begin());
    symbols.front().form = Symbol::Form::kClassBracket;
  }
  if (symbols.size() >= 2 && symbols[symbols.size() - 2].is('/') && symbols.back().is(']')) {
    symbols.pop_back();
    symbols.back() = {']', Symbol::Form::kClassBracket};
  }
  return symbols;
}

Pattern make_name(Symbols symbols, bool regex) {
  if (symbols.empty()) throw std::invalid_argument("a name is empty");
  std::string text;
  for (const Symbol& symbol : symbols) {
    if (regex && symbol.form == Symbol::Form::kEscaped) text += '\\';
    text += symbol.value;
  }
  return regex ? Pattern::regex(text, Pattern::Extent::kWhole) : Pattern::literal(text);
}

}  // namespace

NvtxExpression::NvtxExpression(std::string_view text) try {
  const bool regex = text.starts_with(kRegexPrefix);
  const auto symbols = read_symbols(text.substr(regex ? kRegexPrefix.size() : 0));
  const auto halves = split(symbols, '@');
  if (halves.size() > 2) throw std::invalid_argument("it names two domains; give one option for each, or write \\@");
  if (halves.size() == 2) domain_ = make_name(halves.front(), regex);

  const auto resolved = regex ? resolve_class_brackets(halves.back()) : std::vector<Symbol>();
  Symbols ranges = regex ? Symbols(resolved) : halves.back();
  const bool at_bottom = !ranges.empty() && ranges.front().is('[');
  if (at_bottom) ranges = ranges.subspan(1);
  const bool at_top = !ranges.empty() && ranges.back().is(']');
  if (at_top) ranges = ranges.first(ranges.size() - 1);

  auto frames = split(ranges, '/');
  is_stack_ = at_bottom || at_top || frames.size() > 1;
  if (!is_stack_) {
    for (const Symbols name : split(ranges, ',')) items_.push_back({make_name(name, regex)});
    return;
  }
  if (frames.size() > 1 && frames.back().empty()) frames.pop_back();
  if (!at_bottom) items_.push_back({.repeats = true});
  for (const Symbols frame : frames) {
    const bool wildcard = frame.size() == 1 && (frame[0].is('*') || frame[0].is('+'));
    items_.push_back(wildcard ? Item{.repeats = frame[0].is('*')} : Item{make_name(frame, regex)});
  }
  if (!at_top) items_.push_back({.repeats = true});
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument("NVTX expression '" + std::string(text) + "': " + error.what());
}

bool NvtxExpression::in_domain(const NvtxRange& range) const {
  return domain_ ? !range.domain.empty() && domain_->matches(range.domain) : range.domain.empty();
}

bool NvtxExpression::matches(const NvtxView& ranges) const {
  if (!is_stack_) return matches_set(ranges.open);
  // A regex may name several domains, and each has a stack of its own.
  const std::string* tried = nullptr;
  for (const NvtxRange& range : ranges.stack) {
    if ((tried != nullptr && *tried == range.domain) || !in_domain(range)) continue;
    if (matches_stack(ranges.stack, range.domain)) return true;
    tried = &range.domain;
  }
  return std::all_of(items_.begin(), items_.end(), [](const Item& item) { return item.repeats; });
}

bool NvtxExpression::matches_set(std::span<const NvtxRange> open) const {
  return std::any_of(open.begin(), open.end(), [&](const NvtxRange& first) {
    if (!in_domain(first) || !items_.front().accepts(first)) return false;
    return std::all_of(items_.begin() + 1, items_.end(), [&](const Item& item) {
      return std::any_of(open.begin(), open.end(),
                         [&](const NvtxRange& range) { return range.domain == first.domain && item.accepts(range); });
    });
  });
}

// Glob matching that backs up to the latest repeating wildcard only, so it is never exponential.
bool NvtxExpression::matches_stack(std::span<const NvtxRange> stack, const std::string& domain) const {
  const auto next_in_domain = [&](size_t frame) {
    while (frame < stack.size() && stack[frame].domain != domain) ++frame;
    return frame;
  };
  size_t item = 0;
  size_t retry_item = 0;  // 0: no repeating wildcard has been passed.
  size_t retry_frame = 0;
  for (size_t frame = next_in_domain(0); frame < stack.size();) {
    if (item < items_.size() && items_[item].repeats) {
      retry_item = ++item;
      retry_frame = frame;
    } else if (item < items_.size() && items_[item].accepts(stack[frame])) {
      ++item;
      frame = next_in_domain(frame + 1);
    } else if (retry_item > 0) {
      item = retry_item;
      frame = retry_frame = next_in_domain(retry_frame + 1);
    } else {
      return false;
    }
  }
  while (item < items_.size() && items_[item].repeats) ++item;
  return item == items_.size();
}

NvtxFilter::NvtxFilter(const std::vector<std::string>& includes, const std::vector<std::string>& excludes)
    : includes_(includes.begin(), includes.end()), excludes_(excludes.begin(), excludes.end()) {}

bool NvtxFilter::passes(const NvtxView& ranges) const {
  const auto matches = [&](const NvtxExpression& expression) { return expression.matches(ranges); };
  return (includes_.empty() || std::any_of(includes_.begin(), includes_.end(), matches)) &&
         std::none_of(excludes_.begin(), excludes_.end(), matches);
}

}  // namespace prof
