#include "backends/adreno/kgsl.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>

#include "support/error.hpp"

namespace frit::device::adreno {
namespace {

/// Set by open_driver, before any other use.
int kgsl = -1;

/// The bytes of an id are the three digits of the name and the revision, up to the Adreno 740.
std::string name_of_chip(std::uint32_t chip) {
  const std::uint32_t core = chip >> 24, major = chip >> 16 & 0xff, minor = chip >> 8 & 0xff;
  if (core > 9 || major > 9 || minor > 9) return fmt::format("Adreno with the chip id {:#x}", chip);
  return fmt::format("Adreno {}{}{}", core, major, minor);
}

}  // namespace

std::string open_driver() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (kgsl < 0) kgsl = ::open(abi::path, O_RDWR | O_CLOEXEC);
  if (kgsl < 0) {
    const int error = errno;
    refuse("cannot open {}: {}{}", abi::path, text_of(error),
           error == ENOENT ? "; adreno needs Qualcomm's kernel driver, KGSL" : "");
  }
  abi::DeviceInfo info;
  abi::Property property{abi::property_device, &info, sizeof(info)};
  check(try_call(abi::get_property, &property), "describe the GPU");
  const std::string name = name_of_chip(info.chip);
  if (name != "Adreno 630")
    refuse("adreno drives the Adreno 630, and the GPU is an {}; use the device opencl", name);
  if (sysconf(_SC_PAGESIZE) != abi::page_bytes) refuse("adreno needs a kernel with pages of 4 KiB");
  return name + " through KGSL";
}

int driver_descriptor() { return kgsl; }

int try_call(int descriptor, unsigned long request, void* arguments) {
  while (ioctl(descriptor, request, arguments) != 0) {
    if (errno != EINTR && errno != EAGAIN) return errno;
  }
  return 0;
}

void check(int error, const char* action) {
  if (error == 0) return;
  if (error == ENOMEM)
    throw OutOfMemory(fmt::format("the Adreno driver could not {}: it is out of memory", action));
  fail("the Adreno driver could not {}: {}", action, text_of(error));
}

std::string text_of(int error) { return std::generic_category().message(error); }

}  // namespace frit::device::adreno
