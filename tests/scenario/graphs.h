#pragma once

#include "gpu.h"

namespace scenario {

/// The graphs of a script, by name.
class Graphs {
 public:
  /// Captures what `body` launches on the stream that it is given. A name that exists is updated in place.
  /// If `conditional`, all of it goes into a conditional node whose condition holds.
  void capture(Gpu& gpu, const std::string& name, bool conditional, const std::function<void(CUstream)>& body);
  /// False if there is no such graph.
  bool launch(Gpu& gpu, const std::string& name, CUstream stream);

 private:
  struct Graph {
    CUgraphExec executable = nullptr;
    Gpu::Effects effects;
  };

  CUstream stream_ = nullptr;
  std::map<std::string, Graph> graphs_;
};

}  // namespace scenario
