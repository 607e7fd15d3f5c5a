#include "scratch.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace scenario {
namespace {

constexpr size_t kPitchBytes = 512;
constexpr size_t kRows = 8;
constexpr size_t kCopyBytes = 24;
constexpr unsigned kAddThreads = 32;

}  // namespace

Scratch::Scratch() : kernel_(load(add_ptx("scratch_add"), "scratch_add")), model_(kRows * kPitchBytes) {
  // The rows differ from each other. No word looks like an address, which the agent would take for a pointer.
  for (size_t i = sizeof(uint64_t); i < model_.size(); ++i) model_[i] = static_cast<unsigned char>(1 + i % 251);
  CU(cuMemAlloc, &buffer_, model_.size());
  CU(cuMemcpyHtoD, buffer_, model_.data(), model_.size());
  CU(cuMemHostAlloc, reinterpret_cast<void**>(&pinned_), sizeof *pinned_, 0);
  CU(cuCtxSynchronize);
}

Scratch::Update Scratch::enqueue(const std::string& operation, CUstream stream) {
  if (operation == "add") return add(stream);
  if (operation == "copy") return copy_linear(stream);
  if (operation == "copy-offset") return copy_rows({0, 4}, {0, 64}, 1, stream);
  if (operation == "copy-2d") return copy_rows({0, 0}, {2, 16}, 2, stream);
  if (operation == "fill-8") return fill(1, 1, stream);
  if (operation == "fill-16") return fill(2, 2, stream);
  if (operation == "fill-32") return fill(4, 3, stream);
  if (operation == "host") return sum_on_host(stream);
  return {};
}

Scratch::Update Scratch::add(CUstream stream) {
  void* argument = &buffer_;
  CU(cuLaunchKernel, kernel_, 1, 1, 1, kAddThreads, 1, 1, 0, stream, &argument, nullptr);
  return [this] {
    const uint64_t counter = modelled_counter() + kAddThreads;
    std::memcpy(model_.data(), &counter, sizeof counter);
  };
}

Scratch::Update Scratch::copy_linear(CUstream stream) {
  CU(cuMemcpyAsync, buffer_ + kPitchBytes, buffer_, kCopyBytes, stream);
  return [this] { std::memcpy(&model_[kPitchBytes], model_.data(), kCopyBytes); };
}

Scratch::Update Scratch::copy_rows(Cell from, Cell to, size_t rows, CUstream stream) {
  const CUDA_MEMCPY3D shape{.srcXInBytes = from.column,
                            .srcY = from.row,
                            .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                            .srcDevice = buffer_,
                            .srcPitch = kPitchBytes,
                            .srcHeight = kRows,
                            .dstXInBytes = to.column,
                            .dstY = to.row,
                            .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                            .dstDevice = buffer_,
                            .dstPitch = kPitchBytes,
                            .dstHeight = kRows,
                            .WidthInBytes = kCopyBytes,
                            .Height = rows,
                            .Depth = 1};
  CU(cuMemcpy3DAsync, &shape, stream);
  return [this, from, to, rows] {
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(&model_[(to.row + row) * kPitchBytes + to.column],
                  &model_[(from.row + row) * kPitchBytes + from.column], kCopyBytes);
    }
  };
}

Scratch::Update Scratch::fill(size_t element_bytes, size_t rows, CUstream stream) {
  static constexpr size_t kWidth = 5;
  static constexpr uint32_t kValue = 0xa1b2c3d4;
  const size_t offset = 4 * kPitchBytes + 32 * element_bytes;  // Each size of element has columns of its own.
  const CUdeviceptr start = buffer_ + offset;
  if (element_bytes == 1) CU(cuMemsetD2D8Async, start, kPitchBytes, kValue & 0xff, kWidth, rows, stream);
  if (element_bytes == 2) CU(cuMemsetD2D16Async, start, kPitchBytes, kValue & 0xffff, kWidth, rows, stream);
  if (element_bytes == 4) CU(cuMemsetD2D32Async, start, kPitchBytes, kValue, kWidth, rows, stream);
  return [this, offset, element_bytes, rows] {
    for (size_t i = 0; i < rows * kWidth; ++i)
      std::memcpy(&model_[offset + i / kWidth * kPitchBytes + i % kWidth * element_bytes], &kValue, element_bytes);
  };
}

Scratch::Update Scratch::sum_on_host(CUstream stream) {
  const CUhostFn add_to_sum = [](void* data) {
    auto& self = *static_cast<Scratch*>(data);
    self.host_sum_ += *self.pinned_;
  };
  CU(cuMemcpyDtoHAsync, pinned_, buffer_, sizeof *pinned_, stream);
  CU(cuLaunchHostFunc, stream, add_to_sum, this);
  return [this] { modelled_host_sum_ += modelled_counter(); };
}

uint64_t Scratch::modelled_counter() const {
  uint64_t counter = 0;
  std::memcpy(&counter, model_.data(), sizeof counter);
  return counter;
}

void Scratch::verify() const {
  std::vector<unsigned char> found(model_.size());
  CU(cuMemcpyDtoH, found.data(), buffer_, found.size());
  if (const auto at = static_cast<size_t>(std::ranges::mismatch(found, model_).in1 - found.begin());
      at < found.size()) {
    throw std::runtime_error("byte " + std::to_string(at) + " of the scratch buffer is " + std::to_string(found[at]) +
                             ", not " + std::to_string(model_[at]));
  }
  if (host_sum_ != modelled_host_sum_) {
    throw std::runtime_error("the sum on the host is " + std::to_string(host_sum_) + ", not " +
                             std::to_string(modelled_host_sum_));
  }
}

}  // namespace scenario
