#pragma once

#include <map>

#include "backends/cpu/shared_object.hpp"

namespace frit::device::cpu {

/// An x86-64 ELF object that refers to nothing outside itself, so that it needs no linker.
class ObjectFile final : public Code {
 public:
  static bool is_one(std::string_view binary);
  explicit ObjectFile(std::string_view binary);
  [[nodiscard]] Entry* entry(const std::string& name) const override;

 private:
  Memory image_;
  std::map<std::string, std::uint64_t> symbols_;  ///< the functions, and where they start in it
};

}  // namespace frit::device::cpu
