#pragma once

#include <map>

#include "communicator/descriptor.h"
#include "protocol/message.h"

namespace prof {

/// Keeps results' counters from one run of the program to the next, in a file with no name.
class CounterImageStore {
 public:
  /// The file is in $TMPDIR, or in memory. Failures throw std::runtime_error.
  explicit CounterImageStore(bool in_memory);

  void put(const SavedCounters& counters);
  /// Returns counters of 0 passes if none were put in that slot.
  SavedCounters get(uint64_t slot) const;

 private:
  struct Place {
    off_t offset = 0;
    size_t size = 0;
    uint32_t passes = 0;
  };

  std::string where_;
  Descriptor file_;
  off_t end_ = 0;
  std::map<uint64_t, Place> places_;
};

}  // namespace prof
