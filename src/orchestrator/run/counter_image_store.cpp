#include "orchestrator/run/counter_image_store.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <stdexcept>

#include "launcher/launcher.h"

namespace prof {
namespace {

[[noreturn]] void fail(const std::string& where) {
  throw std::runtime_error("Cannot keep the counters for the next run in " + where + ": " + std::strerror(errno) +
                           ". Set TMPDIR, or give the other --app-replay-buffer.");
}

}  // namespace

CounterImageStore::CounterImageStore(bool in_memory)
    : where_(in_memory ? "memory" : process_variable("TMPDIR").value_or("/tmp")) {
  std::string name = where_ + "/prof-XXXXXX";
  file_ = Descriptor(in_memory ? memfd_create("prof-counters", MFD_CLOEXEC) : mkostemp(name.data(), O_CLOEXEC));
  if (!file_) fail(where_);
  if (!in_memory) unlink(name.c_str());
}

void CounterImageStore::put(const SavedCounters& counters) {
  const std::string& image = counters.image;
  Place& place = places_[counters.slot];
  if (place.size != image.size()) place = {std::exchange(end_, end_ + static_cast<off_t>(image.size())), image.size()};
  place.passes = 0;
  errno = ENOSPC;  // A short write does not set errno.
  if (pwrite(file_.get(), image.data(), image.size(), place.offset) != static_cast<ssize_t>(image.size())) fail(where_);
  place.passes = counters.passes;
}

SavedCounters CounterImageStore::get(uint64_t slot) const {
  const auto found = places_.find(slot);
  if (found == places_.end()) return {slot};
  const auto& [offset, size, passes] = found->second;
  SavedCounters counters{slot, passes, std::string(size, '\0')};
  if (pread(file_.get(), counters.image.data(), size, offset) != static_cast<ssize_t>(size)) fail(where_);
  return counters;
}

}  // namespace prof
