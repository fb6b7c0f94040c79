#include "amd/buffers.hpp"

#include <sys/mman.h>

#include <cerrno>

namespace simulator::amd {
namespace {

constexpr u64 address_limit = u64{1} << 47;
constexpr u64 gtt_bytes = u64{8} << 30;

bool counts_as_vram(const Buffer& buffer) {
  return (buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_VRAM) != 0;
}

}  // namespace

u64 Buffers::add(const std::shared_ptr<Buffer>& buffer, u64 address, u32 flags) {
  buffer->address = address;
  buffer->bytes = buffer->storage->bytes();
  buffer->flags = flags;
  buffer->writable = (flags & KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE) != 0;
  buffer->executable = (flags & KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE) != 0;
  buffer->is_shared = !counts_as_vram(*buffer);
  buffer->is_cached =
      (flags & (KFD_IOC_ALLOC_MEM_FLAGS_COHERENT | KFD_IOC_ALLOC_MEM_FLAGS_UNCACHED)) == 0;
  buffer->lines = std::make_unique<Storage>((buffer->bytes >> Line::shift) * sizeof(Line));
  if (counts_as_vram(*buffer)) vram_used_ += buffer->bytes;
  const u64 handle = join(next_id_++, gpu_id);
  buffers_[handle] = buffer;
  ++counter("buffers");
  return handle;
}

void Buffers::allocate(kfd_ioctl_alloc_memory_of_gpu_args& arguments) {
  const auto has = [&](u32 flag) { return (arguments.flags & flag) != 0; };
  require(arguments.size != 0 && arguments.gpu_id == gpu_id, EINVAL);
  require(!has(KFD_IOC_ALLOC_MEM_FLAGS_PUBLIC) || !has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM), EINVAL);
  if (has(KFD_IOC_ALLOC_MEM_FLAGS_AQL_QUEUE_MEM)) reject("gfx11 maps no ring twice");
  const u64 bytes = round_up(arguments.size, page_bytes);
  const auto buffer = std::make_shared<Buffer>();
  if (has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM) || has(KFD_IOC_ALLOC_MEM_FLAGS_GTT)) {
    require(bytes <= (has(KFD_IOC_ALLOC_MEM_FLAGS_VRAM) ? free_vram() : gtt_bytes), ENOMEM);
    buffer->storage = std::make_shared<Storage>(bytes);
    arguments.mmap_offset = buffer->storage->pages().offset;
  } else if (has(KFD_IOC_ALLOC_MEM_FLAGS_USERPTR)) {
    auto* host = reinterpret_cast<std::byte*>(arguments.mmap_offset);
    require(host != nullptr && arguments.mmap_offset % page_bytes == 0, EINVAL);
    require(msync(host, bytes, MS_ASYNC) == 0, EFAULT);
    buffer->storage = std::make_shared<Storage>(bytes, host);
  } else if (has(KFD_IOC_ALLOC_MEM_FLAGS_DOORBELL)) {
    require(arguments.size == gpu().doorbells.bytes(), EINVAL);
    buffer->storage = std::make_shared<Storage>(bytes, gpu().doorbells.get());
  } else {
    require(has(KFD_IOC_ALLOC_MEM_FLAGS_MMIO_REMAP) && arguments.size == page_bytes, EINVAL);
    buffer->storage = std::make_shared<Storage>(bytes);
    arguments.mmap_offset = mmio_mmap_offset;
  }
  arguments.handle = add(buffer, arguments.va_addr, arguments.flags);
}

void Buffers::import(kfd_ioctl_import_dmabuf_args& arguments) {
  require(arguments.gpu_id == gpu_id, EINVAL);
  const auto descriptor = static_cast<int>(arguments.dmabuf_fd);
  const auto buffer = std::make_shared<Buffer>();
  buffer->storage = std::make_shared<Storage>(dma_buf_bytes(descriptor), Pages{descriptor, 0});
  arguments.handle = add(buffer, arguments.va_addr,
                         KFD_IOC_ALLOC_MEM_FLAGS_GTT | KFD_IOC_ALLOC_MEM_FLAGS_WRITABLE |
                             KFD_IOC_ALLOC_MEM_FLAGS_EXECUTABLE);
}

const std::shared_ptr<Buffer>& Buffers::find(u64 handle, int error) const {
  require(handle >> 32 == gpu_id, EINVAL);
  const auto found = buffers_.find(handle);
  require(found != buffers_.end(), error);
  return found->second;
}

void Buffers::free(u64 handle) {
  require(handle != event_page_ || handle == 0, EPERM);
  const Buffer& buffer = *find(handle, EINVAL);
  require(!buffer.is_mapped, EBUSY);
  if (counts_as_vram(buffer)) vram_used_ -= buffer.bytes;
  buffers_.erase(handle);
  --counter("buffers");
}

void Buffers::map(u64 handle) {
  const std::shared_ptr<Buffer>& buffer = find(handle, ENOMEM);
  if (buffer->is_mapped) return;
  require(buffer->address != 0 && buffer->address % page_bytes == 0 &&
              buffer->address + buffer->bytes <= address_limit && gpu().memory.map(buffer),
          EINVAL);
}

void Buffers::unmap(u64 handle) {
  Buffer& buffer = *find(handle, ENOMEM);
  require(buffer.is_mapped, EINVAL);
  require(buffer.queues == 0, EBUSY);
  gpu().memory.unmap(buffer);
}

void Buffers::use_as_event_page(u64 handle) {
  const Buffer& buffer = *find(handle, EINVAL);
  require((buffer.flags & KFD_IOC_ALLOC_MEM_FLAGS_GTT) != 0, EINVAL);
  gpu().events.set_page(buffer.storage);
  event_page_ = handle;
}

Pages Buffers::pages_at(u64 offset, u64 bytes, int protection) const {
  for (auto entry = buffers_.rbegin(); entry != buffers_.rend(); ++entry) {
    const Buffer& buffer = *entry->second;
    const Pages pages = buffer.storage->pages();
    if (pages.descriptor < 0 || pages.offset != offset) continue;
    require(bytes <= buffer.bytes, EINVAL);
    if (counts_as_vram(buffer) && protection != PROT_NONE)
      reject("the host maps VRAM, which a small BAR does not reach");
    return pages;
  }
  throw SystemError{EINVAL};
}

}  // namespace simulator::amd
