#pragma once

#include "device/device.hpp"
#include "ir/array.hpp"

namespace frit::model {

/// Dense, row-major elements in a device's memory.
struct Resident {
  DType dtype = f32;
  std::vector<int64_t> shape;
  device::Memory memory;

  [[nodiscard]] int64_t bytes() const;
};
using Residents = std::vector<Resident>;

Resident allocate(device::Device& device, DType dtype, std::vector<int64_t> shape);
Resident upload(device::Device& device, const ir::Array& array);
ir::Array download(device::Device& device, const Resident& resident);

}  // namespace frit::model
