// The operators of ONNX Runtime that take weights in blocks of a few bits.
#include <algorithm>

#include "onnx/operators.hpp"
#include "onnx/operators/casts.hpp"
#include "ops/quantize.hpp"

namespace frit::onnx {
namespace {

const Encoding& unsigned_encoding(const Call& call) {
  const int64_t bits = call.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) refuse("bits must be 2, 4 or 8, but is {}", bits);
  return encoding_named("bits", fmt::format("uint{}", bits));
}

/// The zero point that unsigned codes have by default.
Value middle_of(const Encoding& encoding) { return full({}, f32, 1 << (encoding.bits() - 1)); }

/// A table with a row for each column of the weights, which may come flat.
Value table_of(std::string_view what, const Value& given, int64_t columns, int64_t length,
               std::string_view reason) {
  const Expr size = ir::product(given->shape);
  if (!same_size(size, columns * length) ||
      (given->rank() > 1 && !same_size(given->shape[0], columns))) {
    refuse("{} must have the shape [{}, {}] {}, but is {}", what, columns, length, reason,
           describe(given));
  }
  return reshape_to(given, {columns, length});
}

/// Clears the bits of each row of a constant from `used` on. A plan restores a weight from its
/// packed copy, which has no such padding, and would otherwise have to hold both.
Value without_padding(const Value& rows, int64_t count, int64_t used) {
  if (rows->primitive != ir::Primitive::constant) return rows;
  const ir::Array& given = rows->data;
  const int64_t pitch = given.bytes() / count;
  if (used >= 8 * pitch) return rows;
  const ir::Array cleared = ir::Array::copy_of(u8, given.shape, given.data.get());
  for (int64_t r = 0; r < count; ++r) {
    std::byte* row = cleared.writable() + r * pitch;
    row[used / 8] &= static_cast<std::byte>((1 << used % 8) - 1);
    std::fill(row + used / 8 + 1, row + pitch, std::byte());
  }
  return ir::constant(cleared);
}

Results block_quantized_matmul(const Call& call) {
  const int64_t depth = bounded("K", call.integer("K"), 1);
  const int64_t columns = bounded("N", call.integer("N"), 1);
  const int64_t block = bounded("block_size", call.integer("block_size"), 1);
  const Encoding& encoding = unsigned_encoding(call);
  if (call.integer("weight_prepacked", 0) != 0)
    refuse("B is in a layout of ONNX Runtime's own; export it with weight_prepacked=0");
  if (block % encoding.block != 0)
    refuse("the block_size {} does not fill whole bytes of {}-bit fields", block, encoding.bits());
  if (call[0]->rank() == 0 || !is_float(call[0]->dtype) || !same_size(call[0]->shape.back(), depth))
    refuse("A must be rows of K={} floats, but is {}", depth, describe(call[0]));
  if (call[1]->dtype != u8) refuse("B must be bytes, but is {}", describe(call[1]));
  if (!is_float(call[2]->dtype)) refuse("scales must be floats, but is {}", describe(call[2]));
  const int64_t blocks = ceil_div(depth, block), block_bytes = block / encoding.block;
  const std::string reason = fmt::format("for N={}, K={}, block_size={} and bits={}", columns,
                                         depth, block, encoding.bits());
  const Shape packed{columns, blocks, block_bytes};
  if (call[1]->rank() == 3 && !same_shape(call[1]->shape, packed)) {
    refuse("B must have the shape {} {}, but is {}", ir::to_string(packed), reason,
           describe(call[1]));
  }
  const auto fields = [&](Name what, const Value& bytes, int64_t stored, int64_t wanted) {
    const Value cleared = without_padding(bytes, columns, wanted * encoding.bits());
    const Value rows = table_of(what, cleared, columns, ceil_div(stored, encoding.block), reason);
    return narrow(decode(encoding, rows), 1, 0, wanted);
  };
  const Value levels = fields("B", call[1], blocks * block, depth);
  Value scales = table_of("scales", call[2], columns, blocks, reason);
  Value zero = middle_of(encoding);
  if (call.has(3)) {
    if (call[3]->dtype != u8 && !is_float(call[3]->dtype))
      refuse("zero_points must be bytes or floats, but is {}", describe(call[3]));
    zero = call[3]->dtype == u8 ? fields("zero_points", call[3], blocks, blocks)
                                : table_of("zero_points", call[3], columns, blocks, reason);
  }
  if (call.has(4)) {
    const Value given = call(4, 1);
    if (!same_size(given->shape[0], depth) && !same_size(given->shape[0], blocks * block))
      refuse("g_idx must have K={} elements, but is {}", depth, describe(given));
    const Value groups = call.checked("g_idx", narrow(given, 0, 0, depth), scales, 1);
    scales = take(scales, groups, 1);
    if (call.has(3)) zero = take(zero, groups, 1);
  }
  if (call.has(5) && !same_shape(call[5]->shape, {columns}))
    refuse("bias must have N={} elements, but is {}", columns, describe(call[5]));
  const Value weights =
      astype(scale_levels(levels, scales, zero, {1, call.has(4) ? 1 : block}), call[0]->dtype);
  return affine(matmul(call[0], transpose(weights, {1, 0})), nullptr, call.optional(5));
}

/// By this operator's definition, an index out of range gives zeros.
Results block_quantized_gather(const Call& call) {
  const Element element = call.item(0).element();
  const bool is_packed = element == Element::uint8;
  require(is_packed || is_narrow(element), call, "data of uint8, 4-bit or 8-bit float elements");
  check_rank("data", call[0], 1, max_rank);
  const auto levels_of = [&](int input) {
    return is_packed ? decode(unsigned_encoding(call), call[input]) : decode(call.item(input));
  };
  const Value levels = levels_of(0);
  const int rank = levels->rank();
  const int axis = resolve_axis("quantize_axis", call.integer("quantize_axis", 1), rank);
  const int64_t length = fixed_size("data", levels->shape[axis]);
  const int64_t given =
      bounded("block_size", call.integer("block_size", 128), is_narrow_float(element) ? 0 : 1);
  const int64_t block = given == 0 ? std::max<int64_t>(length, 1) : given;
  Shape wanted = levels->shape;
  wanted[axis] = ceil_div(length, block);
  const auto check_table = [&](Name what, const Value& table, const Shape& shape, bool spreads) {
    bool fits = table->rank() == rank;
    for (int d = 0; fits && d < rank; ++d) {
      fits = (spreads && d != axis && table->shape[d].known() == 1) ||
             same_size(table->shape[d], shape[d]);
    }
    if (fits) return;
    refuse("{} must have the shape {} for data of shape {} and block_size={}, but is {}", what,
           ir::to_string(shape), ir::to_string(levels->shape), given, describe(table));
  };
  if (!is_float(call[2]->dtype)) refuse("scales must be floats, but is {}", describe(call[2]));
  check_table("scales", call[2], wanted, is_narrow_float(element));
  Value zero = is_packed ? middle_of(unsigned_encoding(call)) : nullptr;
  if (call.has(3)) {
    if (is_narrow_float(element) || call.item(3).element() != element)
      refuse("zero_points must have the type of data, and that must be an integer type");
    if (is_packed) wanted.back() = ir::ceil_div(wanted.back(), unsigned_encoding(call).block);
    check_table("zero_points", call[3], wanted, false);
    zero = levels_of(3);
  }
  Exprs groups(rank, 1);
  groups[axis] = block;
  return take(astype(scale_levels(levels, call[2], zero, groups), call[2]->dtype), call[1],
              resolve_axis("gather_axis", call.integer("gather_axis", 0), rank));
}

constexpr Operator encoded_weight_table[] = {
    {"com.microsoft.MatMulNBits", block_quantized_matmul},
    {"com.microsoft.GatherBlockQuantized", block_quantized_gather, Narrow::handled},
};

}  // namespace

Operators encoded_weight_operators() { return encoded_weight_table; }

}  // namespace frit::onnx
