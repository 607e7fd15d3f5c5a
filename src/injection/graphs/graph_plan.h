#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "injection/cuda/driver_calls.h"

namespace prof {

/// A kernel node, with copies of all that its launch needs.
class KernelNode {
 public:
  KernelNode(const CUDA_KERNEL_NODE_PARAMS& parameters, std::vector<CUlaunchAttribute> attributes);
  KernelNode(const KernelNode&) = delete;
  KernelNode& operator=(const KernelNode&) = delete;

  /// With no stream.
  const LaunchCall& call() const { return call_; }
  const char* symbol() const { return symbol_; }

 private:
  LaunchCall call_;
  const char* symbol_ = nullptr;
  std::vector<CUlaunchAttribute> attributes_;
  std::vector<std::vector<char>> arguments_;
  std::vector<void*> pointers_;
  size_t packed_bytes_ = 0;
};

/// What an executable graph does, in a form that can be run without it. The program may destroy the graph that it
/// was made from, and the driver offers no way to look into the executable one.
struct GraphPlan {
  struct Node {
    CUgraphNode handle = nullptr;
    std::vector<size_t> after;  ///< Earlier nodes.
    bool enabled = true;
    std::shared_ptr<const KernelNode> kernel;
    std::vector<NcclCall> nccl_calls;
    std::function<CUresult(CUstream)> action;  ///< Of any other node that does something.
  };

  /// With no graph, it stands for one of which nothing is known. Throws std::runtime_error.
  GraphPlan(CUgraph graph, CUcontext context);

  uint64_t serial = 0;
  CUcontext context;
  std::vector<Node> nodes;      ///< Each after those that it depends on, and otherwise in the order of their making.
  std::string opaque;           ///< Why it cannot be run node by node; empty if it can.
  bool stays_on_device = true;  ///< It has only kernels, copies and fills, so running it twice can be undone.
  bool allocates = false;
  bool hides_kernels = false;  ///< Some are not among the nodes.

  std::vector<LaunchCall> kernels() const;

 private:
  /// Returns a node that comes after all of the graph's.
  size_t add_graph(CUgraph graph, const std::vector<size_t>& after);
  size_t add_node(CUgraphNode handle, std::vector<size_t> after);
  void read_kernel(Node& node);
};

}  // namespace prof
