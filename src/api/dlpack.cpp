#include <dlpack/dlpack.h>

#include <frit/blob.hpp>

#include "api/access.hpp"
#include "ir/kernel.hpp"
#include "runtime/evaluate.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

// These are newer than some packaged headers.
constexpr std::uint8_t dlpack_bool = 6, dlpack_e4m3 = 10, dlpack_e5m2 = 12;

DLDataType dlpack_type(DType dtype) {
  if (is_fp8(dtype)) return {dtype == f8_e4m3 ? dlpack_e4m3 : dlpack_e5m2, 8, 1};
  const int code = dtype == bf16      ? kDLBfloat
                   : is_float(dtype)  ? kDLFloat
                   : is_signed(dtype) ? kDLInt
                                      : kDLUInt;
  return {dtype == boolean ? dlpack_bool : static_cast<std::uint8_t>(code),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (int number = 0; number <= static_cast<int>(f8_e5m2); ++number) {
    const DLDataType known = dlpack_type(static_cast<DType>(number));
    if (known.code == type.code && known.bits == type.bits && type.lanes == 1)
      return static_cast<DType>(number);
  }
  refuse("from_dlpack: no dtype has the code {} with {} bits and {} lanes", type.code, type.bits,
         type.lanes);
}

DLDevice dlpack_device(const Device& device) {
  const std::string name = device.name();
  if (api::Access::backend(device)->is_host()) return {kDLCPU, 0};
  // Addresses on other GPUs mean something to frit alone.
  return {name.starts_with("cuda")  ? kDLCUDA
          : name.starts_with("hip") ? kDLROCM
                                    : kDLExtDev,
          std::stoi(name.substr(name.find(':') + 1))};
}

Device device_for(DLDevice place, const std::optional<Device>& chosen) {
  if (place.device_type == kDLExtDev && chosen && dlpack_device(*chosen).device_type == kDLExtDev)
    return *chosen;
  const bool on_gpu = place.device_type == kDLCUDA || place.device_type == kDLROCM;
  if (!on_gpu && place.device_type != kDLCPU && place.device_type != kDLCUDAHost &&
      place.device_type != kDLROCMHost) {
    refuse("from_dlpack: the device type {} is not the CPU, CUDA or ROCm",
           static_cast<int>(place.device_type));
  }
  const std::string home =
      !on_gpu
          ? "cpu"
          : fmt::format("{}:{}", place.device_type == kDLCUDA ? "cuda" : "hip", place.device_id);
  if (!chosen) return Device(home);
  if (on_gpu && chosen->name() != home)
    refuse("from_dlpack: the memory is on {}, not on {}", home, chosen->name());
  return *chosen;
}

struct Export {
  DLManagedTensor tensor{};
  runtime::Storage storage;
};

}  // namespace

Tensor from_dlpack(DLManagedTensor* tensor, const std::optional<Device>& device) {
  if (tensor == nullptr) refuse("from_dlpack: the tensor is a null pointer");
  const DLTensor& view = tensor->dl_tensor;
  if (view.ndim < 0 || (view.ndim > 0 && view.shape == nullptr))
    refuse("from_dlpack: the tensor has no shape");
  BlobOptions options{.release = [tensor] {
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  }};
  options.read_at_once = true;
  if (view.strides != nullptr) options.strides.assign(view.strides, view.strides + view.ndim);
  void* first = static_cast<std::byte*>(view.data) + view.byte_offset;
  return from_blob(first, Shape(view.shape, view.shape + view.ndim), dtype_from(view.dtype),
                   device_for(view.device, device), std::move(options));
}

DLManagedTensor* to_dlpack(const Tensor& tensor, const std::optional<Device>& consumer) {
  runtime::Trace::forbid("export a tensor");
  const api::Handle& handle = api::Access::handle(tensor);
  if (handle->constant) refuse("to_dlpack: the tensor is a constant, which DLPack cannot say");
  if (runtime::evaluated(handle)->read_only)
    refuse("to_dlpack: the tensor wraps memory that must not be written, which DLPack cannot say");
  handle->share()->doubt.settle();
  const bool was_own = !handle->wraps();
  // The consumer may write, so the tensor becomes a wrapper and its earlier results move to a copy.
  if (handle->shares_elements()) runtime::detach_readers(handle);
  const runtime::Share elements = handle->share();
  elements->wrapped = true;
  if (was_own) elements->read_at_once = true;
  handle->set(elements);
  auto exported = std::make_unique<Export>();
  runtime::Storage& storage = exported->storage = *elements;
  const Device device = tensor.device();
  if (!consumer) device.wait();
  if (consumer && *consumer != device) consumer->wait_for(Event(device));
  if (storage.strides.empty())
    storage.strides = ir::evaluate_shape(ir::dense_strides(ir::to_shape(storage.shape)), {});
  exported->tensor.dl_tensor = {storage.memory.get(),
                                dlpack_device(device),
                                tensor.rank(),
                                dlpack_type(storage.dtype),
                                storage.shape.data(),
                                storage.strides.data(),
                                0};
  // The memory must not be reused while the consumer's queued work may still read it.
  if (consumer && *consumer != device) {
    storage.memory = {
        storage.memory.get(), [memory = storage.memory, device, user = *consumer](std::byte*) {
          try {
            api::Access::backend(device)->wait_for(*api::Access::backend(user)->event(nullptr));
          } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next call reports it
          }
        }};
  }
  exported->tensor.manager_ctx = exported.get();
  exported->tensor.deleter = [](DLManagedTensor* self) {
    delete static_cast<Export*>(self->manager_ctx);
  };
  return &exported.release()->tensor;
}

}  // namespace frit
