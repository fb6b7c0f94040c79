#pragma once

#include "device/device.hpp"
#include "support/library.hpp"

namespace frit::device::cpu {

/// What code exports for each kernel. The sizes of the grid and of a block follow the arguments.
using Entry = void(const std::int64_t* arguments, std::int64_t task, std::byte* scratch);

/// A shared object loaded from memory.
class SharedObject final : public Module {
 public:
  explicit SharedObject(std::string_view binary);
  [[nodiscard]] Entry* entry(const std::string& name) const;

 private:
  std::unique_ptr<Library> library_;
};

}  // namespace frit::device::cpu
