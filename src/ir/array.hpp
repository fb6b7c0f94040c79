#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ir/op.hpp"
#include "support/hash.hpp"

namespace frit {
class MappedFile;
}

namespace frit::ir {

/// Row-major elements in host memory. Copies share the memory, which need not be aligned.
struct Array {
  DType dtype = f32;
  std::vector<int64_t> shape;
  std::shared_ptr<const std::byte> data;
  const MappedFile* file = nullptr;  ///< set if `data` lies in this file, which it keeps mapped

  /// Uninitialised, to be filled through `writable` or `set` before it is shared.
  static Array allocate(DType dtype, std::vector<int64_t> shape);
  static Array copy_of(DType dtype, std::vector<int64_t> shape, const void* elements);

  [[nodiscard]] int64_t size() const;
  [[nodiscard]] int64_t bytes() const { return size() * static_cast<int64_t>(size_of(dtype)); }
  [[nodiscard]] std::byte* writable() const { return const_cast<std::byte*>(data.get()); }
  [[nodiscard]] Scalar get(int64_t position) const;
  [[nodiscard]] double real(int64_t position) const;      ///< converted from any dtype
  [[nodiscard]] int64_t integer(int64_t position) const;  ///< likewise
  [[nodiscard]] bool is_finite() const;                   ///< whether every element is
  void set(int64_t position, Scalar scalar) const;
  /// Drops the pages of a mapped array from resident memory.
  void evict() const;
  [[nodiscard]] Digest digest() const;  ///< of the bytes
};

/// Seeded floats in [-scale, scale); integers and bools are 0 or 1.
Array random_array(DType dtype, std::vector<int64_t> shape, double scale, std::uint32_t seed);

}  // namespace frit::ir
