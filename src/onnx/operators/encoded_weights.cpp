#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

/// The fields of `bits` bits in the bytes of each row, low ones first.
Value unpack_fields(const Value& bytes, const Expr& rows, int64_t bits) {
  const Value shifts = astype(iota({8 / bits}) * bits, u8);
  const Value fields = binary(Op::shift_right, reshape_to(bytes, {rows, -1, 1}), shifts);
  return reshape_to(fields & ((1 << bits) - 1), {rows, -1});
}

/// The weights are expanded when the model is compiled.
Results block_quantized_matmul(const Call& call) {
  const int64_t depth = bounded("K", call.integer("K"), 1);
  const int64_t columns = bounded("N", call.integer("N"), 1);
  const int64_t block = bounded("block_size", call.integer("block_size"), 1);
  const int64_t bits = call.integer("bits", 4);
  require((bits == 2 || bits == 4 || bits == 8) && call[1]->dtype == u8 && !call.has(4), call,
          "bytes with fields of 2, 4 or 8 bits, and no group index");
  const auto spread = [&](const Value& per_block) {
    return slice(repeat(reshape_to(per_block, {columns, -1}), 1, block), 1, 0, depth);
  };
  Value zero = full({}, f32, 1 << (bits - 1));
  if (call.has(3))
    zero = spread(call[3]->dtype == u8 ? unpack_fields(call[3], columns, bits) : call[3]);
  const Value levels = widen(slice(unpack_fields(call[1], columns, bits), 1, 0, depth)) - zero;
  const Value weights = astype(levels * spread(call[2]), call[0]->dtype);
  return affine(matmul(call[0], transpose(weights, {1, 0})), nullptr, call.optional(5));
}

constexpr Operator encoded_weight_table[] = {
    {"com.microsoft.MatMulNBits", block_quantized_matmul},
};

}  // namespace

Operators encoded_weight_operators() { return encoded_weight_table; }

}  // namespace frit::onnx
