#pragma once

#include "device/device.hpp"
#include "support/library.hpp"

namespace frit::device::cpu {

/// What code exports for each kernel. The sizes of the grid and of a block follow the arguments.
using Entry = void(const std::int64_t* arguments, std::int64_t task, std::byte* scratch);

class Code : public Module {
 public:
  [[nodiscard]] virtual Entry* entry(const std::string& name) const = 0;
};

/// A shared object loaded from memory.
class SharedObject final : public Code {
 public:
  explicit SharedObject(std::string_view binary);
  [[nodiscard]] Entry* entry(const std::string& name) const override;

 private:
  std::unique_ptr<Library> library_;
};

}  // namespace frit::device::cpu
