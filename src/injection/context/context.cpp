#include "injection/context/context.h"

#include <exception>
#include <thread>

namespace prof {
namespace {

constexpr Duration kLeastLockTimeout = std::chrono::seconds(120);

thread_local bool holds_context_lock = false;

}  // namespace

Context::Lock::Lock(Context& context, bool may_call_cuda) : context_(context), lock_(context.mutex_, std::defer_lock) {
  // A temporary Lock lives to the end of its statement, so a thread can easily ask for a second one by mistake.
  // Throwing makes the agent stand down, where waiting would hang the program.
  if (holds_context_lock) throw std::logic_error("a thread has asked for a context's lock while it holds one");
  lock();
  if (may_call_cuda && !context.destroyed_) current_ = context.gpu().make_current();
  holds_context_lock = true;
}

Context::Lock::~Lock() {
  holds_context_lock = false;
  if (!lock_.owns_lock()) return;
  PassDriver* passes = *this ? &*context_.passes_ : nullptr;
  if (passes != nullptr && std::uncaught_exceptions() > exceptions_) passes->collector().report_fault();
  const bool is_open = passes != nullptr && passes->state().is_open();
  context_.parts_.guard.set(is_open);
  context_.has_work_after_wait_ = is_open || (passes != nullptr && passes->results().awaits_timings());
  context_.open_results_ = passes != nullptr ? passes->results().size() : 0;
  if (passes != nullptr) context_.settled_at_ = passes->results().settled_at();
}

void Context::Lock::lock() {
  // The holder may be waiting for a kernel, and the head lets one run for three lockstep timeouts.
  const Duration timeout =
      std::max(kLeastLockTimeout, from_seconds(4 * context_.parts_.rank.settings().lockstep_timeout_s));
  if (!lock_.try_lock_for(timeout)) throw std::runtime_error("a CUPTI call on another thread does not return");
  if (context_.passes_) context_.passes_->follow_range();
}

void Context::Lock::await_measured_launch() {
  const PassDriver& passes = *operator->();
  if (!passes.state().is_launching()) return;
  const Duration timeout = drain().backoff().timeout(passes.last_work(), Clock::now());
  const auto has_returned = [&] {
    lock_.unlock();
    std::this_thread::yield();
    lock();
    return !*this || !passes.state().is_launching();
  };
  if (!poll_until(has_returned, timeout)) drain().backoff().failed(passes.last_work(), timeout, Clock::now());
}

int Context::device() {
  if (device_ < 0) device_ = gpu().device_index();
  return device_;
}

void Context::admit_slowly() {
  do {
    depart();
    ApiPause::await();
    Lock passes(*this);
    if (passes && passes->state().is_open() && !passes->state().is_in_range() && !ApiPause::is_on()) {
      passes.await_measured_launch();
      if (passes) passes->react(PassEvent::kOtherLaunch);
    }
    parts_.guard.enter();
  } while (ApiPause::is_on());
}

void Context::admit_without_calls() {
  if (parts_.guard.enter()) return;
  if (const Lock passes(*this, false); passes) passes->react(PassEvent::kLaunchWithoutCalls);
}

void Context::before_copy() {
  if (!parts_.guard.is_up() || parts_.range.is_open) return;
  if (const Lock passes(*this); passes) passes->react(PassEvent::kCopy);
}

void Context::before_graph(bool launches) {
  if (!parts_.guard.is_up()) return;
  Lock passes(*this);
  if (!passes) return;
  if (launches && passes->state().is_in_range()) passes->collector().note_graph();
  if (!passes->collector().endangers_graphs()) return;
  if (passes->state().is_in_range()) {
    parts_.drain.before(passes->last_work());
  } else {
    passes.await_measured_launch();
    if (!passes || passes->react(PassEvent::kGraph)) return;
  }
  passes->collector().spare_graphs();
}

void Context::before_nccl_group() {
  if (!parts_.guard.is_up()) return;
  if (const Lock passes(*this); passes && !capturing()) passes->react(PassEvent::kNcclGroup);
}

void Context::capture_begins() {
  ApiPause::await();
  Lock passes(*this);
  if (passes) passes.await_measured_launch();
  if (passes) passes->react(PassEvent::kCapture);
  parts_.guard.capture_began();
}

void Context::synchronised() {
  synchronisations_.fetch_add(1, std::memory_order_relaxed);
  // The launch guard is not tested here. It is also up while another thread holds the lock and waits for kernels, and
  // those kernels may be waiting for this thread.
  if (!has_work_after_wait_) return;
  const Lock passes(*this);
  if (!passes || capturing()) return;
  if (!parts_.slot.is_held()) passes->react(PassEvent::kSynchronised);
  passes->results().collect_timings();
}

MeasureSlot::Hold Context::acquire_slot() {
  MeasureSlot::Hold hold = parts_.slot.acquire();
  if (!hold) return hold;
  const Lock locked(*this);
  gpu().device();  // From here on it is read with no lock.
  if (!passes_) passes_.emplace(parts_);
  has_passes_ = true;
  return hold;
}

void Context::while_opening(const std::function<void()>& open) {
  opening_ = true;
  open();
  opening_ = false;
}

bool Context::come_to_rest(WorkKey work) {
  if (!parts_.guard.await_launches(kOtherThreadTimeout)) return false;
  const Lock passes(*this);
  return destroyed_ || (parts_.drain.before(work) && (!passes || passes->react(PassEvent::kReplay)));
}

bool Context::poll() {
  if (destroyed_ || capturing()) return false;
  const Lock passes(*this);
  if (!passes || capturing() || passes->state().is_in_range()) return false;
  passes->poll();
  return passes->state().is_urgent() && !parts_.slot.is_held();
}

bool Context::await_idle(Duration timeout) {
  const Lock locked(*this);
  return destroyed_ || parts_.drain.within(timeout);
}

bool Context::flush(Duration timeout) {
  const Lock passes(*this);
  return !passes || passes->flush(timeout);
}

void Context::before_destroy(Duration timeout) {
  if (!flush(timeout)) return;
  const Lock locked(*this);
  mark_destroyed();
  passes_.reset();
  gpu().close();
  closed_ = true;
}

void Context::mark_destroyed() {
  if (destroyed_.exchange(true)) return;
  parts_.guard.set(false);
  has_work_after_wait_ = false;
  open_results_ = 0;
  for (const auto watch : {Activity::Watch::kMeasured, Activity::Watch::kCommunicating})
    parts_.rank.activity().kernel_ended(id(), watch);
  if (has_passes_) parts_.rank.send(Yielded{gpu().device().uuid, id()});
}

}  // namespace prof
