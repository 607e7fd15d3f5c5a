#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "injection/cuda/driver_calls.h"

namespace prof {

/// Owns copies of everything that a kernel node's launch needs.
class KernelNode {
 public:
  KernelNode(const CUDA_KERNEL_NODE_PARAMS& parameters, std::vector<CUlaunchAttribute> attributes);
  KernelNode(const KernelNode&) = delete;
  KernelNode& operator=(const KernelNode&) = delete;

  /// The caller has to fill in the stream.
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

/// Describes an executable graph so that the agent can run its nodes. It has to be a copy: the program may destroy the
/// source graph, and the driver offers no way to look into an executable one.
struct GraphPlan {
  struct Node {
    CUgraphNode handle = nullptr;
    std::vector<size_t> after;  ///< The indices of the nodes that this one depends on.
    bool enabled = true;
    std::shared_ptr<const KernelNode> kernel;
    std::vector<NcclCall> nccl_calls;
    std::function<CUresult(CUstream)> action;  ///< Runs a copy, fill, host or event node.
  };

  /// A null graph gives a plan of which nothing is known. Throws std::runtime_error.
  GraphPlan(CUgraph graph, CUcontext context);

  uint64_t serial = 0;
  CUcontext context;
  std::vector<Node> nodes;      ///< In dependency order, and otherwise in order of creation.
  std::string opaque;           ///< Why it cannot be run node by node; empty if it can.
  bool stays_on_device = true;  ///< It has only kernels, copies and fills, which a replay can undo.
  bool allocates = false;
  bool hides_kernels = false;  ///< Some of the graph's kernels are missing from `nodes`.

  std::vector<LaunchCall> kernels() const;

 private:
  /// Appends the graph's nodes, then an empty node that depends on them all. Returns the index of that last one.
  size_t add_graph(CUgraph graph, const std::vector<size_t>& after);
  size_t add_node(CUgraphNode handle, std::vector<size_t> after);
  void read_kernel(Node& node);
};

}  // namespace prof
