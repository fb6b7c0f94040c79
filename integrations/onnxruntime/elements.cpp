#include "elements.hpp"

#include <frit/blob.hpp>
#include <frit/memory.hpp>
#include <functional>
#include <numeric>

namespace frit::plugin {

std::optional<Element> element_of(const OrtTensorTypeAndShapeInfo* type) {
  if (type == nullptr) return std::nullopt;
  const int number = get(ort().GetTensorElementType, type);
  const auto whole = [&](DType dtype) {
    return Element{number, dtype, 8 * static_cast<int>(size_of(dtype))};
  };
  switch (number) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return whole(boolean);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return whole(i8);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT16: return whole(i16);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return whole(i32);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return whole(i64);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT16: return whole(u16);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT32: return whole(u32);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT64: return whole(u64);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return whole(f16);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16: return whole(bf16);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return whole(f32);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE: return whole(f64);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FN:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E4M3FNUZ:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT8E5M2FNUZ: return whole(u8);
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4: return Element{number, i8, 4};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT4:
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1: return Element{number, u8, 4};
    // From here on, ONNX Runtime's numbers are not ONNX's.
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2: return Element{25, u8, 2};
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2: return Element{26, i8, 2};
    default: return std::nullopt;
  }
}

Array::Array(const OrtValue* value) {
  const Owned<OrtTensorTypeAndShapeInfo> type(get(ort().GetTensorTypeAndShape, value),
                                              ort().ReleaseTensorTypeAndShapeInfo);
  const std::optional<Element> known = element_of(type.get());
  if (!known) throw InputError("a tensor has a type that frit lacks");
  element = *known;
  shape = list(ort().GetDimensionsCount, ort().GetDimensions, type.get());
  data = get(ort().GetTensorData, value);
  bytes = get(ort().GetTensorSizeInBytes, value);
}

Tensor as_tensor(const Array& array, const Device& device) {
  const auto [number, dtype, bits] = array.element;
  if (bits >= 8) return from_blob(array.data, array.shape, dtype, device);
  std::vector<std::uint8_t> packed(array.bytes);
  copy_bytes(device, packed.data(), array.data, array.bytes, Transfer::to_host);
  std::vector<std::int8_t> codes(
      std::accumulate(array.shape.begin(), array.shape.end(), std::int64_t{1}, std::multiplies()));
  for (std::size_t i = 0; i < codes.size(); ++i) {
    const int code = packed[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
    const bool is_negative = dtype == i8 && code >> (bits - 1) != 0;
    codes[i] = static_cast<std::int8_t>(is_negative ? code - (1 << bits) : code);
  }
  return tensor(codes.data(), codes.size(), array.shape, dtype, device);
}

void pack(const Tensor& tensor, const Element& element, void* destination) {
  const int bits = element.bits;
  std::vector<std::uint8_t> codes(tensor.size()), packed((codes.size() * bits + 7) / 8);
  tensor.read(codes.data(), element.dtype);
  for (std::size_t i = 0; i < codes.size(); ++i)
    packed[i * bits / 8] |= (codes[i] & ((1 << bits) - 1)) << (i * bits % 8);
  copy_bytes(tensor.device(), destination, packed.data(), packed.size(), Transfer::to_device);
}

}  // namespace frit::plugin
