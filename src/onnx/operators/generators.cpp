#include <bit>
#include <cmath>

#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

Results constant(const Call& call) {
  if (call.has("value") && call.attribute("value").tensor.value) {
    return call.attribute("value").tensor;
  }
  if (call.has("value_int")) return from_size(call.integer("value_int"));
  if (call.has("value_ints")) return vector_of(ir::to_shape(call.integers("value_ints")));
  if (call.has("value_float")) return full({}, f32, call.real("value_float", 0));
  if (call.has("value_floats")) return vector_of(f32, call.reals("value_floats"));
  refuse("string and sparse constants are not supported");
}

Results constant_of_shape(const Call& call) {
  const Shape shape = call.sizes(0);
  check_shape("the shape", shape);
  const Item fill = call.has("value") ? call.attribute("value").tensor : full({}, f32, 0);
  require(fill.value != nullptr, call, "a tensor as its value");
  return Item(broadcast_to(scalar(fill.value), shape), fill.narrow);
}

/// The length of a Range. One that comes from shapes stays an expression of their symbols.
Expr range_length(const Call& call, const Value& start, const Value& limit, const Value& step) {
  if (is_float(step->dtype)) {
    const Value steps = ceil((astype(limit, f64) - astype(start, f64)) / astype(step, f64));
    // A step of 0 or a NaN gives a negative size, which is refused.
    return call.length(astype(where(equal(step, 0) | isnan(steps), -1, relu(steps)), i64));
  }
  const Value distance = astype(limit, i64) - astype(start, i64);
  if (!call.importer.constant_folder().is_constant(step)) {
    // A step of 0 gives a negative size, which is refused.
    return call.length(
        where(equal(step, 0), -1, relu(-floor_divide(-distance, astype(step, i64)))));
  }
  const int64_t stride = bounded("the step", call.reveal(step), -max_elements, max_elements);
  require(stride != 0, call, "a step other than 0");
  return call.length(relu(-floor_divide(stride > 0 ? -distance : distance, std::abs(stride))));
}

Results range(const Call& call) {
  const DType wide = compute_type(call[0]->dtype);
  const auto operand = [&](int input) { return astype(scalar(call[input]), wide); };
  const Expr length = range_length(call, operand(0), operand(1), operand(2));
  check_shape("the range", {length});
  return astype(operand(0) + astype(iota({length}), wide) * operand(2), call[0]->dtype);
}

DType result_type(const Call& call, DType fallback) {
  const Element element = call.element("dtype", element_of(fallback));
  require(!is_narrow(element), call, "a dtype of at least 8 bits that is not float8");
  return storage_type(element);
}

Results eye_like(const Call& call) {
  const Shape& shape = call(0, 2)->shape;
  return astype(equal(iota(shape, 1) - iota(shape, 0), call.integer("k", 0)),
                result_type(call, call[0]->dtype));
}

Results one_hot(const Call& call) {
  const int rank = call[0]->rank() + 1;
  const int axis = resolve_axis("its result", call.integer("axis", -1), rank);
  const Expr depth = call.size(1);
  check_shape("the depth", {depth});
  Value indices = expand_dims(astype(call[0], i64), {axis});
  if (call.opset >= 11) indices = where(less(indices, 0), indices + from_size(depth), indices);
  const Value values = reshape_to(call[2], {2});
  return where(equal(indices, along(iota({depth}), axis, rank)), pick(values, 0, 1),
               pick(values, 0, 0));
}

Value seed_of(const Call& call) {
  const auto given = call.node.op == "Dropout"
                         ? static_cast<std::uint32_t>(call.integer("seed", 0))
                         : std::bit_cast<std::uint32_t>(static_cast<float>(call.real("seed", 0)));
  return call.importer.next_seed() ^ (std::uint64_t{given} << 32);
}

template <bool normal>
Results random(const Call& call) {
  const Shape shape = call.has(0) ? call[0]->shape : ir::to_shape(call.integers("shape"));
  check_shape("the shape", shape);
  const DType dtype = result_type(call, call.has(0) ? call[0]->dtype : f32);
  if (normal) {
    return random_normal(shape, dtype, seed_of(call)) * call.real("scale", 1) +
           call.real("mean", 0);
  }
  const double low = call.real("low", 0);
  return random_uniform(shape, dtype, seed_of(call)) * (call.real("high", 1) - low) + low;
}

Results multinomial(const Call& call) {
  const Value bounds = cumulative(Op::add, softmax(widen(call(0, 2)), {1}), 1);
  const Shape shape{call[0]->shape[0], bounded("sample_size", call.integer("sample_size", 1), 0),
                    1};
  const Value passed = less_equal(expand_dims(slice(bounds, 1, 0, -1), {1}),
                                  random_uniform(shape, f32, seed_of(call)));
  return astype(sum(astype(passed, i64), {2}), result_type(call, i32));
}

Results bernoulli(const Call& call) {
  require(is_float(call[0]->dtype), call, "floats as its probabilities");
  const Value chance = widen(call[0]);
  return astype(less(random_uniform(chance->shape, chance->dtype, seed_of(call)), chance),
                result_type(call, call[0]->dtype));
}

Results dropout(const Call& call) {
  const Value& x = call[0];
  const bool training = call.has(2) && call.known_integer(2) != 0;
  const double ratio = !training ? 0 : call.has(1) ? call.known_real(1) : 0.5;
  require(ratio >= 0 && ratio < 1, call, "a ratio of at least 0 and below 1");
  if (ratio == 0) return Values{x, full(x->shape, call.opset < 10 ? x->dtype : boolean, 1)};
  const Value kept = less_equal(ratio, random_uniform(x->shape, f32, seed_of(call)));
  // A product, so that a NaN that is dropped stays one, as in the definition.
  const Value wide = widen(x);
  return Values{astype(wide * astype(kept, wide->dtype) * (1 / (1 - ratio)), x->dtype), kept};
}

constexpr Operator generator_table[] = {
    {"Constant", constant},
    {"ConstantOfShape", constant_of_shape},
    {"Range", range},
    {"EyeLike", eye_like},
    {"OneHot", one_hot},
    {"RandomNormal", random<true>},
    {"RandomNormalLike", random<true>},
    {"RandomUniform", random<false>},
    {"RandomUniformLike", random<false>},
    {"Multinomial", multinomial},
    {"Bernoulli", bernoulli},
    {"Dropout", dropout},
};

}  // namespace

Operators generator_operators() { return generator_table; }

}  // namespace frit::onnx
