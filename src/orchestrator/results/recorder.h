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

#include "base/clock.h"
#include "protocol/job.h"
#include "report/store/report_path.h"
#include "report/store/store.h"

namespace prof {

/// Writes results as they come, on a thread of its own, so that a slow disk never delays a gate.
///
/// They go to a temporary store until there is both a result, or a trace, and a path: a run with neither makes no file,
/// and does not replace an old one. If the file cannot be written, all of them move at once to a file in $TMPDIR or,
/// failing that, to memory.
class Recorder {
 public:
  explicit Recorder(const RunInfo& run);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  /// Where the results so far, and all later ones, belong.
  void write_to(ReportPath path) { enqueue(std::move(path)); }
  void add(ReportRecord record);
  /// Both count records, of which a part of a trace is several.
  uint64_t added() const { return added_; }
  uint64_t written() const { return written_; }
  /// What the user should hear now of where the results are going.
  std::optional<Notice> take_notice();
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
      std::variant<Result, Notice, Disassembly, SourceFile, ArrivalRecord, TracePart, NcclChoice, Coverage, ReportPath>;

  void enqueue(Item item);
  void work();
  void write(Store& store, std::span<const Item> items);
  /// A failure may lie in the disk or in one of the items. The others are written either way.
  void save(std::span<const Item> items);
  /// Whether a store that needs no disk takes them.
  bool are_storable(std::span<const Item> items);
  void move_to_destination();
  /// The present store has failed.
  void fall_back(const ReportError& cause);
  bool move_to_spare_file();
  void move_to_memory();
  void move_to(const ReportPath& path);
  void announce_failure();
  /// At the end, in case a reader has let go of the report, or its disk has room again.
  void move_back();
  void stop();

  RunInfo run_;
  std::optional<Store> store_;
  std::optional<ReportPath> destination_;
  std::string path_;
  std::string abandoned_;  ///< The report that could not be written any further.
  std::string failure_;
  std::string spare_failure_;
  bool in_memory_ = false;
  bool unreadable_ = false;
  uint64_t refused_ = 0;
  std::string first_refusal_;

  uint64_t added_ = 0;
  std::atomic<uint64_t> written_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Item> queue_;
  std::vector<std::promise<bool>> promises_;
  std::optional<Notice> notice_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace prof
