#pragma once

#include <frit/tensor.hpp>

namespace frit {

struct FileBytes;

/// A file whose parts serve as `constant`s. They are in memory only while they are being packed, so
/// a large model is not held twice. Copies refer to the same file.
class WeightFile {
 public:
  /// Takes a copy, as `load` does. If it is `mapped` instead, the file must not change while any of
  /// its constants is in use.
  explicit WeightFile(const std::string& path, bool mapped = false);

  [[nodiscard]] std::string_view bytes() const;
  /// The row-major elements from byte `offset` on.
  [[nodiscard]] Tensor constant(std::int64_t offset, const Shape& shape, DType dtype,
                                const Device& device = {}) const;
  /// The arrays of a .safetensors file.
  [[nodiscard]] NamedTensors constants(const Device& device = {}) const;

 private:
  std::string path_;
  std::shared_ptr<const FileBytes> file_;
};

/// The `constant` of each. It waits for a GPU once for many of them, which matters where other
/// programs use that too.
std::vector<Tensor> copy_constants(const std::vector<Tensor>& tensors);

/// `stack` for constants of one type and shape, which gives a constant that stays out of memory as
/// those of a WeightFile do.
Tensor stack_constants(const std::vector<Tensor>& parts);

/// The ranges [first, second) along an axis of a constant, side by side.
struct ConstantSlice {
  Tensor whole;
  int axis = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
};
/// Copies of these, as constants that stay out of memory likewise.
std::vector<Tensor> slice_constants(const std::vector<ConstantSlice>& slices);

}  // namespace frit
