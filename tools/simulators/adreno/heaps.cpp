#include "adreno/heaps.hpp"

#include <linux/dma-heap.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "adreno/objects.hpp"

namespace simulator::adreno {
namespace {

int new_dma_buf(u64 bytes) {
  require(bytes > 0, EINVAL);
  const int descriptor = memfd_create("dmabuf", MFD_CLOEXEC);
  require(descriptor >= 0 && ftruncate(descriptor, round_up(bytes, page_bytes)) == 0, ENOMEM);
  return descriptor;
}

class Heap : public File {
  Pages map(u64 /*offset*/, u64 /*bytes*/, int /*protection*/) override {
    throw SystemError{ENODEV};
  }
};

class DmaHeap final : public Heap {
  void ioctl(unsigned long request, void* arguments) override {
    require(request == DMA_HEAP_IOCTL_ALLOC, ENOTTY);
    auto& data = *static_cast<dma_heap_allocation_data*>(arguments);
    require(data.fd == 0 && data.heap_flags == 0, EINVAL);
    data.fd = new_dma_buf(data.len);
  }
};

constexpr u32 system_heap = 1U << 25;

class Ion final : public Heap {
  struct Allocation {
    u64 bytes;
    u32 heaps, flags, descriptor;
  };

  void ioctl(unsigned long request, void* arguments) override {
    require(request == 0xc0184900, ENOTTY);
    auto& data = *static_cast<Allocation*>(arguments);
    require((data.heaps & system_heap) != 0, ENODEV);
    data.descriptor = new_dma_buf(data.bytes);
  }
};

class IonWithHandles final : public Heap {
  struct Allocation {
    u64 bytes, alignment;
    u32 heaps, flags;
    int handle;
  };
  static constexpr unsigned long allocate = 0xc0204900, free = 0xc0044901, share = 0xc0084904;

  void ioctl(unsigned long request, void* arguments) override {
    if (request == allocate) {
      auto& data = *static_cast<Allocation*>(arguments);
      require((data.heaps & system_heap) != 0, ENODEV);
      sizes_[data.handle = ++last_handle_] = data.bytes;
      return;
    }
    require(request == free || request == share, ENOTTY);
    int* words = static_cast<int*>(arguments);
    require(sizes_.contains(words[0]), EINVAL);
    if (request == share) words[1] = new_dma_buf(sizes_[words[0]]);
    if (request == free) sizes_.erase(words[0]);
  }

  std::map<int, u64> sizes_;
  int last_handle_ = 0;
};

}  // namespace

std::shared_ptr<File> open_heap(std::string_view path) {
  if (path == "/dev/dma_heap/system" && kernel_version() == "5.10")
    return std::make_shared<DmaHeap>();
  if (path != "/dev/ion" || kernel_version() == "5.10") return nullptr;
  if (kernel_version() == "4.19") return std::make_shared<Ion>();
  return std::make_shared<IonWithHandles>();
}

}  // namespace simulator::adreno
