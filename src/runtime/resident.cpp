#include "runtime/resident.hpp"

namespace frit::model {

int64_t Resident::bytes() const {
  auto total = static_cast<int64_t>(size_of(dtype));
  for (const int64_t size : shape) total *= size;
  return total;
}

Resident allocate(device::Device& device, DType dtype, std::vector<int64_t> shape) {
  Resident resident{dtype, std::move(shape)};
  resident.memory = device.allocate(std::max<int64_t>(resident.bytes(), 1));
  return resident;
}

Resident upload(device::Device& device, const ir::Array& array) {
  Resident resident = allocate(device, array.dtype, array.shape);
  if (array.bytes() > 0) device.upload(resident.memory.get(), array.data.get(), array.bytes());
  return resident;
}

ir::Array download(device::Device& device, const Resident& resident) {
  ir::Array array = ir::Array::allocate(resident.dtype, resident.shape);
  if (array.bytes() > 0) device.download(array.writable(), resident.memory.get(), array.bytes());
  return array;
}

}  // namespace frit::model
