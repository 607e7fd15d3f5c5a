#pragma once

#include <atomic>
#include <csignal>
#include <future>
#include <map>
#include <set>

#include "communicator/descriptor.h"
#include "orchestrator/cli/options.h"
#include "protocol/message.h"

namespace prof {

/// Turns the modules that this `prof`'s agents send into the code of the source page.
///
/// It works after the program has ended, so that nvdisasm is neither taken for a part of the program nor slows it,
/// and on a thread of its own, as the head expects heartbeats meanwhile.
class Disassembler {
 public:
  Disassembler(CodeOptions options, const sigset_t& signal_mask) : options_(std::move(options)), mask_(signal_mask) {}
  Disassembler(const Disassembler&) = delete;
  Disassembler& operator=(const Disassembler&) = delete;
  ~Disassembler() { hurry(); }

  void add(const CubinPart& part);
  void add(const Result& result);

  /// Starts the work on the first call, and waits up to 10 ms. Returns the records once they are ready.
  std::optional<std::vector<ReportRecord>> finish();
  /// Leaves out the SASS that is not ready.
  void hurry() { hurried_ = true; }

 private:
  struct Cubin {
    Descriptor file;
    uint64_t size_bytes = 0;
    std::set<std::string> functions;
  };

  bool started() const { return work_.valid(); }
  std::vector<ReportRecord> work();
  std::vector<Disassembly> read_module(uint32_t module, const Cubin& cubin);
  std::vector<Instruction> read_function(std::string_view bytes, const std::string& name, uint64_t size_bytes,
                                         const std::optional<std::string>& listing);
  /// `symbols` are joined by commas.
  std::optional<std::string> run_nvdisasm(const Cubin& cubin, const std::string& symbols);
  void complain(const std::exception& error);
  void embed(const std::set<std::string>& paths, std::vector<ReportRecord>& records);

  CodeOptions options_;
  sigset_t mask_;
  std::map<uint32_t, Cubin> cubins_;
  std::optional<std::string> nvdisasm_;
  std::set<std::string> complaints_;
  std::atomic<bool> hurried_ = false;
  std::future<std::vector<ReportRecord>> work_;
};

}  // namespace prof
