#pragma once

#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <variant>
#include <vector>

#include "model/clock.h"
#include "model/limits.h"
#include "report/report_path.h"
#include "report/store.h"

namespace prof {

/// Writes results as they come, on a thread of its own, so that a slow disk never delays a gate.
///
/// They go to a temporary store until there is both a result, or a trace, and a path: a run with neither makes no file,
/// and does not replace an old one. If the file cannot be written they are held in memory, and saved elsewhere at the
/// end.
class Recorder {
 public:
  explicit Recorder(const RunInfo& run);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Where the results so far, and all later ones, belong.
  void write_to(ReportPath path) { enqueue(std::move(path)); }
  void add(Result result) { enqueue(std::move(result)); }
  void add(Notice notice) { enqueue(std::move(notice)); }
  /// One that `is_for_report`, or a Notice.
  void add(Message message);
  bool is_behind() const { return unwritten_ > limits::kUnwrittenRecords; }
  /// Says, in time, whether what has been added so far is safe on disk.
  std::shared_future<bool> secure();

  struct Outcome {
    Store store;
    std::string path;     ///< Empty if no file holds the results.
    std::string failure;  ///< Why they are not where they belong.
    std::string refusal;  ///< How many records no store would take, and why.
    bool whole = true;
  };
  Outcome finish(const Formulas& formulas);

 private:
  using Item =
      std::variant<Result, Notice, Disassembly, SourceFile, Passage, TracePart, NcclChoice, Coverage, ReportPath>;

  void enqueue(Item item);
  void work();
  void write(Store& store, std::span<const Item> items);
  /// After a write has failed, as the fault may lie in one of the items or in the disk.
  void write_alone(const Item& item);
  /// Whether a store that needs no disk takes it.
  bool is_storable(const Item& item);
  void move_to_destination();
  void move_to_memory(const ReportError& cause);
  void move_to(const ReportPath& path);
  void stop();

  RunInfo run_;
  std::optional<Store> store_;
  std::optional<ReportPath> destination_;
  std::string path_;
  std::string failure_;
  bool in_memory_ = false;
  bool unreadable_ = false;
  uint64_t refused_ = 0;
  std::string first_refusal_;

  std::atomic<size_t> unwritten_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Item> queue_;
  std::vector<std::promise<bool>> promises_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace prof
