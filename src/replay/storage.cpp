#include "replay/storage.hpp"

namespace frit::replay {

Storage allocate_storage(device::Device& device, DType dtype, Shape shape) {
  const ir::Extent extent = ir::extent_of(dtype, shape, {});
  return {device.allocate(extent.end), dtype, std::move(shape), {}, extent};
}

ir::Value bound_input(Storage storage) {
  const auto binding = std::make_shared<Storage>(std::move(storage));
  return ir::input(binding->dtype, ir::to_shape(binding->shape), binding);
}

}  // namespace frit::replay
