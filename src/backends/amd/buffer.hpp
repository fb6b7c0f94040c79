#pragma once

#include "backends/amd/kfd.hpp"

namespace frit::device::amd {

enum class Place : std::uint8_t {
  /// The GPU's own memory. The host never maps it, so it needs neither a large BAR nor an HDP
  /// flush.
  device,
  code,  ///< the GPU's own memory, and executable
  host,  ///< system memory that both can reach and that the GPU's L2 does not keep
};

/// Memory that is mapped on one GPU. The GPU must be done with it when it is destroyed.
class Buffer {
 public:
  Buffer(Card& card, std::int64_t bytes, Place place);
  /// Maps a dma-buf.
  Buffer(Card& card, std::int64_t bytes, int descriptor);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  [[nodiscard]] std::byte* get() const { return mapping_.get(); }
  template <class Element>
  [[nodiscard]] Element* as() const {
    return reinterpret_cast<Element*>(get());
  }
  [[nodiscard]] std::uint64_t address() const { return address_of(get()); }
  [[nodiscard]] std::int64_t bytes() const { return mapping_.bytes(); }
  [[nodiscard]] std::uint64_t handle() const { return handle_.value; }

  /// Maps the buffer on a GPU, unless that has it already. Only a buffer that is never destroyed
  /// may be mapped on a second GPU.
  void map_on(const Card& card) const;

 private:
  struct Handle {
    ~Handle();
    std::uint64_t value = 0;
  };

  Card& card_;
  Mapping mapping_;
  Handle handle_;
};

}  // namespace frit::device::amd
