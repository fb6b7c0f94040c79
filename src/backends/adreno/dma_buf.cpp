#include "backends/adreno/dma_buf.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "backends/adreno/kgsl.hpp"
#include "support/error.hpp"
#include "support/scope.hpp"

namespace frit::device::adreno {
namespace {

using std::uint32_t;
using std::uint64_t;

constexpr const char *heap_path = "/dev/dma_heap/system", *ion_path = "/dev/ion";
constexpr const char* action = "allocate a dma-buf";

struct HeapAllocate {
  uint64_t bytes = 0;
  uint32_t descriptor = 0, open_flags = O_RDWR | O_CLOEXEC;
  uint64_t flags = 0;
};
constexpr unsigned long heap_allocate = _IOWR('H', 0, HeapAllocate);

constexpr uint32_t qualcomm_system_heap = 1U << 25;
struct IonAllocate {
  uint64_t bytes = 0;
  uint32_t heaps = qualcomm_system_heap, flags = 0, descriptor = 0, unused = 0;
};
constexpr unsigned long ion_allocate = _IOWR('I', 0, IonAllocate);

// Before Linux 4.12, ION gives a handle, which is then exchanged for a descriptor.
struct OldIonAllocate {
  uint64_t bytes = 0, alignment = abi::page_bytes;
  uint32_t heaps = qualcomm_system_heap, flags = 0;
  int handle = 0;
};
struct OldIonShare {
  int handle = 0, descriptor = -1;
};
constexpr unsigned long old_ion_allocate = _IOWR('I', 0, OldIonAllocate),
                        old_ion_free = _IOWR('I', 1, int),
                        old_ion_share = _IOWR('I', 4, OldIonShare);

int allocate_from_ion(int ion, uint64_t bytes) {
  if (int no_handle = 0; try_call(ion, old_ion_free, &no_handle) == ENOTTY) {
    IonAllocate request{bytes};
    check(try_call(ion, ion_allocate, &request), action);
    return static_cast<int>(request.descriptor);
  }
  OldIonAllocate request{bytes};
  check(try_call(ion, old_ion_allocate, &request), action);
  const AtExit freeing([&] { try_call(ion, old_ion_free, &request.handle); });
  OldIonShare share{request.handle};
  check(try_call(ion, old_ion_share, &share), action);
  return share.descriptor;
}

}  // namespace

DmaBuf::DmaBuf(std::int64_t bytes) : bytes_(bytes) {
  int allocator = ::open(heap_path, O_RDONLY | O_CLOEXEC);
  const int heap_error = errno;
  is_cached_ = allocator >= 0;
  if (allocator < 0) allocator = ::open(ion_path, O_RDONLY | O_CLOEXEC);
  if (allocator < 0) {
    const int ion_error = errno;
    refuse("shared memory needs {} ({}) or {} ({})", heap_path, text_of(heap_error), ion_path,
           text_of(ion_error));
  }
  const AtExit closing([&] { close(allocator); });
  if (is_cached_) {
    HeapAllocate request{static_cast<uint64_t>(bytes)};
    check(try_call(allocator, heap_allocate, &request), action);
    descriptor_ = static_cast<int>(request.descriptor);
  } else {
    descriptor_ = allocate_from_ion(allocator, bytes);
  }
  host_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (host_ != MAP_FAILED) return;
  const int error = errno;
  close(descriptor_);
  check(error, "map a dma-buf for the host");
}

DmaBuf::~DmaBuf() {
  munmap(host_, bytes_);
  close(descriptor_);
}

}  // namespace frit::device::adreno
