#include "report/text/pages.h"

namespace prof {

void print_page(Store& store, const PageStyle& style, std::ostream& out) {
  if (style.page == Page::kSession) return print_session(store, style, out);
  if (style.page == Page::kRanks) return print_ranks(store, style, out);
  if (store.count() == 0 && store.has_trace()) return print_trace_summary(store, style, out);
  if (style.page == Page::kSource) return print_source(store, style, out);
  if (style.summary != Summary::kNone) return print_summary(store, style, out);
  style.csv ? print_csv(store, style, out) : print_text(store, style, out);
}

}  // namespace prof
