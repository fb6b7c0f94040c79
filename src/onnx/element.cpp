#include "onnx/element.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace frit::onnx {
namespace {

/// In the order of DType.
constexpr std::array plain_elements{
    Element::boolean,  Element::int8,    Element::int16,  Element::int32,  Element::int64,
    Element::uint8,    Element::uint16,  Element::uint32, Element::uint64, Element::float16,
    Element::bfloat16, Element::float32, Element::float64};

}  // namespace

Element element_numbered(std::int64_t number) {
  if (number < 1 || number > static_cast<int>(Element::int2)) {
    refuse("the element type {} is unknown", number);
  }
  const auto element = static_cast<Element>(number);
  if (element == Element::string) refuse("string tensors are not supported");
  if (element == Element::complex64 || element == Element::complex128) {
    refuse("complex tensors are not supported");
  }
  return element;
}

Element element_of(DType dtype) {
  if (is_fp8(dtype)) refuse("a model takes {} as the u8 that holds its bits", name_of(dtype));
  return plain_elements.at(static_cast<int>(dtype));
}

int bits_of(Element element) {
  if (element == Element::uint2 || element == Element::int2) return 2;
  if (element >= Element::uint4 && element <= Element::float4_e2m1) return 4;
  return 8 * static_cast<int>(size_of(storage_type(element)));
}

DType storage_type(Element element) {
  if (is_narrow(element)) return element == Element::int4 || element == Element::int2 ? i8 : u8;
  const auto* found = std::ranges::find(plain_elements, element);
  FRIT_ASSERT(found != plain_elements.end());
  return static_cast<DType>(found - plain_elements.begin());
}

}  // namespace frit::onnx
