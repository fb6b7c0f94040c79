#include "backends/adreno/host_memory.hpp"

#include <sys/mman.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <list>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {
namespace {

using std::uint64_t;

constexpr uint64_t page_mask = abi::page_bytes - 1;

[[noreturn]] void refuse_memory(uint64_t address, std::string_view reason) {
  refuse("adreno cannot reach the memory at {:#x}: {}", address, reason);
}

bool is_host_address(uint64_t address) {
  return msync(pointer_to(address & ~page_mask), abi::page_bytes, MS_ASYNC) == 0;
}

/// The position in the mapped file of an address of the process.
uint64_t file_offset_of(uint64_t address) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uint64_t begin = 0, end = 0, offset = 0;
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64, &begin, &end, &offset) ==
            3 &&
        begin <= address && address < end)
      return offset + (address - begin);
  }
  refuse_memory(address, "it is in a dma-buf, and /proc does not tell where; use from_dma_buf");
}

/// The pages around some bytes of the host's, mapped on the GPU.
class HostMapping {
 public:
  HostMapping(uint64_t address, int64_t bytes)
      : begin_(address & ~page_mask), end_((address + bytes + page_mask) & ~page_mask) {
    const uint32_t flags = map(address);
    const bool is_dma_buf =
        (flags >> abi::source_shift & abi::source_mask) == abi::source_dma_buf + 1;
    const bool is_cached = !is_dma_buf || (flags >> abi::cache_mode_shift & abi::cache_mode_mask) ==
                                              abi::cache_mode_write_back;
    if (is_cached && (flags & abi::memory_coherent) == 0) {
      refuse_memory(address,
                    "this kernel does not let the GPU see the CPU's caches; use from_dma_buf, or "
                    "copy it with frit::tensor");
    }
    if (!is_dma_buf) return;
    // The kernel has mapped the whole dma-buf, whichever of its pages were asked for.
    skipped_ = file_offset_of(begin_);
    const std::optional<abi::FindObject> object = object_at(object_.address);
    if (!object || skipped_ + (end_ - begin_) > object->bytes)
      refuse_memory(address, "the tensor runs past the end of the dma-buf that is mapped there");
  }

  [[nodiscard]] bool holds(uint64_t address, int64_t bytes) const {
    return begin_ <= address && address + bytes <= end_;
  }
  [[nodiscard]] uint64_t translate(uint64_t address) const {
    return object_.address + skipped_ + (address - begin_);
  }

 private:
  struct Object {
    ~Object() {
      abi::FreeByAddress request{address};
      if (address != 0) try_call(abi::free_by_address, &request);
    }
    uint64_t address = 0;
  };

  /// Returns the flags that the kernel has granted.
  uint32_t map(uint64_t address) {
    for (const uint32_t access : {0U, abi::memory_read_only}) {
      abi::MapHostMemory request{.bytes = end_ - begin_,
                                 .host_address = begin_,
                                 .type = abi::source_address,
                                 .flags = abi::memory_coherent | access};
      const int error = try_call(abi::map_host_memory, &request);
      if (error == EFAULT || error == EINVAL) continue;
      check(error, "map the host's memory");
      object_.address = request.address;
      return request.flags;
    }
    refuse_memory(address, "it is neither the GPU's, nor ordinary memory of the host's");
  }

  uint64_t begin_, end_, skipped_ = 0;
  Object object_;
};

/// The host's bytes that a tensor wraps.
struct Use {
  uint64_t begin, end;
  std::weak_ptr<HostMapping> mapping;
  std::weak_ptr<void> tensor;
};

/// Tensors that share bytes must share a mapping: frit sees overlaps by their GPU addresses, and so
/// do the GPU's caches.
Reached map_host_memory(const std::shared_ptr<Queue>& queue, uint64_t address, int64_t bytes) {
  static std::mutex mutex;
  static auto& uses = *new std::list<Use>();
  const std::lock_guard lock(mutex);
  uses.remove_if([](const Use& use) { return use.tensor.expired(); });
  std::shared_ptr<HostMapping> mapping;
  for (const Use& use : uses) {
    const std::shared_ptr<HostMapping> other = use.mapping.lock();
    if (!other || use.end <= address || address + bytes <= use.begin) continue;
    if (!other->holds(address, bytes) || (mapping && mapping != other)) {
      refuse_memory(address,
                    "it overlaps a part of another wrapped tensor; wrap the whole of the memory "
                    "first, and keep that tensor");
    }
    mapping = other;
  }
  if (!mapping) mapping = std::make_shared<HostMapping>(address, bytes);
  const std::shared_ptr<void> held = retiring(queue, mapping);
  uses.push_back({address, address + bytes, mapping, held});
  return {mapping->translate(address), held};
}

}  // namespace

Reached reach(const std::shared_ptr<Queue>& queue, uint64_t address, int64_t bytes) {
  const std::optional<abi::FindObject> object = object_at(address);
  if (!object) return map_host_memory(queue, address, bytes);
  if (object->host_address != object->address && is_host_address(address))
    refuse_memory(address, "the host and the GPU have different memory at that address");
  if (address + bytes > object->address + object->bytes) {
    refuse_memory(address,
                  fmt::format("the tensor runs past the end of the GPU's {} bytes at {:#x}",
                              object->bytes, object->address));
  }
  return {address, nullptr};
}

}  // namespace frit::device::adreno
