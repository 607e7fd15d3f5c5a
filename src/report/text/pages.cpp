#include "report/text/pages.h"

namespace prof {

void print_page(Store& store, const PageStyle& style, std::ostream& out) {
  const bool is_trace = store.count() == 0 && store.has_trace();
  switch (style.page) {
    case Page::kSession:
      return print_session(store, style, out);
    case Page::kRanks:
      return print_ranks(store, style, out);
    case Page::kSource:
      return is_trace ? print_trace_summary(store, style, out) : print_source(store, style, out);
    case Page::kDetails:
    case Page::kRaw:
      if (is_trace) return print_trace_summary(store, style, out);
      if (style.summary != Summary::kNone) return print_summary(store, style, out);
      return style.csv ? print_csv(store, style, out) : print_text(store, style, out);
  }
}

}  // namespace prof
