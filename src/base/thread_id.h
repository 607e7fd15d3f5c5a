#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace prof {

/// glibc has gettid only from 2.30, and RHEL 8 has 2.28.
inline int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

}  // namespace prof
