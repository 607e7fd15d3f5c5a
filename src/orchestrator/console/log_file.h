#pragma once

#include <string>

#include "base/descriptor.h"

namespace prof {

/// Opens --log-file for appending, so that ranks which share it do not write over each other. It is emptied first,
/// unless another `prof` has it open, or it has been written since this job's launcher started. Throws
/// std::runtime_error.
Descriptor open_log_file(const std::string& path);

}  // namespace prof
