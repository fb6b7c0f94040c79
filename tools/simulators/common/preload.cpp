#include "common/preload.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <map>
#include <mutex>

namespace simulator {
namespace {

struct Files {
  std::mutex mutex;
  std::map<int, std::shared_ptr<File>> open;
};

/// Null until a device is opened, so that other processes under the same preload pay nothing.
std::atomic<Files*> files = nullptr;
pid_t owner = 0;

template <class Function>
Function* original(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

template <class Action>
auto redirected(const char* path, const Action& action) {
  const std::string other = path[0] == '/' ? redirect(path) : "";
  return action(other.empty() ? path : other.c_str());
}

int open_real(const char* path, int flags, mode_t mode) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int open_any(const char* path, int flags, va_list rest) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  std::shared_ptr<File> file = open_device(path);
  if (!file)
    return redirected(path, [&](const char* real) { return open_real(real, flags, mode); });
  static Files* const table = (owner = getpid(), files = new Files);
  const int descriptor = open_real("/dev/null", flags, 0);
  const std::lock_guard lock(table->mutex);
  if (descriptor >= 0) table->open[descriptor] = std::move(file);
  return descriptor;
}

void* map_any(void* address, size_t bytes, int protection, int flags, int descriptor,
              off_t offset) {
  if (const auto file = (flags & MAP_ANONYMOUS) == 0 ? file_of(descriptor) : nullptr) {
    try {
      require((flags & MAP_SHARED) != 0, EINVAL);
      const Pages pages = file->map(offset, bytes, protection);
      descriptor = pages.descriptor;
      offset = static_cast<off_t>(pages.offset);
    } catch (const SystemError& error) {
      errno = error.number;
      return MAP_FAILED;
    }
  }
  return reinterpret_cast<void*>(
      syscall(SYS_mmap, address, bytes, protection, flags, descriptor, offset));
}

}  // namespace

std::shared_ptr<File> file_of(int descriptor) {
  Files* table = files;
  if (table == nullptr) return nullptr;
  const std::lock_guard lock(table->mutex);
  const auto found = table->open.find(descriptor);
  return found == table->open.end() ? nullptr : found->second;
}

}  // namespace simulator

SIMULATOR_EXPORT int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int descriptor = simulator::open_any(path, flags, rest);
  va_end(rest);
  return descriptor;
}
SIMULATOR_EXPORT int open64(const char* path, int flags, ...) __attribute__((alias("open")));

SIMULATOR_EXPORT int close(int descriptor) {
  // In a child of fork, a thread that no longer exists may hold the lock.
  if (simulator::Files* table = simulator::files;
      table != nullptr && getpid() == simulator::owner) {
    std::shared_ptr<simulator::File> closed;  // outlives the lock
    const std::lock_guard lock(table->mutex);
    if (auto entry = table->open.extract(descriptor)) closed = std::move(entry.mapped());
  }
  return static_cast<int>(syscall(SYS_close, descriptor));
}

SIMULATOR_EXPORT int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* arguments = va_arg(rest, void*);
  va_end(rest);
  const auto file = simulator::file_of(descriptor);
  if (!file) return static_cast<int>(syscall(SYS_ioctl, descriptor, request, arguments));
  try {
    const int injected = simulator::injected_error();
    simulator::require(injected == 0, injected);
    file->ioctl(request, arguments);
    return 0;
  } catch (const simulator::SystemError& error) {
    errno = error.number;
    return -1;
  }
}

SIMULATOR_EXPORT void* mmap(void* address, size_t bytes, int protection, int flags, int descriptor,
                            off_t offset) noexcept {
  return simulator::map_any(address, bytes, protection, flags, descriptor, offset);
}
SIMULATOR_EXPORT void* mmap64(void* address, size_t bytes, int protection, int flags,
                              int descriptor, off64_t offset) noexcept
    __attribute__((alias("mmap")));

SIMULATOR_EXPORT FILE* fopen(const char* path, const char* mode) {
  static auto* const next = simulator::original<FILE*(const char*, const char*)>("fopen");
  return simulator::redirected(path, [&](const char* real) { return next(real, mode); });
}
SIMULATOR_EXPORT FILE* fopen64(const char* path, const char* mode) __attribute__((alias("fopen")));

SIMULATOR_EXPORT DIR* opendir(const char* path) {
  static auto* const next = simulator::original<DIR*(const char*)>("opendir");
  return simulator::redirected(path, next);
}
