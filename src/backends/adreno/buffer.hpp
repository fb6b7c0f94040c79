#pragma once

#include <cstddef>
#include <optional>

#include "backends/adreno/kgsl.hpp"

namespace frit::device::adreno {

inline std::uint64_t address_of(const void* pointer) {
  return reinterpret_cast<std::uint64_t>(pointer);
}
inline std::byte* pointer_to(std::uint64_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a GPU address is never followed
  return reinterpret_cast<std::byte*>(address);
}

/// Memory that is mapped on the GPU, which must be done with it when it is destroyed.
class Buffer {
 public:
  /// New memory, which the host maps write-combined: no cache of the CPU holds it.
  explicit Buffer(std::int64_t bytes);
  /// A dma-buf, which the host does not map.
  Buffer(std::int64_t bytes, int descriptor);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  [[nodiscard]] std::uint64_t address() const { return address_; }
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }
  template <class Element = std::byte>
  [[nodiscard]] Element* host(std::int64_t offset = 0) const {
    return reinterpret_cast<Element*>(host_ + offset);
  }

  /// Where the host sees these bytes of the GPU's; null unless they are in new memory.
  static std::byte* host_view(std::uint64_t address, std::int64_t bytes);

 private:
  struct Object {
    ~Object();
    std::uint32_t id = 0;
  };

  void locate();

  Object object_;
  std::uint64_t address_ = 0;
  std::int64_t bytes_;
  std::byte* host_ = nullptr;
};

/// The object that a GPU address of this process lies in, whichever library made it.
std::optional<abi::FindObject> object_at(std::uint64_t address);

}  // namespace frit::device::adreno
