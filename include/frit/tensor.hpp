#pragma once

#include <concepts>
#include <cstdint>
#include <frit/device.hpp>
#include <frit/dtype.hpp>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <optional>
#include <type_traits>

namespace frit {

namespace runtime {
class TensorState;
}  // namespace runtime

using Shape = std::vector<std::int64_t>;
using Axes = std::vector<std::int64_t>;

struct Operand;
class Place;
class Size;

/// The DType of an arithmetic type. The 16-bit floats have no C++ type.
template <class Element>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<Element> && sizeof(Element) <= 8);
  if (std::is_same_v<Element, bool>) return boolean;
  if (std::is_floating_point_v<Element>) return sizeof(Element) == 4 ? f32 : f64;
  const int step = sizeof(Element) == 8 ? 3 : sizeof(Element) / 2;
  return static_cast<DType>(static_cast<int>(std::is_signed_v<Element> ? i8 : u8) + step);
}

/// A handle to an array on a device. Operations are lazy: they are fused, compiled and run when a
/// result is read or passed to `eval`. Copies of a handle refer to the same tensor.
class Tensor {
 public:
  /// Refers to no tensor. Using it is an InputError.
  Tensor() = default;
  ~Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  /// Makes this handle refer to another tensor. To change the elements, use `assign`.
  /// A temporary takes no `=`, since `x(0) = y` would not change `x`. Write `x.at(0) = y`.
  Tensor& operator=(const Tensor& other) &;
  Tensor& operator=(Tensor&& other) & noexcept;

  [[nodiscard]] DType dtype() const;
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] int rank() const;
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] Device device() const;

  /// Evaluates the tensor and gives its first element in device memory, for work that is queued
  /// behind the device's. Unless the memory is wrapped, it is row-major, must not be written, and
  /// lasts until the tensor is assigned to or dropped.
  [[nodiscard]] const void* data() const;

  /// A copy on another device or stream.
  [[nodiscard]] Tensor to(const Device& device) const;

  /// Replaces the elements for every copy of this handle. What was computed from the tensor
  /// earlier keeps its value. `source` must have the same dtype, and is broadcast.
  void assign(const Tensor& source) const&;
  /// Refuses a temporary slice or view of another tensor, which it would not change.
  void assign(const Tensor& source) const&&;

  /// Writes the elements in row-major order, converted to `dtype`.
  void read(void* destination, DType dtype) const;

  template <class Element>
  [[nodiscard]] std::vector<Element> to_vector() const {
    std::vector<std::conditional_t<std::is_same_v<Element, bool>, char, Element>> elements(size());
    read(elements.data(), dtype_of<Element>());
    if constexpr (std::is_same_v<Element, bool>) {
      return {elements.begin(), elements.end()};
    } else {
      return elements;
    }
  }

  /// The element of a tensor that has exactly one.
  template <class Element>
  [[nodiscard]] Element item() const {
    Element element{};
    read_item(&element, dtype_of<Element>());
    return element;
  }

  /// NumPy's x[items...], as a value. <frit/indexing.hpp> has the kinds of item.
  template <class... Items>
  [[nodiscard]] Tensor operator()(const Items&... items) const;
  /// The same elements as the target of `=`, `+=` and their like, which change this tensor.
  template <class... Items>
  [[nodiscard]] Place at(const Items&... items) const&;
  template <class... Items>
  Place at(const Items&... items) const&& = delete;

  // The common functions of <frit/ops.hpp>, for calls in a chain.
  [[nodiscard]] Tensor astype(DType dtype) const;
  [[nodiscard]] Tensor clip(const Operand& low, const Operand& high) const;
  [[nodiscard]] Tensor reshape(const Shape& shape) const;
  template <std::same_as<std::vector<Size>> List = std::vector<Size>>
  [[nodiscard]] Tensor reshape(const List& shape) const;
  [[nodiscard]] Tensor flatten() const;
  [[nodiscard]] Tensor transpose(const Axes& order = {}) const;
  [[nodiscard]] Tensor swapaxes(int one, int other) const;
  [[nodiscard]] Tensor squeeze(int axis) const;
  [[nodiscard]] Tensor sum(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor prod(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor min(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor max(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor mean(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor var(const Axes& axes = {}, bool keepdims = false,
                           double correction = 0) const;
  [[nodiscard]] Tensor stddev(const Axes& axes = {}, bool keepdims = false,
                              double correction = 0) const;
  [[nodiscard]] Tensor any(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor all(const Axes& axes = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor argmin(std::optional<int> axis = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor argmax(std::optional<int> axis = {}, bool keepdims = false) const;
  [[nodiscard]] Tensor cumsum(int axis) const;
  [[nodiscard]] Tensor cumprod(int axis) const;

 private:
  friend struct api::Access;

  void read_item(void* destination, DType dtype) const;

  std::shared_ptr<runtime::TensorState> state_;
};

/// The elements in nested brackets, and the dtype. Of more than 1,000 it shows three at each end of
/// an axis. While a function is traced there are no values, so it shows the shape.
std::string to_string(const Tensor& x);
std::ostream& operator<<(std::ostream& stream, const Tensor& x);

using NamedTensors = std::map<std::string, Tensor>;

/// Queues the work for several tensors as one program, so that they share what they have in common.
void eval(const std::vector<Tensor>& tensors);

/// A copy of the elements that never changes. A jit function that captures it treats it as a model
/// does its weights: it is packed, and folded with other constants, once and not in each call.
Tensor constant(const Tensor& elements);

/// Copies `count` row-major elements from host memory.
Tensor tensor(const void* elements, std::size_t count, const Shape& shape, DType dtype,
              const Device& device = {});

template <class Element>
Tensor tensor(const std::vector<Element>& elements, const Shape& shape, const Device& device = {}) {
  if constexpr (std::is_same_v<Element, bool>) {
    const std::vector<char> bytes(elements.begin(), elements.end());
    return tensor(bytes.data(), bytes.size(), shape, boolean, device);
  } else {
    return tensor(elements.data(), elements.size(), shape, dtype_of<Element>(), device);
  }
}

/// A vector.
template <class Element>
Tensor tensor(const std::vector<Element>& elements, const Device& device = {}) {
  return tensor(elements, Shape{static_cast<std::int64_t>(elements.size())}, device);
}

/// Reads a .npz, .npy or .safetensors file, or an ONNX tensor .pb file. The array of a .npy is
/// named "".
NamedTensors load_arrays(const std::string& path, const Device& device = {});
/// Writes a .safetensors file if the name ends so, and else a .npz file, in which bf16 becomes f32.
void save_arrays(const std::string& path, const NamedTensors& tensors);

}  // namespace frit
