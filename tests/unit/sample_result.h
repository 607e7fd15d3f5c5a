#pragma once

#include "model/result.h"

namespace prof {

/// Every field differs from its default and from the others. The metrics are in the order of their names.
inline Result sample_result() {
  return {"run",
          {3, 4242, "/bin/app", "host"},
          5,
          6,
          {1, "uuid", "GPU", "9.0"},
          {{"_Z1kv", "k()", "k\xff"},
           {7, 8, 9},
           {10, 11, 12},
           13,
           14,
           15,
           "stream",
           {{"NCCL", "range"}},
           16,
           {{"ncclSend", ~0ULL, 17, 18, 47}},
           "context",
           27,
           {{"io", "load"}},
           {{"/bin/app", "a.cpp", 28, "main"}, {"libx.so", "", 0, "x"}},
           {{"model", "m.py", 29, "forward"}}},
          19,
          Status::kTimingOnly,
          "kernel",
          RangeMode::kUser,
          20,
          21,
          true,
          "note",
          {{22, 23, 24.5}, {25, 26, {}}},
          {{"a", "ns", 0.25, "", 30}, {"b", "", std::string("12")}, {"c", "%", {}, "reason"}},
          Workload::kNode,
          "why",
          {{{36, "_Z1kv"}, {{16, 37, 38, {{"selected", 39, 0}, {"wait", 40, 41}}}, {32, 42, 43, {}}}}},
          {{"a", {{0, 44, 45.5}, {44, 46, 0}}}}};
}

}  // namespace prof
