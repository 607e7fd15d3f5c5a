#pragma once

#include "gpu.h"
#include "scratch.h"

namespace scenario {

/// Captures and launches the graphs of a script, by name.
class Graphs {
 public:
  /// Captures what `body` launches on the stream that it is given. A name that exists is updated in place.
  /// If `conditional`, all of it goes into a conditional node whose condition holds.
  void capture(Gpu& gpu, const std::string& name, bool conditional, const std::function<void(CUstream)>& body);
  /// During a capture, puts what `body` launches into a child graph, and adds that as the next node.
  void capture_child(const std::function<void()>& body);
  /// During a capture, keeps the update for each launch of the graph.
  void repeat_at_launch(Scratch::Update update) { captured_updates_.push_back(std::move(update)); }
  /// Returns false if there is no such graph.
  bool launch(Gpu& gpu, const std::string& name, CUstream stream);

 private:
  struct Graph {
    CUgraphExec executable = nullptr;
    Gpu::Effects effects;
    std::vector<Scratch::Update> updates;
  };

  CUstream stream_ = nullptr;
  std::vector<Scratch::Update> captured_updates_;
  std::map<std::string, Graph> graphs_;
};

}  // namespace scenario
