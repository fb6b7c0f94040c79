#include "ops/encodings.hpp"

#include <array>

#include "ir/traverse.hpp"
#include "ops/pointwise.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

Expr word(int64_t number) { return ir::constant(i32, {number}); }
Expr raised(const Expr& bits, int places) {
  return ir::apply(Op::shift_left, {bits, word(places)});
}
Expr lowered(const Expr& bits, const Expr& places) {
  return ir::apply(Op::shift_right, {bits, ir::cast(places, i32)});
}
Expr as_real(const Expr& integer) { return ir::cast(integer, f32); }
Expr half_from(const Expr& bits) { return as_real(ir::bitcast(ir::cast(bits, u16), f16)); }

}  // namespace

/// One element of an encoded tensor, as expressions that load from buffer 0. Fields are i32.
class EncodedElement {
 public:
  EncodedElement(const Encoding& encoding, const Shape& shape)
      : encoding_(encoding), start_(ir::axes_of(shape)), index_(start_.back() % encoding.block) {
    start_.back() = start_.back() / encoding.block * encoding.bytes;
  }

  /// Which run of `size` elements of its block it lies in.
  [[nodiscard]] Expr group(int size) const { return index_ / size; }
  [[nodiscard]] Expr byte(const Expr& offset) const {
    Exprs indices = start_;
    indices.back() = indices.back() + offset;
    return ir::cast(ir::load(0, u8, indices), i32);
  }
  /// The f16 at an offset in the block, as an f32.
  [[nodiscard]] Expr half(int offset) const {
    return half_from(byte(offset) | raised(byte(offset + 1), 8));
  }
  [[nodiscard]] Expr code() const {
    if (encoding_.high.bits == 0) return field(encoding_.low);
    return (field(encoding_.low) | raised(field(encoding_.high), encoding_.low.bits)) & mask();
  }
  /// The code less half of its range.
  [[nodiscard]] Expr centred() const { return code() - middle(); }
  /// The code in two's complement.
  [[nodiscard]] Expr twos_complement() const {
    if (encoding_.bits() == 8) return ir::cast(code(), i8);
    return ir::cast((ir::apply(Op::bit_xor, {code(), middle()}) & mask()) - middle(), i8);
  }
  /// The entry for a code of 4 bits.
  [[nodiscard]] Expr among(const std::array<int, 16>& table) const {
    constexpr int bias = 128;
    Expr four;
    for (int first = 0; first < count(table); first += 4) {
      int64_t bytes = 0;
      for (int i = 0; i < 4; ++i) bytes |= int64_t{table[first + i] + bias} << 8 * i;
      four = four ? ir::select(ir::less(word(first - 1), code()), word(bytes), four) : word(bytes);
    }
    return (lowered(four, raised(code() & word(3), 3)) & word(0xFF)) - word(bias);
  }

 private:
  [[nodiscard]] Expr mask() const { return word((1 << encoding_.bits()) - 1); }
  [[nodiscard]] Expr middle() const { return word(1 << (encoding_.bits() - 1)); }
  [[nodiscard]] Expr field(const Plane& plane) const {
    const int fields = 8 / plane.bits;
    const Expr run = index_ / plane.span;
    Expr whole = byte(plane.offset + run / fields * plane.span + index_ % plane.span);
    if (fields == 1) return whole;
    return lowered(whole, run % fields * plane.bits) & word((1 << plane.bits) - 1);
  }

  const Encoding& encoding_;
  Exprs start_;  ///< of the block, among the bytes
  Expr index_;   ///< within the block
};

namespace {

using Element = const EncodedElement&;

Expr as_signed(Element e) { return e.twos_complement(); }
Expr as_unsigned(Element e) { return ir::cast(e.code(), u8); }
Expr centred_and_scaled(Element e) { return e.half(0) * as_real(e.centred()); }
Expr scaled_and_shifted(Element e) { return e.half(0) * as_real(e.code()) + e.half(2); }

/// Twelve bytes hold a scale and a minimum of 6 bits for each of eight groups.
Expr in_scaled_groups(Element e) {
  const Expr group = e.group(32);
  const Expr is_whole = ir::less(group, 4);
  const auto split = [&](const Expr& low, int first) {
    return low | raised(lowered(e.byte(first + group), 6), 4);
  };
  const Expr last = e.byte(8 + group);
  const Expr scale = ir::select(is_whole, e.byte(4 + group), split(last & word(15), 0)) & word(63);
  const Expr least = ir::select(is_whole, last, split(lowered(last, 4), 4)) & word(63);
  return e.half(0) * as_real(scale) * as_real(e.code()) - e.half(2) * as_real(least);
}

Expr in_signed_groups(Element e) {
  return e.half(208) * as_real(ir::cast(e.byte(192 + e.group(16)), i8)) * as_real(e.centred());
}

Expr nonlinear(Element e) {
  return e.half(0) * as_real(e.among({-127, -104, -83, -65, -49, -35, -22, -10,  //
                                      1, 13, 25, 38, 53, 69, 89, 113}));
}

/// The levels are doubled to make them integers, so the scale is 2^(exponent - 128).
Expr microscaled(Element e) {
  const Expr exponent = e.byte(0);
  const Expr bits = ir::select(ir::less(exponent, word(2)), raised(exponent + word(1), 21),
                               raised(exponent - word(1), 23));
  return ir::bitcast(bits, f32) *
         as_real(e.among({0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}));
}

template <DType dtype>
Expr as_float(Element e) {
  return as_real(ir::bitcast(ir::cast(e.code(), u8), dtype));
}

// clang-format off
constexpr Encoding encodings[] = {
    // name     block bytes  low plane     high plane    fit
    {"int8",      1,   1,   {0, 8},       {},           Fit::magnitude, as_signed},
    {"uint8",     1,   1,   {0, 8},       {},           Fit::range,     as_unsigned},
    {"int4",      2,   1,   {0, 4},       {},           Fit::peak,      as_signed},
    {"uint4",     2,   1,   {0, 4},       {},           Fit::range,     as_unsigned},
    {"int2",      4,   1,   {0, 2},       {},           Fit::peak,      as_signed},
    {"uint2",     4,   1,   {0, 2},       {},           Fit::range,     as_unsigned},
    {"f8_e4m3",   1,   1,   {0, 8},       {},           Fit::magnitude, as_float<f8_e4m3>},
    {"f8_e5m2",   1,   1,   {0, 8},       {},           Fit::magnitude, as_float<f8_e5m2>},
    {"q4_0",     32,  18,   {2, 4, 16},   {},           Fit::peak,      centred_and_scaled},
    {"q4_1",     32,  20,   {4, 4, 16},   {},           Fit::range,     scaled_and_shifted},
    {"q5_0",     32,  22,   {6, 4, 16},   {2, 1},       Fit::peak,      centred_and_scaled},
    {"q5_1",     32,  24,   {8, 4, 16},   {4, 1},       Fit::range,     scaled_and_shifted},
    {"q8_0",     32,  34,   {2, 8},       {},           Fit::magnitude,
     [](Element e) { return e.half(0) * as_real(e.twos_complement()); }},
    {"q4_k",    256, 144,   {16, 4, 32},  {},           Fit::none,      in_scaled_groups},
    {"q5_k",    256, 176,   {48, 4, 32},  {16, 1, 32},  Fit::none,      in_scaled_groups},
    {"q6_k",    256, 210,   {0, 4, 64},   {128, 2, 32}, Fit::none,      in_signed_groups},
    {"iq4_nl",   32,  18,   {2, 4, 16},   {},           Fit::none,      nonlinear},
    {"mxfp4",    32,  17,   {1, 4, 16},   {},           Fit::none,      microscaled},
};
// clang-format on

/// The nodes that compute `element`. All have the whole shape, so that fusion finds no broadcast of
/// a decoded scale, which it would store.
Value nodes_for(const Expr& element, const Shape& shape, const Value& bytes) {
  std::unordered_map<Expr, Value, ir::ExprHash> nodes;
  ir::visit({element}, [&](const Expr& expr) {
    if ((expr->uses & ir::uses_load) == 0) return;
    if (expr->op == Op::load) {
      nodes[expr] = ir::view(bytes, shape, {.indices = {expr->args.begin() + 1, expr->args.end()}});
      return;
    }
    Values operands;
    for (const Expr& arg : expr->args)
      operands.push_back(nodes.contains(arg) ? nodes.at(arg) : ir::formula(shape, arg));
    nodes[expr] = expr->op == Op::cast      ? ir::cast(operands[0], expr->dtype)
                  : expr->op == Op::bitcast ? ir::bitcast(operands[0], expr->dtype)
                                            : ir::pointwise(expr->op, operands);
  });
  return nodes.at(element);
}

}  // namespace

const Encoding& encoding_named(std::string_view subject, std::string_view name) {
  std::string names;
  for (const Encoding& encoding : encodings) {
    if (encoding.name == name) return encoding;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", encoding.name);
  }
  refuse("{}: there is no encoding '{}'; the encodings are {}", subject, name, names);
}

Value decode(const Encoding& encoding, const Value& bytes) {
  FRIT_ASSERT(bytes->dtype == u8 && bytes->rank() > 0);
  Shape shape = bytes->shape;
  shape.back() = shape.back() / encoding.bytes * encoding.block;
  check_shape("dequantize", shape);
  return nodes_for(encoding.decode(EncodedElement(encoding, shape)), shape, bytes);
}

Value encode_plane(const Plane& plane, const Value& codes) {
  const int fields = 8 / plane.bits;
  Shape shape = codes->shape;
  shape.back() = shape.back() / fields;
  const Exprs axes = ir::axes_of(shape);
  Value bytes;
  for (int field = 0; field < fields; ++field) {
    Exprs indices = axes;
    indices.back() =
        (axes.back() / plane.span * fields + field) * plane.span + axes.back() % plane.span;
    const Value bits = ir::view(codes, shape, {.indices = indices}) & ((1 << plane.bits) - 1);
    bytes = field == 0 ? bits : bytes | binary(Op::shift_left, bits, field * plane.bits);
  }
  return bytes;
}

}  // namespace frit::ops
