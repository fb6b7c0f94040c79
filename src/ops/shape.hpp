#pragma once

#include <string_view>

#include "ir/node.hpp"

/// The operators that the C++ API and the ONNX importer share, as compositions of the primitives.
/// They broadcast, promote and check their operands. Sizes may be symbolic.
namespace frit::ops {

using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using Axes = std::vector<int>;
using Integers = std::vector<int64_t>;

constexpr int max_rank = 16;
/// Far above any memory, and low enough that byte offsets cannot overflow.
constexpr int64_t max_elements = int64_t{1} << 48;
/// What cost formulas take an open size for, and one that counts the items of a batch.
constexpr int64_t typical_length = 256;
constexpr int64_t typical_batch = 1;

/// "f32[2, batch]".
std::string describe(const Value& value);

/// Refuses a negative size, and a shape past max_rank or max_elements.
void check_shape(std::string_view name, const Shape& shape);
void check_rank(std::string_view name, const Value& value, int low, int high);
/// The number in a size that an operator cannot take as a symbol.
int64_t fixed_size(std::string_view name, const Expr& size);

/// An axis in [-rank, rank), counted from the front.
int resolve_axis(std::string_view name, int64_t axis, int rank);
/// Resolves each axis as resolve_axis does, in the order given. Refuses repeats.
Axes resolve_axes(std::string_view name, const Integers& axes, int rank);
/// first, first + 1, ... last - 1.
Axes axis_range(int first, int last);

/// Whether two sizes are equal for every value of their symbols, or may be taken to be (see
/// Tracing).
bool same_size(const Expr& a, const Expr& b);
bool same_shape(const Shape& a, const Shape& b);
Shape broadcast_shapes(std::string_view name, const Shape& a, const Shape& b);

/// Dimensions [first, last) of a shape.
Shape part_of(const Shape& shape, int first, int last);
Shape joined(Shape front, const Shape& back);

}  // namespace frit::ops
