#pragma once

#include "backends/cpu/x86/value.hpp"

/// Instruction selection for single operations.
namespace frit::x86 {

// Values, and the lanes of vectors: lanes.cpp.

/// A vector or a float in `reg`, with the bounds of its type.
Value in_register(DType dtype, int lanes, Register reg);
/// A scalar integer, likewise.
Value from_sum(DType dtype, const Sum& sum);
/// The same bits in every lane. Those of an integer are extended as its type says.
Value constant(Writer& writer, DType dtype, int lanes, int64_t bits);
Value float_constant(Writer& writer, DType dtype, int lanes, double number);
Value ramp(Writer& writer, DType dtype, int lanes);

/// An instruction on vector registers. `span` is 0 if the last source is as large as the result.
Instruction on_vectors(Code code, int bytes, std::initializer_list<Register> sources, int span = 0,
                       int64_t immediate = 0);
Register vector_result(Writer& writer, Code code, int bytes,
                       std::initializer_list<Register> sources, int span = 0,
                       int64_t immediate = 0);

/// A vector register whose first lane is the scalar.
Register first_lane(Writer& writer, const Value& scalar);
Value splat(Writer& writer, const Value& scalar, int lanes);
Value extract(Writer& writer, const Value& vector, int lane);
Value assemble(Writer& writer, const Values& scalars);
Value shuffle(Writer& writer, const Value& a, const Value& b, std::span<const int> picks);
Value half(Writer& writer, const Value& vector, int which);
Value join(Writer& writer, const Value& low, const Value& high);

// Permutations of 32-bit words: permute.cpp.

/// Picks from the first `words` words of `a`, and then from as many of `b`.
Register permute(Writer& writer, Register a, Register b, int words, std::vector<int> picks);

// Masks: masks.cpp.

/// The register of a mask, or of a scalar bool, for lanes of that many bytes.
Register mask_for(Writer& writer, const Value& mask, int bytes);
/// The result of a vector comparison of lanes of that many bytes.
Value as_mask(Writer& writer, Register reg, int lanes, int bytes);
/// A mask as i32 lanes of -1 and 0, and the reverse.
Value mask_to_lanes(Writer& writer, const Value& mask);
Value lanes_to_mask(Writer& writer, const Value& lanes);
Value mask_operation(Writer& writer, ir::Op op, const Value& a, const Value& b);
Value select(Writer& writer, const Value& test, const Value& a, const Value& b);

// Scalar integers: integers.cpp.

/// Gives an integer whose upper bits may be anything the bits that its type should have.
Value wrap(Writer& writer, const Value& value);
Test test_of(Writer& writer, const Value& truth);
/// The result is not wrapped.
Value integer_operation(Writer& writer, ir::Op op, const Value& a, const Value& b);
Value select_integer(Writer& writer, const Value& test, const Value& a, const Value& b);

// Vectors of integers: integer_vectors.cpp.

/// The result is not wrapped.
Value vector_integer_operation(Writer& writer, ir::Op op, const Value& a, const Value& b);
/// `op` is one of the three that combine bits. With `inverts`, it takes the complement of `a`.
Register combine_bits(Writer& writer, ir::Op op, bool is_float, int bytes, Register a, Register b,
                      bool inverts = false);

// Floats: floats.cpp.

Value float_operation(Writer& writer, ir::Op op, const Value& a, const Value& b, bool fast_math);
Value multiply_add(Writer& writer, const Value& a, const Value& b, const Value& c);

// Conversions: casts.cpp.

/// A float that becomes an integer must be within its range, unless the cast `saturates`.
Value cast(Writer& writer, const Value& value, DType to);
constexpr bool saturates(DType from, DType to, int lanes) {
  return from == f32 && lanes > 1 && is_integer(to) && to != i32 && to != i64 && to < u32;
}
Value bitcast(Writer& writer, const Value& value, DType to);
/// The lanes of a vector of 8 or 16 bits, side by side as memory has them, and the reverse.
Register pack(Writer& writer, const Value& vector);
Code widening_code(DType dtype);

// Memory: memory.cpp.

/// An array that loads and stores count from.
struct Place {
  DType dtype = f32;
  Area area = Area::pointer;
  Sum start;
  bool changes = true;
};
Value load(Writer& writer, const Place& place, const Value& offset, const Value& valid, int lanes);
void store(Writer& writer, const Place& place, const Value& offset, const Value& value,
           const Value& valid);
void prefetch(Writer& writer, const Place& place, const Value& offset, int level);

// Packed elements, their dot products, and AMX's tiles: words.cpp.

Value load_words(Writer& writer, const Place& place, const Value& offset, int lanes);
/// The even or the odd bytes, as i16.
Value alternate_bytes(Writer& writer, const Value& words, DType dtype, bool are_odd);
void store_words(Writer& writer, const Place& place, const Value& offset, const Value& words);
/// Takes the attributes of Intrinsic::dot.
Value dot(Writer& writer, const Value& sum, const Value& a, const Value& b,
          std::span<const int64_t> attributes);
/// `code` loads or stores a tile whose rows are `pitch` elements apart.
void move_tile(Writer& writer, Code code, int64_t tile, const Place& place, const Value& offset,
               int64_t pitch);
/// Takes the attributes of Intrinsic::matrix_multiply.
void multiply_tiles(Writer& writer, std::span<const int64_t> attributes);

/// Any operation on one or two values of one type, but a cast. With one, `b` is `a`. The result is
/// wrapped unless `is_exact` says that it fits its type. In select.cpp.
Value apply(Writer& writer, ir::Op op, const Value& a, const Value& b, bool is_exact = false,
            bool fast_math = false);

}  // namespace frit::x86
