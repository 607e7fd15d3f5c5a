#include "orchestrator/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "model/text.h"
#include "report/shares.h"

namespace prof {
namespace {

/// A commit costs far more than a result, and takes a core from the gates where there are few. This is also how much
/// later a result may reach the disk.
constexpr Duration kBetweenCommits = std::chrono::milliseconds(20);

std::string describe(const std::string& path, const ReportError& cause) {
  return (path.empty() ? "to a temporary file" : path) + ": " + cause.what();
}

}  // namespace

Recorder::Recorder(const RunInfo& run) : run_(run), store_(Store::temporary()) {
  store_->sort_in_memory();
  store_->add(run);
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
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(item));
  ++unwritten_;
  if (queue_.size() == 1) changed_.notify_all();
}

void Recorder::add(Message message) {
  std::visit(
      [&]<class Part>(Part& part) {
        if constexpr (std::is_constructible_v<Item, std::in_place_type_t<Part>, Part>) enqueue(std::move(part));
      },
      message);
}

std::shared_future<bool> Recorder::secure() {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  return promises_.emplace_back().get_future();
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
    lock.unlock();
    try {
      if (!items.empty()) write(store_.value(), items);
    } catch (const ReportError&) {
      for (const Item& item : items) write_alone(item);
    }
    unwritten_ -= items.size();
    move_to_destination();
    for (auto& promise : promises) promise.set_value(failure_.empty() && refused_ == 0);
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
      if (const auto* passage = std::get_if<Passage>(&item)) store.add(*passage);
      if (const auto* part = std::get_if<TracePart>(&item)) store.add(*part);
      if (const auto* choice = std::get_if<NcclChoice>(&item)) store.add(*choice);
      if (const auto* coverage = std::get_if<Coverage>(&item)) store.add(*coverage);
      if (const auto* path = std::get_if<ReportPath>(&item); path != nullptr && failure_.empty()) destination_ = *path;
    }
  });
}

void Recorder::write_alone(const Item& item) {
  try {
    try {
      write(store_.value(), {&item, 1});
    } catch (const ReportError& error) {
      if (in_memory_ || !is_storable(item)) throw;
      move_to_memory(error);
      write(store_.value(), {&item, 1});
    }
  } catch (const ReportError& error) {
    if (refused_++ == 0) first_refusal_ = error.what();
  }
}

bool Recorder::is_storable(const Item& item) {
  try {
    Store trial = Store::in_memory();
    trial.add(run_);
    write(trial, {&item, 1});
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
  }
  destination_.reset();
}

void Recorder::move_to_memory(const ReportError& cause) {
  Store rescue = Store::in_memory();
  try {
    store_.value().sort_in_memory();
    rescue.add(store_.value());
  } catch (const ReportError&) {
    unreadable_ = true;
  }
  // Memory serves as well as a temporary file.
  if (failure_.empty() && (unreadable_ || !path_.empty())) failure_ = describe(path_, cause);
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
    unlink(claimed.c_str());
    throw;
  }
}

Recorder::Outcome Recorder::finish(const Formulas& formulas) {
  stop();
  try {
    join_shares(store_.value(), formulas);
  } catch (const ReportError& error) {
    if (failure_.empty()) failure_ = describe(path_, error);
  }
  if (unreadable_) failure_ += "; the results that it already held could not be read back";
  if (!failure_.empty()) {
    try {
      const auto temporary = [](const std::string& name) { return process_variable(name).value_or("/tmp"); };
      move_to(ReportPath("%q{TMPDIR}/prof-%h-%p", false, temporary, host_name(), getpid()));
    } catch (const ReportError& error) {
      failure_ += std::string("; nor can the temporary folder be written: ") + error.what();
    }
  }
  const std::string refusal = refused_ > 0 ? counted(refused_, "record", "records") + ": " + first_refusal_ : "";
  return {std::move(store_.value()), path_, failure_, refusal, !unreadable_ && refused_ == 0};
}

}  // namespace prof
