#include "orchestrator/results/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/text.h"
#include "report/store/live_copy.h"
#include "report/store/metric_groups.h"

namespace prof {
namespace {

/// A commit costs far more than a result, and takes a core from the gates where there are few. This is also how much
/// later a result may reach the disk.
constexpr Duration kBetweenCommits = std::chrono::milliseconds(20);

/// A report holds this notice until its run has ended.
constexpr const char* kUnfinished =
    "This report was last written before its run had ended, so it may lack results and count too few launches. If it "
    "could not be written any further, the run's output names the file that has the rest.";

std::string describe(const std::string& path, const ReportError& cause) {
  return (path.empty() ? "to a temporary file" : path) + ": " + cause.what();
}

}  // namespace

Recorder::Recorder(const RunInfo& run) : run_(run), store_(Store::temporary()) {
  store_->sort_in_memory();
  store_->add(run);
  store_->add(run.run, {Notice::Level::kWarning, kUnfinished});
  thread_ = std::thread([this] { work(); });
}

Recorder::~Recorder() { stop(); }

void Recorder::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Recorder::enqueue(Item item) {
  constexpr size_t kEventsInARecord = 16;
  const auto* part = std::get_if<TracePart>(&item);
  const std::lock_guard lock(mutex_);
  added_ += 1 + (part != nullptr ? part->events.size() / kEventsInARecord : 0);
  queue_.push_back(std::move(item));
  if (queue_.size() == 1) changed_.notify_all();
}

void Recorder::add(ReportRecord record) {
  std::visit([&](auto& part) { enqueue(std::move(part)); }, record);
}

std::shared_future<bool> Recorder::secure() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  return promises_.emplace_back().get_future();
}

std::optional<Notice> Recorder::take_notice() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notice_, std::nullopt);
}

void Recorder::work() {
  const auto is_urgent = [this] { return stopping_ || !promises_.empty(); };
  for (Instant next_commit;; next_commit = Clock::now() + kBetweenCommits) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, next_commit, is_urgent);
    changed_.wait(lock, [&] { return is_urgent() || !queue_.empty(); });
    if (queue_.empty() && promises_.empty()) return;
    const std::vector<Item> items = std::exchange(queue_, {});
    auto promises = std::exchange(promises_, {});
    const uint64_t added = added_;
    lock.unlock();
    if (!items.empty()) save(items);
    move_to_destination();
    written_ = added;
    for (auto& promise : promises)
      promise.set_value((failure_.empty() || !path_.empty()) && !unreadable_ && refused_ == 0);
  }
}

void Recorder::write(Store& store, std::span<const Item> items) {
  store.transaction([&] {
    // Newest first: the store then skips the revisions that they replace.
    std::for_each(items.rbegin(), items.rend(), [&](const Item& item) {
      if (const auto* result = std::get_if<Result>(&item)) store.add(*result);
    });
    for (const Item& item : items) {
      if (const auto* notice = std::get_if<Notice>(&item)) store.add(run_.run, *notice);
      if (const auto* code = std::get_if<Disassembly>(&item)) store.add(*code);
      if (const auto* file = std::get_if<SourceFile>(&item)) store.add(run_.run, *file);
      if (const auto* arrival_record = std::get_if<ArrivalRecord>(&item)) store.add(*arrival_record);
      if (const auto* part = std::get_if<TracePart>(&item)) store.add(*part);
      if (const auto* choice = std::get_if<NcclChoice>(&item)) store.add(*choice);
      if (const auto* coverage = std::get_if<Coverage>(&item)) store.add(*coverage);
      if (const auto* path = std::get_if<ReportPath>(&item); path != nullptr && failure_.empty()) destination_ = *path;
    }
  });
}

void Recorder::save(std::span<const Item> items) {
  try {
    write(store_.value(), items);
  } catch (const ReportError& error) {
    if (!in_memory_ && are_storable(items)) {
      fall_back(error);
      save(items);
    } else if (items.size() > 1) {
      for (const Item& item : items) save({&item, 1});
    } else if (refused_++ == 0) {
      first_refusal_ = error.what();
    }
  }
}

bool Recorder::are_storable(std::span<const Item> items) {
  try {
    Store trial = Store::in_memory();
    trial.add(run_);
    write(trial, items);
    return true;
  } catch (const ReportError&) {
    return false;
  }
}

void Recorder::move_to_destination() {
  if (!destination_) return;
  try {
    if (store_.value().empty()) return;
    move_to(*destination_);
  } catch (const ReportError& error) {
    failure_ = describe(destination_.value().name(), error);
    move_to_spare_file();
    announce_failure();
  }
  destination_.reset();
}

void Recorder::fall_back(const ReportError& cause) {
  const bool is_report = !path_.empty() && failure_.empty();
  if (is_report) {
    abandoned_ = path_;
    failure_ = describe(path_, cause);
  }
  if (!is_report && path_.empty() && !failure_.empty()) return move_to_memory();  // That has been announced.
  const std::string spare = is_report ? "" : path_;
  if (!is_report || !move_to_spare_file()) move_to_memory();
  if (!unreadable_) Store::remove(spare);
  // With no report, memory serves as well as a temporary file.
  if (unreadable_ && failure_.empty()) failure_ = describe("", cause);
  if (!failure_.empty()) announce_failure();
}

void Recorder::announce_failure() {
  const std::string whither = path_.empty() ? "stay in memory until the run ends" : "go to " + path_;
  const std::lock_guard lock(mutex_);
  notice_ = {Notice::Level::kWarning,
             "Cannot write the report " + failure_ + ". All results, earlier ones too, now " + whither + "."};
}

bool Recorder::move_to_spare_file() try {
  store_.value().sort_in_memory();
  move_to(ReportPath::spare());
  return true;
} catch (const ReportError& error) {
  spare_failure_ = error.what();
  return false;
}

void Recorder::move_to_memory() {
  Store rescue = Store::in_memory();
  try {
    store_.value().sort_in_memory();
    rescue.add(store_.value());
  } catch (const ReportError&) {
    unreadable_ = true;
  }
  store_.emplace(std::move(rescue));
  in_memory_ = true;
  path_.clear();
}

void Recorder::move_to(const ReportPath& path) {
  const std::string claimed = path.claim();
  try {
    Store file = Store::create(claimed);
    file.add(*store_);
    if (!failure_.empty()) file.sort_in_memory();
    store_.emplace(std::move(file));
    in_memory_ = false;
    path_ = claimed;
  } catch (const ReportError&) {
    Store::remove(claimed);
    throw;
  }
}

void Recorder::move_back() {
  std::string draft;
  try {
    draft = ReportPath(
                "%q{REPORT}.draft%p", false, [&](const std::string&) { return abandoned_; }, "", getpid())
                .claim();
    store_.value().save_as(draft);
    unlink(journal_of(abandoned_).c_str());
    if (rename(draft.c_str(), abandoned_.c_str()) != 0) throw ReportError(std::strerror(errno));
  } catch (const ReportError&) {
    return Store::remove(draft);
  }
  Store::remove(std::exchange(path_, abandoned_));
  failure_.clear();
}

Recorder::Outcome Recorder::finish(const Formulas& formulas) {
  stop();
  for (bool joined = false; !joined;) {
    try {
      join_metric_groups(store_.value(), formulas);
      store_.value().remove_notice(run_.run, kUnfinished);
      if (!path_.empty()) store_.value().finish_writing();
      joined = true;
    } catch (const ReportError& error) {
      if (in_memory_) throw;
      fall_back(error);
    }
  }
  if (!abandoned_.empty() && !unreadable_) move_back();
  if (unreadable_) failure_ += "; the results that it already held could not be read back";
  if (!failure_.empty() && path_.empty()) {
    if (move_to_spare_file()) {
      store_.value().finish_writing();
    } else {
      failure_ += "; nor can the temporary folder be written: " + spare_failure_;
    }
  }
  const std::string refusal = refused_ > 0 ? counted(refused_, "record", "records") + ": " + first_refusal_ : "";
  return {std::move(store_.value()), path_, failure_, refusal, !unreadable_ && refused_ == 0};
}

}  // namespace prof
