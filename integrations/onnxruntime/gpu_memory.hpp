#pragma once

#include <frit/device.hpp>
#include <mutex>
#include <unordered_map>

#include "api.hpp"

/// The memory of NVIDIA's GPUs, for ONNX Runtime's tensors.
namespace frit::plugin {

constexpr std::uint32_t nvidia = 0x10DE;  ///< its number as a PCI vendor

/// It opens the GPU only for its first allocation.
class GpuAllocator : public OrtAllocator {
 public:
  /// `info` outlasts it.
  explicit GpuAllocator(const OrtMemoryInfo* info);

 private:
  void* allocate(std::size_t bytes);
  void release(void* address);

  const OrtMemoryInfo* info_;
  std::mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<std::byte>> blocks_;
};

/// Copies between the host and a GPU, or within one. It deletes itself on release.
OrtDataTransferImpl* new_gpu_transfer();

bool is_in_host_memory(const OrtValue* value);

}  // namespace frit::plugin
