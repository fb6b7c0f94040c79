#pragma once

#include <frit/blob.hpp>

#include "api/access.hpp"

namespace frit::test {

/// Device memory that no tensor owns, standing for that of other code.
template <class Element>
class ForeignMemory {
 public:
  ForeignMemory(const Device& device, const std::vector<Element>& elements)
      : device_(device),
        size_(elements.size()),
        memory_(api::Access::backend(device)->allocate(bytes())) {
    write(elements);
  }

  void write(const std::vector<Element>& elements) const {
    api::Access::backend(device_)->upload(memory_.get(), elements.data(), bytes());
  }
  [[nodiscard]] std::vector<Element> read() const {
    std::vector<Element> elements(size_);
    api::Access::backend(device_)->download(elements.data(), memory_.get(), bytes());
    return elements;
  }
  [[nodiscard]] Element* get() const { return reinterpret_cast<Element*>(memory_.get()); }
  [[nodiscard]] Tensor wrap(const Shape& shape, BlobOptions options = {}) const {
    return from_blob(get(), shape, dtype_of<Element>(), device_, std::move(options));
  }
  [[nodiscard]] Tensor wrap() const { return wrap({static_cast<int64_t>(size_)}); }

 private:
  [[nodiscard]] int64_t bytes() const { return static_cast<int64_t>(size_ * sizeof(Element)); }

  Device device_;
  std::size_t size_;
  device::Memory memory_;
};

using Floats = std::vector<float>;

}  // namespace frit::test
