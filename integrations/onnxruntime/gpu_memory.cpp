#include "gpu_memory.hpp"

#include <frit/memory.hpp>

namespace frit::plugin {
namespace {

Device gpu_at(const OrtMemoryDevice* memory) {
  return Device("cuda:" + std::to_string(host.providers->MemoryDevice_GetDeviceId(memory)));
}

bool is_on_host(const OrtMemoryDevice* memory) {
  return host.providers->MemoryDevice_GetDeviceType(memory) == OrtMemoryInfoDeviceType_CPU ||
         host.providers->MemoryDevice_GetMemoryType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
}

bool is_on_gpu(const OrtMemoryDevice* memory) {
  return !is_on_host(memory) && host.providers->MemoryDevice_GetVendorId(memory) == nvidia;
}

bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) {
  if (is_on_gpu(from)) return is_on_host(to) || host.providers->MemoryDevice_AreEqual(from, to);
  return is_on_host(from) && is_on_gpu(to);
}

void copy_value(const OrtValue* source, OrtValue* target, OrtSyncStream* stream) {
  const OrtMemoryDevice* from = host.providers->Value_GetMemoryDevice(source);
  const OrtMemoryDevice* to = host.providers->Value_GetMemoryDevice(target);
  const std::size_t bytes = get(ort().GetTensorSizeInBytes, source);
  if (get(ort().GetTensorSizeInBytes, target) != bytes)
    throw InputError("the source and the destination of a copy differ in size");
  const Device gpu = gpu_at(is_on_gpu(from) ? from : to);
  // The stream is another provider's, since frit declares none.
  if (stream != nullptr) gpu.on_stream(ort().SyncStream_GetHandle(stream)).wait();
  copy_bytes(gpu, get(ort().GetTensorMutableData, target), get(ort().GetTensorData, source), bytes,
             !is_on_gpu(from) ? Transfer::to_device
             : is_on_gpu(to)  ? Transfer::within_device
                              : Transfer::to_host);
}

}  // namespace

bool is_in_host_memory(const OrtValue* value) {
  return is_on_host(host.providers->Value_GetMemoryDevice(value));
}

GpuAllocator::GpuAllocator(const OrtMemoryInfo* info) : OrtAllocator{oldest_release}, info_(info) {
  // This may throw, as ONNX Runtime's own allocators do: it would take a null pointer for memory.
  Alloc = Reserve = [](OrtAllocator* self, std::size_t bytes) {
    return static_cast<GpuAllocator*>(self)->allocate(bytes);
  };
  Free = [](OrtAllocator* self, void* address) {
    static_cast<GpuAllocator*>(self)->release(address);
  };
  Info = [](const OrtAllocator* self) { return static_cast<const GpuAllocator*>(self)->info_; };
}

void* GpuAllocator::allocate(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const Device gpu = gpu_at(host.providers->MemoryInfo_GetMemoryDevice(info_));
  std::shared_ptr<std::byte> block = allocate_bytes(gpu, bytes);
  gpu.wait();  // so that any stream may use it
  void* address = block.get();
  const std::scoped_lock lock(mutex_);
  blocks_[address] = std::move(block);
  return address;
}

void GpuAllocator::release(void* address) {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(address);
}

OrtDataTransferImpl* new_gpu_transfer() {
  return new OrtDataTransferImpl{
      .ort_version_supported = oldest_release,
      .Release = [](OrtDataTransferImpl* self) noexcept { delete self; },
      .CanCopy = [](const OrtDataTransferImpl*, const OrtMemoryDevice* from,
                    const OrtMemoryDevice* to) noexcept { return can_copy(from, to); },
      .CopyTensors =
          [](OrtDataTransferImpl*, const OrtValue** sources, OrtValue** targets,
             OrtSyncStream** streams, std::size_t total) noexcept {
            return guarded([&] {
              for (std::size_t i = 0; i < total; ++i)
                copy_value(sources[i], targets[i], streams != nullptr ? streams[i] : nullptr);
            });
          }};
}

}  // namespace frit::plugin
