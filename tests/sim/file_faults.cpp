// The tests preload this library into prof, to imitate the faults of a cluster's file systems.
//
//   PROF_SIM_NO_LOCKS    Locks on reports fail, as on Lustre mounted with noflock.
//   PROF_SIM_DISK_FULL   While the file of that name exists, no report in its folder can grow.

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>

namespace {

std::filesystem::path path_of(int fd) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), ignored);
}

bool is_report(int fd) { return path_of(fd).string().find(".prof-rep") != std::string::npos; }

bool refuses_locks(int fd) { return std::getenv("PROF_SIM_NO_LOCKS") != nullptr && is_report(fd); }

bool is_full(int fd, off_t end) {
  const char* flag = std::getenv("PROF_SIM_DISK_FULL");
  struct stat status {};
  return flag != nullptr && access(flag, F_OK) == 0 && is_report(fd) && fstat(fd, &status) == 0 &&
         end > status.st_size && path_of(fd).parent_path() == std::filesystem::path(flag).parent_path();
}

int fail(int error) {
  errno = error;
  return -1;
}

}  // namespace

// These have other names in C++, so that they cannot conflict with the C library's declarations.
extern "C" int control_file(int fd, int command, ...) asm("fcntl64");
extern "C" int control_small_file(int fd, int command, ...) asm("fcntl") __attribute__((alias("fcntl64")));
extern "C" int lock_file(int fd, int operation) asm("flock");
extern "C" ssize_t write_at(int fd, const void* bytes, size_t size, off_t offset) asm("pwrite64");

int control_file(int fd, int command, ...) {
  va_list arguments;
  va_start(arguments, command);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if ((command == F_GETLK || command == F_SETLK || command == F_SETLKW) && refuses_locks(fd)) return fail(ENOSYS);
  return reinterpret_cast<int (*)(int, int, ...)>(dlsym(RTLD_NEXT, "fcntl64"))(fd, command, argument);
}

int lock_file(int fd, int operation) {
  return refuses_locks(fd) ? fail(ENOSYS)
                           : reinterpret_cast<decltype(&lock_file)>(dlsym(RTLD_NEXT, "flock"))(fd, operation);
}

ssize_t write_at(int fd, const void* bytes, size_t size, off_t offset) {
  if (is_full(fd, offset + static_cast<off_t>(size))) return fail(ENOSPC);
  return reinterpret_cast<decltype(&write_at)>(dlsym(RTLD_NEXT, "pwrite64"))(fd, bytes, size, offset);
}
