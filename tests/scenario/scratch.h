#pragma once

#include "gpu.h"

namespace scenario {

/// Checks copies, fills and host functions on a small device buffer. The host repeats every operation on a model
/// of the buffer, so an operation that is lost, misplaced or out of order makes the two differ.
class Scratch {
 public:
  /// Applies an operation to the model. Call it each time the GPU is asked to run that operation.
  using Update = std::function<void()>;

  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  /// Puts an operation on the stream, and returns an empty update if none has that name. docs/testing.md lists them.
  Update enqueue(const std::string& operation, CUstream stream);
  /// Throws unless the buffer equals the model. The GPU has to be idle.
  void verify() const;

 private:
  /// Names a place in the buffer, which is laid out as a table of bytes.
  struct Cell {
    size_t row = 0;
    size_t column = 0;
  };

  Update add(CUstream stream);
  Update copy_linear(CUstream stream);
  Update copy_rows(Cell from, Cell to, size_t rows, CUstream stream);
  Update fill(size_t element_bytes, size_t rows, CUstream stream);
  Update sum_on_host(CUstream stream);
  uint64_t modelled_counter() const;

  CUfunction kernel_;
  CUdeviceptr buffer_ = 0;  ///< Its first word is the counter that the kernel adds to.
  std::vector<unsigned char> model_;
  uint64_t* pinned_ = nullptr;
  uint64_t host_sum_ = 0;
  uint64_t modelled_host_sum_ = 0;
};

}  // namespace scenario
