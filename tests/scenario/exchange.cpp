#include "exchange.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <stdexcept>
#include <thread>

#include "base/text.h"
#include "communicator/descriptor.h"

namespace scenario {
namespace {

using prof::Descriptor;
using namespace std::chrono_literals;

/// The files are in /tmp itself, because launchers give each node its own TMPDIR.
std::string file_of(const std::string& job, int rank) {
  const std::string folder = "/tmp/prof-scenario-" + std::to_string(geteuid());
  mkdir(folder.c_str(), 0700);
  return folder + "/" + std::to_string(prof::stable_hash(job)) + "." + std::to_string(rank);
}

/// The lock tells a live rank's file from one that a killed run left.
Descriptor publish(const std::string& path, const CUipcMemHandle& handle) {
  const std::string draft = path + ".draft" + std::to_string(getpid());
  Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file || flock(file.get(), LOCK_EX) != 0 || write(file.get(), &handle, sizeof handle) != sizeof handle ||
      rename(draft.c_str(), path.c_str()) != 0) {
    prof::throw_errno("cannot write " + path);
  }
  return file;
}

bool read_live(const std::string& path, CUipcMemHandle& handle) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file && flock(file.get(), LOCK_SH | LOCK_NB) != 0 && read(file.get(), &handle, sizeof handle) == sizeof handle;
}

template <class Condition>
void await(int partner, Condition condition) {
  const prof::Instant deadline = prof::Clock::now() + 120s;
  while (!condition()) {
    if (prof::Clock::now() > deadline) throw std::runtime_error("rank " + std::to_string(partner) + " did not start");
    std::this_thread::sleep_for(2ms);
  }
}

}  // namespace

std::map<int, CUdeviceptr> exchange_buffers(const std::string& job, int rank, const std::set<int>& targets,
                                            const std::set<int>& sources, CUdeviceptr own) {
  std::map<int, CUdeviceptr> buffers{{rank, own}};
  if (targets.empty() && sources.empty()) return buffers;
  const auto word_of = [](CUdeviceptr buffer, int index) {
    return buffer + sizeof(uint64_t) * static_cast<size_t>(index);
  };
  CUipcMemHandle handle{};
  CU(cuIpcGetMemHandle, &handle, own);
  const Descriptor held = publish(file_of(job, rank), handle);
  uint64_t opened = 1;
  for (const int partner : targets) {
    await(partner, [&] { return read_live(file_of(job, partner), handle); });
    CU(cuIpcOpenMemHandle, &buffers[partner], handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    CU(cuMemcpyHtoD, word_of(buffers[partner], rank), &opened, sizeof opened);
  }
  for (const int partner : sources) {
    await(partner, [&] {
      CU(cuMemcpyDtoH, &opened, word_of(own, partner), sizeof opened);
      return opened != 0;
    });
  }
  unlink(file_of(job, rank).c_str());
  return buffers;
}

bool may_begin_lap(const std::string& stop_file, uint64_t lap) {
  const Descriptor file(open((stop_file + ".laps").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!file || flock(file.get(), LOCK_EX) != 0) prof::throw_errno("cannot count the laps of " + stop_file);
  uint64_t begun = 0;  // Some rank has begun this many laps. The new file is empty.
  if (pread(file.get(), &begun, sizeof begun, 0) < 0) prof::throw_errno("cannot read the laps of " + stop_file);
  if (lap < begun) return true;
  return access(stop_file.c_str(), F_OK) != 0 && pwrite(file.get(), &++begun, sizeof begun, 0) > 0;
}

}  // namespace scenario
