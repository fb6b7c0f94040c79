#include "support/memory.hpp"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "support/error.hpp"

namespace frit {

std::shared_ptr<std::byte> allocate_host(std::int64_t bytes) {
  constexpr std::int64_t cache_line = 64;
  constexpr std::int64_t huge_page = std::int64_t{2} << 20;
  constexpr std::int64_t address_space = std::int64_t{1} << 47;
  const bool huge = bytes >= huge_page;
  void* memory = nullptr;
  if (bytes < 0 || bytes >= address_space ||
      posix_memalign(&memory, huge ? huge_page : cache_line, std::max(bytes, cache_line)) != 0) {
    throw OutOfMemory(fmt::format("out of host memory: cannot allocate {} bytes", bytes));
  }
  // Streaming weights through 4 KiB pages spends a visible share of the time in TLB misses.
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), std::free};
}

void release_free_memory() { malloc_trim(0); }

}  // namespace frit
