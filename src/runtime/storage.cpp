#include "runtime/storage.hpp"

#include <algorithm>
#include <cstdlib>

#include "compiler/trial.hpp"
#include "support/error.hpp"

namespace frit::runtime {

namespace {

/// The addresses of a tensor modulo `period` lie within this extent from its first element.
ir::Extent extent_within(const Storage& storage, int64_t period) {
  if (storage.strides.empty()) return storage.extent;
  const auto size = static_cast<int64_t>(size_of(storage.dtype));
  ir::Extent extent{0, size};
  for (int d = 0; d < count(storage.shape); ++d) {
    const int64_t step = storage.strides[d] * size;
    if (step % period != 0) (step < 0 ? extent.begin : extent.end) += step * (storage.shape[d] - 1);
  }
  return extent;
}

}  // namespace

void Share::destroy(Ledger* ledger) { delete ledger; }

ir::Value Share::node() const {
  const std::scoped_lock lock(ledger_->mutex);
  ir::Value node = ledger_->node.lock();
  if (node) return node;
  const Storage& storage = ledger_->storage;
  node = ir::input(storage.dtype, ir::to_shape(storage.shape), std::make_shared<Share>(*this));
  ledger_->node = node;
  return node;
}

bool Share::has_lazy_readers() const {
  const std::scoped_lock lock(ledger_->mutex);
  return !ledger_->node.expired();
}

bool may_collide(const Storage& a, const Storage& b) {
  const int64_t distance = reinterpret_cast<std::intptr_t>(b.memory.get()) -
                           reinterpret_cast<std::intptr_t>(a.memory.get());
  if (a.extent.begin == a.extent.end || b.extent.begin == b.extent.end ||
      a.extent.end <= distance + b.extent.begin || distance + b.extent.end <= a.extent.begin)
    return false;
  return std::none_of(a.strides.begin(), a.strides.end(), [&](int64_t stride) {
    const int64_t period = std::abs(stride) * static_cast<int64_t>(size_of(a.dtype));
    if (period == 0) return false;
    const ir::Extent first = extent_within(a, period);
    const ir::Extent second = extent_within(b, period);
    const int64_t gap = floor_mod(distance + second.begin - first.begin, period);
    return gap >= first.end - first.begin && gap + second.end - second.begin <= period;
  });
}

void require_writable(const Storage& output) {
  if (output.read_only)
    refuse(
        "cannot write to wrapped memory that is const, or whose strides make elements share a "
        "place");
}

void require_apart(const Storage& output, const Storage& other) {
  if (may_collide(other, output))
    refuse("one call writes two tensors that share memory at {}",
           static_cast<const void*>(output.memory.get()));
}

Storage allocate_storage(device::Device& device, DType dtype, Shape shape) {
  const ir::Extent extent = ir::extent_of(dtype, shape, {});
  return {device.allocate(extent.end), dtype, std::move(shape), {}, extent};
}

Storage copy_of(device::Device& device, const Storage& storage) {
  const auto [begin, end] = storage.extent;
  const device::Memory memory = device.allocate(end - begin);
  device.copy(memory.get(), storage.memory.get() + begin, end - begin);
  return {.memory = {memory, memory.get() - begin},
          .dtype = storage.dtype,
          .shape = storage.shape,
          .strides = storage.strides,
          .extent = storage.extent,
          .doubt = storage.doubt};
}

Storage upload(device::Device& device, const ir::Array& array) {
  Storage storage = allocate_storage(device, array.dtype, array.shape);
  if (array.bytes() > 0) device.upload(storage.memory.get(), array.data.get(), array.bytes());
  return storage;
}

ir::Array download(device::Device& device, const Storage& storage) {
  ir::Array array = trial::download_strided(device, storage.memory.get(), storage.dtype,
                                            storage.shape, storage.strides);
  storage.doubt.settle();
  return array;
}

}  // namespace frit::runtime
