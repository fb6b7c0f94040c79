#pragma once

#include <frit/tensor.hpp>
#include <functional>
#include <optional>

struct DLManagedTensor;

/// Tensors on memory that other code owns.
namespace frit {

struct BlobOptions {
  Shape strides;            ///< in elements, of any sign; by default row-major
  std::int64_t offset = 0;  ///< elements from the pointer to the first element
  /// Called once, when nothing refers to the memory any more and its last kernel has ended. It may
  /// run on another thread and must not throw. It is not called if from_blob throws.
  std::function<void()> release;
  std::optional<Event> ready;  ///< later work on the device waits for it; the host does not
  /// Outside jit, each operation takes the elements as they are then, at the cost of a copy, and
  /// not when its result is evaluated. Memory shared through DLPack is always read so.
  bool read_at_once = false;
};

/// Wraps memory with no copy. It is read when work that uses it is evaluated, and `assign` writes
/// through to it. Memory that the device cannot reach is refused.
Tensor from_blob(void* pointer, const Shape& shape, DType dtype, const Device& device = {},
                 BlobOptions options = {});
/// The same for memory that must not be written.
Tensor from_blob(const void* pointer, const Shape& shape, DType dtype, const Device& device = {},
                 BlobOptions options = {});

/// Wraps a Linux dma-buf, such as a camera's frame, on a device that can map one. The descriptor
/// stays the caller's, and may be closed on return.
Tensor from_dma_buf(int descriptor, const Shape& shape, DType dtype, const Device& device = {},
                    BlobOptions options = {});

/// Wraps a DLPack tensor and takes it over, unless this throws. Give `device` to choose the stream.
Tensor from_dlpack(DLManagedTensor* tensor, const std::optional<Device>& device = {});
/// Shares a tensor's memory, which from then on counts as wrapped. The tensor is evaluated first:
/// later work on `consumer` waits for that or, with no consumer, this call does.
DLManagedTensor* to_dlpack(const Tensor& tensor, const std::optional<Device>& consumer = {});

}  // namespace frit
