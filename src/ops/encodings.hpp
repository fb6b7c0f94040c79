#pragma once

#include "ops/shape.hpp"

/// The formats in which weights are stored. An encoded tensor is bytes, whose last axis is a run of
/// blocks. Decoding is a composition of the primitives, so every back end runs it; fusion keeps it
/// in the kernel that uses the result (see passes/decoding.hpp).
namespace frit::ops {

/// Where a block keeps some bits of each element's code. The first `span` elements have the low
/// fields of `span` bytes from `offset` on, the next `span` the fields above those, and so on until
/// these bytes are full.
struct Plane {
  int offset = 0;
  int bits = 0;  ///< 0 if there is no such plane
  int span = 1;
};

/// How `quantize` chooses the scale of a group.
enum class Fit : std::uint8_t {
  none,       ///< the encoding can only be decoded
  magnitude,  ///< the largest magnitude gets the highest level
  peak,       ///< the element of the largest magnitude gets the lowest level
  range,      ///< the least and the greatest element get the lowest and the highest level
};

class EncodedElement;

struct Encoding {
  std::string_view name;
  int block;  ///< elements in a block
  int bytes;  ///< of a block
  Plane low, high;
  Fit fit;
  /// An f32, or an i8 or u8 if the elements are plain integers.
  Expr (*decode)(const EncodedElement&);

  [[nodiscard]] int bits() const { return low.bits + high.bits; }
  /// Whether a block holds its own scales. Otherwise it is one byte, and they are kept beside it.
  [[nodiscard]] bool has_scales() const { return bytes > 1; }
};

/// Refuses a name that no encoding has. `subject` begins the message.
const Encoding& encoding_named(std::string_view subject, std::string_view name);

/// The elements in u8 `bytes`, whose last axis must hold whole blocks.
Value decode(const Encoding& encoding, const Value& bytes);
/// The bytes of one plane of u8 `codes`, whose last axis is a block.
Value encode_plane(const Plane& plane, const Value& codes);

}  // namespace frit::ops
