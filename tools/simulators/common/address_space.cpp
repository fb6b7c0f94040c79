#include "common/address_space.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace simulator {
namespace {

/// Pieces of one sparse file, since a descriptor for each would soon reach the limit. No offset is
/// used twice, so a stale mapping never shows a new buffer.
Pages fresh_pages(u64 bytes) {
  constexpr off_t file_bytes = off_t{1} << 60;
  static const int descriptor = [] {
    const int file = memfd_create("gpu-memory", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, file_bytes) != 0) reject("cannot create the GPU's memory");
    return file;
  }();
  static std::atomic<u64> used = u64{1} << 32;
  return {descriptor, used.fetch_add(round_up(bytes, page_bytes))};
}

}  // namespace

Storage::Storage(u64 bytes, Pages pages)
    : bytes_(bytes),
      host_(static_cast<std::byte*>(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                                         pages.descriptor, static_cast<off_t>(pages.offset)))),
      is_mapped_(true) {
  require(host_ != MAP_FAILED, ENOMEM);
}

Storage::Storage(u64 bytes) : Storage(bytes, static_cast<std::byte*>(nullptr)) {
  const Pages pages = fresh_pages(bytes);
  Storage view(bytes, pages);
  std::swap(host_, view.host_);
  std::swap(is_mapped_, view.is_mapped_);
  pages_ = pages;
}

Storage::~Storage() {
  if (is_mapped_) munmap(host_, bytes_);
  if (pages_.descriptor < 0) return;
  fallocate(pages_.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
            static_cast<off_t>(pages_.offset), static_cast<off_t>(bytes_));
}

u64 dma_buf_bytes(int descriptor) {
  std::array<char, 64> name{};
  const std::string link = fmt::format("/proc/self/fd/{}", descriptor);
  require(readlink(link.c_str(), name.data(), name.size() - 1) > 0, EBADF);
  require(std::string_view(name.data()).starts_with("/memfd:dmabuf"), EINVAL);
  return round_up(lseek(descriptor, 0, SEEK_END), page_bytes);
}

bool AddressSpace::map(const std::shared_ptr<Region>& region) {
  const std::lock_guard lock(mutex_);
  if (auto after = regions_.lower_bound(region->address + region->bytes);
      after != regions_.begin()) {
    const Region& before = *(--after)->second;
    if (before.address + before.bytes > region->address) return false;
  }
  regions_[region->address] = region;
  region->is_mapped = true;
  return true;
}

void AddressSpace::unmap(Region& region) {
  const std::lock_guard lock(mutex_);
  region.is_mapped = false;
  regions_.erase(region.address);
}

std::shared_ptr<Region> AddressSpace::find(u64 address) {
  const std::lock_guard lock(mutex_);
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin() || !(--after)->second->holds(address, 1)) return nullptr;
  return after->second;
}

}  // namespace simulator
