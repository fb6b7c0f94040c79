#pragma once

#include <frit/tensor.hpp>
#include <optional>

#include "api.hpp"

/// How ONNX Runtime's tensors are frit's.
namespace frit::plugin {

struct Element {
  int number = 0;     ///< in an ONNX file
  DType dtype = f32;  ///< at a model's ports
  int bits = 0;       ///< fewer than 8 are packed in ONNX Runtime, and have a byte each in frit
};

/// Nothing for a type that frit lacks.
std::optional<Element> element_of(const OrtTensorTypeAndShapeInfo* type);

/// A tensor in ONNX Runtime's memory.
struct Array {
  explicit Array(const OrtValue* value);

  Element element;
  Shape shape;
  const void* data = nullptr;
  std::size_t bytes = 0;
};

/// Shares the array's memory, which must be the device's, unless its elements are packed.
Tensor as_tensor(const Array& array, const Device& device);
/// Writes elements of fewer than 8 bits to memory of the tensor's device.
void pack(const Tensor& tensor, const Element& element, void* destination);

}  // namespace frit::plugin
