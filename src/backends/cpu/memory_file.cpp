#include "backends/cpu/memory_file.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "support/error.hpp"

namespace frit::device::cpu {

MemoryFile::MemoryFile(std::string_view bytes) {
  const int number = memfd_create("frit-kernels", MFD_CLOEXEC);
  file_.reset(number < 0 ? nullptr : fdopen(number, "w"));
  if (!file_ || std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() ||
      std::fflush(file_.get()) != 0) {
    fail("cannot load compiled kernels: {}", std::strerror(errno));
  }
}

}  // namespace frit::device::cpu
