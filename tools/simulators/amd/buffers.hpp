#pragma once

#include "amd/gpu.hpp"

namespace simulator::amd {

/// The memory ioctls, after kfd_chardev.c and amdgpu_amdkfd_gpuvm.c. The caller holds a lock.
class Buffers {
 public:
  void allocate(kfd_ioctl_alloc_memory_of_gpu_args& arguments);
  void import(kfd_ioctl_import_dmabuf_args& arguments);
  void free(u64 handle);
  void map(u64 handle);
  void unmap(u64 handle);
  void use_as_event_page(u64 handle);

  /// For mmap on the render node.
  [[nodiscard]] Pages pages_at(u64 offset, u64 bytes, int protection) const;
  [[nodiscard]] u64 free_vram() const { return vram_bytes - vram_used_; }

 private:
  u64 add(const std::shared_ptr<Buffer>& buffer, u64 address, u32 flags);
  [[nodiscard]] const std::shared_ptr<Buffer>& find(u64 handle, int error) const;

  std::map<u64, std::shared_ptr<Buffer>> buffers_;
  u32 next_id_ = 0;
  u64 vram_used_ = 0, event_page_ = 0;
};

}  // namespace simulator::amd
