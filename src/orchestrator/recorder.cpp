#include "orchestrator/recorder.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "model/text.h"
#include "report/shares.h"

namespace prof {

Recorder::Recorder(const RunInfo& run) : run_(run.run), store_(Store::create()) {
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
  changed_.notify_all();
}

void Recorder::add(Message message) {
  std::visit(
      [&]<class Part>(Part& part) {
        if constexpr (std::is_constructible_v<Item, std::in_place_type_t<Part>, Part>) enqueue(std::move(part));
      },
      message);
}

bool Recorder::flush(Instant deadline) {
  std::unique_lock lock(mutex_);
  return changed_.wait_until(lock, deadline, [&] { return queue_.empty() && !writing_; }) && !failed_;
}

void Recorder::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const std::vector<Item> items = std::exchange(queue_, {});
    writing_ = true;
    lock.unlock();
    try {
      write(items);
    } catch (const ReportError& error) {
      if (failure_.empty()) move_to_memory(error);
      write_singly(items);
    }
    lock.lock();
    writing_ = false;
    failed_ = !failure_.empty();
    changed_.notify_all();
  }
}

void Recorder::move_to_memory(const ReportError& cause) {
  failure_ = (path_.empty() && destination_ ? destination_->name() : path_) + ": " + cause.what();
  Store rescue = Store::in_memory();
  try {
    rescue.add(*store_);
  } catch (const ReportError&) {
    unreadable_ = true;
  }
  store_.emplace(std::move(rescue));
  destination_.reset();
  path_.clear();
}

void Recorder::write_singly(std::span<const Item> items) {
  for (const Item& item : items) {
    try {
      write({&item, 1});
    } catch (const ReportError&) {
      ++refused_;
    }
  }
}

void Recorder::write(std::span<const Item> items) {
  bool has_results = false;
  store_->transaction([&] {
    // Newest first: the store then skips the revisions that they replace.
    std::for_each(items.rbegin(), items.rend(), [&](const Item& item) {
      if (const auto* result = std::get_if<Result>(&item)) store_->add(*result);
    });
    for (const Item& item : items) {
      if (const auto* notice = std::get_if<Notice>(&item)) store_->add(run_, *notice);
      if (const auto* code = std::get_if<Disassembly>(&item)) store_->add(*code);
      if (const auto* file = std::get_if<SourceFile>(&item)) store_->add(run_, *file);
      if (const auto* passage = std::get_if<Passage>(&item)) store_->add(*passage);
      if (const auto* part = std::get_if<TracePart>(&item)) store_->add(*part);
      if (const auto* choice = std::get_if<NcclChoice>(&item)) store_->add(*choice);
      if (const auto* path = std::get_if<ReportPath>(&item); path != nullptr && failure_.empty()) destination_ = *path;
    }
    has_results = destination_ && !store_->empty();
  });
  if (!has_results) return;
  move_to(destination_.value());
  destination_.reset();
}

void Recorder::move_to(const ReportPath& path) {
  const std::string claimed = path.claim();
  try {
    Store file = Store::create(claimed);
    file.add(*store_);
    store_.emplace(std::move(file));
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
    if (failure_.empty()) failure_ = path_ + ": " + error.what();
  }
  if (unreadable_) failure_ += "; the results that it already held could not be read back";
  if (refused_ > 0) failure_ += "; " + counted(refused_, "record", "records") + " could not be kept";
  if (!failure_.empty()) {
    try {
      const auto temporary = [](const std::string& name) { return process_variable(name).value_or("/tmp"); };
      move_to(ReportPath("%q{TMPDIR}/prof-%h-%p", false, temporary, host_name(), getpid()));
    } catch (const ReportError& error) {
      failure_ += std::string("; nor can the temporary folder be written: ") + error.what();
    }
  }
  return {std::move(store_.value()), path_, failure_, !unreadable_ && refused_ == 0};
}

}  // namespace prof
