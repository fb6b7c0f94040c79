// The operators of ai.onnx.ml that prepare numbers for a model.
#include <algorithm>
#include <bit>
#include <cmath>

#include "onnx/operators.hpp"

namespace frit::onnx {
namespace {

Value listed_integers(const Integers& numbers) {
  return ir::constant(ir::Array::copy_of(i64, {count(numbers)}, numbers.data()));
}

/// A list with one number for all features, or one for each along the last axis of input 0.
Value per_feature(const Call& call, const Value& list, std::string_view what) {
  if (list->shape[0].known() == 1) return scalar(list);
  require(call[0]->rank() > 0 && same_size(call[0]->shape.back(), list->shape[0]), call,
          fmt::format("one {}, or one for each feature", what));
  return list;
}

Results scale_features(const Call& call) {
  const DType dtype = call[0]->dtype == f64 ? f64 : f32;
  Value x = astype(call[0], dtype);
  if (call.has("offset"))
    x = x - per_feature(call, vector_of(dtype, call.reals("offset")), "offset");
  if (call.has("scale")) x = x * per_feature(call, vector_of(dtype, call.reals("scale")), "scale");
  return astype(x, f32);
}

Results normalize_rows(const Call& call) {
  check_rank("input 0", call[0], 1, 2);
  const Value x = astype(call[0], call[0]->dtype == f64 ? f64 : f32);
  const Axes row{x->rank() - 1};
  const int norm = call.choice("norm", {"MAX", "L1", "L2"});
  const Value divisor = norm == 0   ? reduction(Op::maximum, x, row, true)
                        : norm == 1 ? sum(abs(x), row, true)
                                    : sqrt(sum(x * x, row, true));
  return astype(where(equal(divisor, 0), x, x / divisor), f32);
}

Results impute(const Call& call) {
  const Value& x = call[0];
  const auto fill = [&](const Value& missing, const Value& list) {
    return where(missing, per_feature(call, astype(list, x->dtype), "imputed value"), x);
  };
  if (!is_float(x->dtype)) {
    return fill(equal(astype(x, i64), call.integer("replaced_value_int64", 0)),
                listed_integers(call.attribute("imputed_value_int64s").integers));
  }
  const double replaced = call.real("replaced_value_float", 0);
  return fill(std::isnan(replaced) ? isnan(x) : equal(x, replaced),
              vector_of(f32, call.attribute("imputed_value_floats").reals));
}

/// For each element of `x`, the position of the last key that equals it, or the number of keys. A
/// NaN equals any other. `keys` is a vector of the type of `x`.
Value position_among(const ir::Array& keys, const Value& x) {
  const int64_t total = keys.size();
  const bool is_real = is_float(keys.dtype);
  const auto is_nan = [&](int64_t key) { return is_real && std::isnan(keys.real(key)); };
  Integers order;
  int64_t for_nan = total;
  for (int64_t key = 0; key < total; ++key) (is_nan(key) ? for_nan : order.emplace_back()) = key;
  const Value absent = is_real ? where(isnan(x), from_size(for_nan), from_size(total))
                               : broadcast_to(from_size(total), x->shape);
  if (order.empty()) return absent;
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
    return is_real ? keys.real(a) < keys.real(b) : keys.integer(a) < keys.integer(b);
  });
  // A binary search for the last key that is at most the element.
  order.resize(std::bit_ceil(order.size()), order.back());
  const ir::Array sorted = ir::Array::allocate(keys.dtype, {count(order)});
  for (int i = 0; i < count(order); ++i) sorted.set(i, keys.get(order[i]));
  const Value table = ir::constant(sorted);
  Value at = full(x->shape, i32, 0);
  for (int step = count(order) / 2; step > 0; step /= 2)
    at = at + astype(less_equal(take(table, at + step, 0), x), i32) * step;
  return where(equal(take(table, at, 0), x), take(listed_integers(order), at, 0), absent);
}

Results encode_one_hot(const Call& call) {
  if (call.has("cats_strings")) refuse("string tensors are not supported");
  const Integers categories = call.attribute("cats_int64s").integers;
  const Value places = iota({count(categories)});
  Value position = position_among(ir::Array::copy_of(i64, {count(categories)}, categories.data()),
                                  astype(call[0], i64));
  if (!call.flag("zeros", true))
    position = call.checked("a category is not in the list, so its position", position, places, 0);
  return astype(equal(expand_dims(position, {position->rank()}), places), f32);
}

/// The keys or the values of a LabelEncoder.
Value label_list(const Call& call, const std::string& stem) {
  if (call.has(stem + "_int64s")) return listed_integers(call.integers(stem + "_int64s"));
  if (call.has(stem + "_floats")) return vector_of(f32, call.reals(stem + "_floats"));
  if (!call.has(stem + "_tensor")) refuse("string tensors are not supported");
  const Value list = call.attribute(stem + "_tensor").tensor.value;
  require(list && list->rank() == 1, call, fmt::format("a vector as its {}", stem));
  return list;
}

Results encode_labels(const Call& call) {
  const Value keys = label_list(call, "keys"), values = label_list(call, "values");
  require(keys->dtype == call[0]->dtype, call, "keys of its input's type");
  require(same_size(keys->shape[0], values->shape[0]), call, "as many values as keys");
  Value fallback = is_float(values->dtype) ? full({1}, f32, call.real("default_float", -0.0))
                                           : listed_integers({call.integer("default_int64", -1)});
  if (call.has("default_tensor")) {
    fallback = call.attribute("default_tensor").tensor.value;
    require(fallback != nullptr, call, "a tensor as its default");
  }
  const Value table =
      concatenate({values, reshape_to(astype(scalar(fallback), values->dtype), {1})}, 0);
  return take(table, position_among(call.importer.constant_folder().contents(keys), call[0]), 0);
}

Results join_features(const Call& call) {
  const Integers widths = call.attribute("inputdimensions").integers;
  require(widths.size() == call.inputs.size(), call, "a size in inputdimensions for each input");
  Values parts;
  for (const Value& input : call.tensors()) {
    check_rank("each input", input, 1, max_rank);
    const Shape features(input->shape.begin() + (input->rank() > 1 ? 1 : 0), input->shape.end());
    const Expr width = ir::product(features);
    const Value rows = reshape_to(input, {input->rank() > 1 ? input->shape[0] : 1, width});
    // Features past the width are dropped, and missing ones are 0.
    const int64_t wanted = bounded("a size in inputdimensions", widths[parts.size()], 0);
    parts.push_back(pad_axis(astype(rows, f32), 1, 0, wanted - width));
  }
  return concatenate(parts, 1);
}

constexpr Operator preprocessing_table[] = {
    {"ai.onnx.ml.Scaler", scale_features},
    {"ai.onnx.ml.Normalizer", normalize_rows},
    {"ai.onnx.ml.Imputer", impute},
    {"ai.onnx.ml.OneHotEncoder", encode_one_hot},
    {"ai.onnx.ml.LabelEncoder", encode_labels},
    {"ai.onnx.ml.FeatureVectorizer", join_features},
};

}  // namespace

Operators preprocessing_operators() { return preprocessing_table; }

}  // namespace frit::onnx
