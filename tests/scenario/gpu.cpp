#include "gpu.h"

#include <atomic>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "exchange.h"
#include "launcher/launcher.h"

namespace scenario {
namespace {

constexpr size_t kWord = sizeof(uint64_t);

/// Returns the rank that is `places` after `rank` in the channel, wrapping round at the end.
int neighbour(const Channel& channel, int rank, size_t places) {
  const auto own = static_cast<size_t>(std::ranges::find(channel.ranks, rank) - channel.ranks.begin());
  return channel.ranks[(own + places) % channel.ranks.size()];
}

std::vector<int> targets_of(const Channel& channel, int rank) {
  return channel.is_ring ? std::vector{neighbour(channel, rank, 1)} : channel.ranks;
}

std::vector<int> sources_of(const Channel& channel, int rank) {
  return channel.is_ring ? std::vector{neighbour(channel, rank, channel.ranks.size() - 1)} : channel.ranks;
}

void launch(CUfunction function, unsigned grid, unsigned block, CUstream stream, void* arguments) {
  CU(cuLaunchKernel, function, grid, 1, 1, block, 1, 1, 0, stream, &arguments, nullptr);
}

}  // namespace

CUfunction load(const std::string& ptx, const std::string& name) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CU(cuModuleLoadData, &module, ptx.c_str());
  CU(cuModuleGetFunction, &function, module, name.c_str());
  return function;
}

CUdeviceptr allocate_zeroed(size_t size_bytes) {
  CUdeviceptr buffer = 0;
  CU(cuMemAlloc, &buffer, size_bytes);
  CU(cuMemsetD8, buffer, 0, size_bytes);
  CU(cuCtxSynchronize);
  return buffer;
}

void check_word(CUdeviceptr address, uint64_t expected, const std::string& what) {
  uint64_t found = 0;
  CU(cuMemcpyDtoH, &found, address, sizeof found);
  if (found != expected)
    throw std::runtime_error(what + " is " + std::to_string(found) + ", not " + std::to_string(expected));
}

CUcontext start_cuda(int rank, CUdevice& device) {
  int devices = 0;
  CUcontext context = nullptr;
  CU(cuInit, 0);
  CU(cuDeviceGetCount, &devices);
  device = rank % devices;
  CU(cuDevicePrimaryCtxRetain, &context, device);
  CU(cuCtxSetCurrent, context);
  return context;
}

Gpu::Gpu(const Inventory& inventory, int rank, int world_size, const std::string& job) : rank_(rank), job_(job) {
  context_ = start_cuda(rank, device_);
  size_t size = sizeof(uint64_t) * static_cast<size_t>(world_size);
  const auto next_word = [&] { return std::exchange(size, size + 3 * kWord); };  // Two tallies follow each word.
  failures_offset_ = next_word();
  for (const std::string& name : inventory.local_kernels) local_[name] = {load(add_ptx(name), name), next_word()};
  for (const std::string& name : inventory.spin_kernels) spins_[name] = {load(spin_ptx(name), name), next_word()};
  for (const std::string& name : inventory.handshakes) handshakes_[name] = {load(meet_ptx(name), name), next_word()};
  if (!handshakes_.empty()) CU(cuStreamCreate, &branch_, CU_STREAM_NON_BLOCKING);
  for (const Channel& channel : inventory.channels)
    channels_[channel] = {load(meet_ptx(channel.kernel), channel.kernel), next_word()};
  CU(cuMemHostAlloc, reinterpret_cast<void**>(&proxy_), sizeof *proxy_, CU_MEMHOSTALLOC_DEVICEMAP);
  *proxy_ = 0;
  buffer_bytes_ = size;
  buffers_ = connect(false);
}

void Gpu::connect_nccl() { nccl_buffers_ = connect(true); }

std::map<int, CUdeviceptr> Gpu::connect(bool nccl) const {
  std::set<int> targets;
  std::set<int> sources;
  for (const auto& [channel, counter] : channels_) {
    if (channel.is_nccl != nccl || !std::ranges::binary_search(channel.ranks, rank_)) continue;
    for (const int rank : targets_of(channel, rank_)) targets.insert(rank);
    for (const int rank : sources_of(channel, rank_)) sources.insert(rank);
  }
  targets.erase(rank_);
  sources.erase(rank_);
  return exchange_buffers(job_ + (nccl ? "/nccl" : ""), rank_, targets, sources, allocate_zeroed(buffer_bytes_));
}

void Gpu::make_current() const { CU(cuCtxSetCurrent, context_); }

void Gpu::copy(size_t size_bytes, CUstream stream) {
  const std::lock_guard lock(mutex_);
  CUdeviceptr& buffer = copy_buffers_[size_bytes];
  if (buffer == 0) buffer = allocate_zeroed(2 * size_bytes);
  CU(cuMemcpyAsync, buffer, buffer + size_bytes, size_bytes, stream);
}

void Gpu::add(const std::string& kernel, unsigned grid, unsigned block, CUstream stream) {
  std::unique_lock lock(mutex_);
  Counter& counter = local_.at(kernel);
  counter.expected += uint64_t{grid} * block;
  lock.unlock();
  AddArguments arguments{buffers_.at(rank_) + counter.offset};
  launch(counter.function, grid, block, stream, &arguments);
}

void Gpu::spin(const std::string& kernel, uint64_t length_ns, CUstream stream) {
  std::unique_lock lock(mutex_);
  Counter& counter = spins_.at(kernel);
  ++counter.expected;
  lock.unlock();
  SpinArguments values{buffers_.at(rank_) + counter.offset, length_ns};
  std::array<void*, 2> arguments{&values.counter, &values.length_ns};
  CU(cuLaunchKernel, counter.function, 1, 1, 1, 1, 1, 1, 0, stream, arguments.data(), nullptr);
}

MeetArguments Gpu::meeting(CUdeviceptr inbox, CUdeviceptr tally, uint64_t step) const {
  static const int limit_s = prof::parse_int(prof::process_variable("SCENARIO_SPIN_LIMIT").value_or("")).value_or(240);
  return {.inbox = inbox,
          .step = step,
          .failures = buffers_.at(rank_) + failures_offset_,
          .limit_ns = static_cast<uint64_t>(limit_s) * 1000000000,
          .tally = tally};
}

void Gpu::meet(const Channel& channel, CUstream stream, Proxy proxy) {
  std::unique_lock lock(mutex_);
  Counter& counter = channels_.at(channel);
  const auto& buffers = buffers_of(channel);
  const CUdeviceptr inbox = buffers.at(rank_) + counter.offset;
  MeetArguments arguments = meeting(inbox, inbox + kWord, sources_of(channel, rank_).size());
  counter.expected += arguments.step;
  if (proxy != Proxy::kNone) {
    arguments.proxy = reinterpret_cast<uintptr_t>(proxy_);
    arguments.ticket = ++tickets_;
  }
  lock.unlock();
  for (const int rank : targets_of(channel, rank_))
    arguments.targets.at(arguments.count++) = buffers.at(rank) + counter.offset;
  if (proxy == Proxy::kFirst) ++std::atomic_ref(*proxy_);
  launch(counter.function, 1, 1, stream, &arguments);
  if (proxy == Proxy::kAfter) ++std::atomic_ref(*proxy_);
}

void Gpu::meet_across_devices(const std::string& kernel, const std::function<void(const Launches&)>& make_launches) {
  struct Side {
    CUcontext context = nullptr;
    CUfunction function = nullptr;
    CUdeviceptr inbox = 0;
  };
  static std::array<Side, 2> sides;
  static uint64_t rounds = 0;
  if (rounds++ == 0) {
    sides[0].context = context_;
    CU(cuDevicePrimaryCtxRetain, &sides[1].context, device_ + 1);
    for (size_t i = 0; i < sides.size(); ++i) {
      CU(cuCtxSetCurrent, sides[i].context);
      CU(cuCtxEnablePeerAccess, sides[1 - i].context, 0);
      sides[i].function = load(meet_ptx(kernel), kernel);
      sides[i].inbox = allocate_zeroed(2 * kWord);
    }
  }
  const auto launch_on = [&](const Side& side) {
    MeetArguments arguments = meeting(side.inbox, side.inbox + kWord, 2);
    arguments.count = 2;
    arguments.targets = {sides[0].inbox, sides[1].inbox};
    CU(cuCtxSetCurrent, side.context);
    launch(side.function, 1, 1, nullptr, &arguments);
  };
  make_launches({[&] { launch_on(sides[0]); }, [&] { launch_on(sides[1]); }});
  CU(cuCtxSynchronize);
  make_current();
  CU(cuCtxSynchronize);
  for (const Side& side : sides) check_word(side.inbox, 2 * rounds, "the count of " + kernel);
}

void Gpu::handshake(const std::string& kernel, CUstream stream) {
  Counter& counter = handshakes_.at(kernel);
  counter.expected += 2;
  const auto follow = [&](CUstream later, CUstream earlier) {
    CUevent junction = nullptr;
    CU(cuEventCreate, &junction, CU_EVENT_DISABLE_TIMING);
    CU(cuEventRecord, junction, earlier);
    CU(cuStreamWaitEvent, later, junction, 0);
    CU(cuEventDestroy, junction);
  };
  follow(branch_, stream);
  const CUdeviceptr inbox = buffers_.at(rank_) + counter.offset;
  for (const size_t side : {size_t{1}, size_t{2}}) {
    MeetArguments arguments = meeting(inbox, inbox + side * kWord, 2);
    arguments.targets.at(arguments.count++) = inbox;
    launch(counter.function, 1, 1, side == 1 ? stream : branch_, &arguments);
  }
  follow(stream, branch_);
}

Gpu::Effects Gpu::expectations() {
  const std::lock_guard lock(mutex_);
  Effects all;
  const auto add = [&](auto& counters) {
    for (auto& [key, counter] : counters) all[&counter.expected] = counter.expected;
  };
  add(local_);
  add(spins_);
  add(channels_);
  add(handshakes_);
  return all;
}

Gpu::Effects Gpu::rehearse(const std::function<void()>& launches) {
  Effects effects = expectations();
  launches();
  const std::lock_guard lock(mutex_);
  for (auto& [expected, amount] : effects) {
    const uint64_t before = amount;
    amount = std::exchange(*expected, before) - before;
  }
  return effects;
}

void Gpu::expect(const Effects& effects) {
  const std::lock_guard lock(mutex_);
  for (const auto& [expected, amount] : effects) *expected += amount;
}

void Gpu::verify() {
  CU(cuCtxSynchronize);
  const CUdeviceptr own = buffers_.at(rank_);
  check_word(own + failures_offset_, 0, "the number of kernels that gave up waiting");
  for (const auto& [name, counter] : local_) check_word(own + counter.offset, counter.expected, "the sum of " + name);
  for (const auto& [name, counter] : spins_) check_word(own + counter.offset, counter.expected, "the count of " + name);
  for (const auto& [name, counter] : handshakes_)
    check_word(own + counter.offset, counter.expected, "the count of " + name);
  for (const auto& [channel, counter] : channels_)
    check_word(buffers_of(channel).at(rank_) + counter.offset, counter.expected, "the count of " + channel.kernel);
}

}  // namespace scenario
