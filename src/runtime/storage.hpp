#pragma once

#include <atomic>
#include <frit/tensor.hpp>
#include <mutex>

#include "device/device.hpp"
#include "ir/layout.hpp"
#include "ir/node.hpp"

namespace frit {

namespace runtime {
class Trace;

/// The memory of an evaluated tensor: the binding of an input node. frit's own memory is row-major
/// and never changes while a node refers to it.
struct Storage {
  device::Memory memory;
  DType dtype = f32;
  Shape shape;
  Shape strides;  ///< none for row-major
  ir::Extent extent;
  bool wrapped = false;
  bool read_only = false;
  bool image = false;  ///< wrapped, and only kernels that were compiled for an image can reach it
};

/// Whether two tensors may have a byte in common. Planes and columns that interleave do not.
bool may_collide(const Storage& a, const Storage& b);

Storage allocate_storage(device::Device& device, DType dtype, Shape shape);
/// An input node that stands for elements in memory.
ir::Value bound_input(Storage storage);
/// Null for a node that is not an input, or is one of a trace.
inline Storage* storage_of(const ir::Value& node) {
  return static_cast<Storage*>(node->binding.get());
}

}  // namespace runtime

struct Tensor::State {
  State(ir::Value first, Device home) : device(std::move(home)), value(std::move(first)) {}

  const Device device;
  std::mutex mutex;  ///< guards `value`, which reading a lazy tensor replaces
  ir::Value value;
  std::atomic<bool> wraps{false};              ///< `value` is always bound to the caller's memory
  std::atomic<const runtime::Trace*> trace{};  ///< the trace that made it, while that lasts
  std::atomic<bool> pooled{false};             ///< a pool of results holds one of its references
  std::atomic<bool> captured{false};           ///< a trace knows it by its address

  /// How often a handle has moved away from it since: a variable that a trace captured may have.
  std::atomic<std::uint32_t> rebindings{0};

  ir::Value get() {
    const std::scoped_lock lock(mutex);
    return value;
  }
  void set(ir::Value next) {
    const std::scoped_lock lock(mutex);
    value.swap(next);
  }
};

}  // namespace frit
