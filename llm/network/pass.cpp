#include "network/pass.hpp"

#include <cmath>
#include <frit/nn_ops.hpp>
#include <frit/quantize.hpp>

#include "network/rotation.hpp"
#include "refuse.hpp"

namespace frit::llm {
namespace {

std::int64_t features_of(const Tensor& x) { return sizes_of(x).back().value(); }

}  // namespace

Pass::Pass(const Checkpoint& checkpoint, Precision precision, const Tensor& starts,
           const Size& tokens, Tensor table, std::vector<Tensor> cache)
    : checkpoint_(checkpoint),
      precision_(precision),
      positions_(astype(expand_dims(starts, 1), i64) + arange(tokens, i64, starts.device())),
      table_(std::move(table)),
      cache_(std::move(cache)) {
  const Sizes pool = sizes_of(cache_.at(0));
  const std::int64_t page = pool[2].value();
  const Tensor pages = take_along_axis(table_, floor_divide(positions_, page), 1, IndexMode::fill);
  const Tensor heads =
      expand_dims(astype(pages, i64), 2) * pool[1].value() + arange(pool[1], i64, starts.device());
  slots_ = reshape(heads * page + expand_dims(remainder(positions_, page), 2), {-1, 1});
}

bool Pass::has(const std::string& name) const {
  return checkpoint_.weights.contains(name + ".weight");
}

Tensor Pass::weight(const std::string& name, const Shape& shape, DType dtype) {
  const auto found = checkpoint_.weights.find(name);
  if (found == checkpoint_.weights.end()) refuse("it lacks the weight that GGUF calls {}", name);
  const Weight& stored = found->second;
  if (stored.shape != shape) {
    refuse("the weight {:?} has the shape [{}], where the model's sizes call for [{}]", stored.name,
           fmt::join(stored.shape, ", "), fmt::join(shape, ", "));
  }
  used_.insert(name);
  Tensor result = stored.encoding.empty() ? astype(stored.data, dtype)
                                          : dequantize({stored.data, stored.encoding}, dtype);
  if (stored.is_transposed) result = transpose(result);
  if (stored.interleaved > 0) {
    const Shape pairs{shape[0] / stored.interleaved, stored.interleaved / 2, 2, -1};
    result = reshape(transpose(reshape(result, pairs), {0, 2, 1, 3}), shape);
  }
  return stored.lacks_one ? result + 1 : result;
}

void Pass::require_all_weights_used() const {
  for (const auto& [name, weight] : checkpoint_.weights) {
    if (!used_.contains(name))
      refuse("it has the weight {:?}, which is no part of {}", weight.name, config().architecture);
  }
}

Tensor Pass::look_up(const std::string& name, std::int64_t rows, const Tensor& indices) {
  const Tensor table = weight(name + ".weight", {rows, config().width}, precision_.operands);
  return astype(take(table, indices, 0, IndexMode::fill), f32);
}

Tensor Pass::linear(const std::string& name, const Tensor& x, std::int64_t outputs) {
  const Tensor matrix = weight(name + ".weight", {outputs, features_of(x)}, precision_.operands);
  const Tensor y = astype(matmul(astype(x, precision_.operands), transpose(matrix)), f32);
  const bool has_bias = checkpoint_.weights.contains(name + ".bias");
  return has_bias ? y + weight(name + ".bias", {outputs}, f32) : y;
}

Tensor Pass::rms_norm(const std::string& name, const Tensor& x) {
  const Tensor scale = 1 / sqrt(mean(x * x, {-1}, true) + config().epsilon);
  return x * scale * weight(name + ".weight", {features_of(x)}, f32);
}

Tensor Pass::layer_norm(const std::string& name, const Tensor& x) {
  const Shape shape{features_of(x)};
  return frit::layer_norm(x, config().epsilon) * weight(name + ".weight", shape, f32) +
         weight(name + ".bias", shape, f32);
}

Tensor Pass::experts(const std::string& name, std::int64_t outputs, std::int64_t inputs) {
  if (has(name))
    return weight(name + ".weight", {config().experts, outputs, inputs}, precision_.operands);
  std::vector<Tensor> each;
  for (std::int64_t expert = 0; expert < config().experts; ++expert) {
    each.push_back(
        weight(fmt::format("{}.weight.{}", name, expert), {outputs, inputs}, precision_.operands));
  }
  return stack(each);
}

Tensor Pass::rotate(std::int64_t layer, const Tensor& x) {
  const std::int64_t half = config().head_size / 2;
  const std::optional<Rotation>& local = config().window_rotation;
  const Rotation& rotation = local && config().windows[layer] > 0 ? *local : config().rotation;
  const auto [turn, is_new] = turns_.try_emplace(&rotation);
  auto& [cosines, sines] = turn->second;
  if (is_new) {
    Tensor rates = tensor(frequencies_of(rotation, half), x.device());
    if (has("rope_freqs")) rates = rates / weight("rope_freqs.weight", {half}, f32);
    const Tensor angles = expand_dims(expand_dims(astype(positions_, f32), 2), 3) * rates;
    const Tensor sine = sin(angles) * gain_of(rotation);
    cosines = expand_dims(cos(angles) * gain_of(rotation), 3);
    sines = stack({-sine, sine}, 3);
  }
  const Tensor halves = in_heads(x, half);
  return reshape(halves * cosines + flip(halves, 3) * sines, sizes_of(x));
}

Tensor Pass::cached(const Tensor& pool, const Tensor& added) {
  const Sizes sizes = sizes_of(pool);
  const Shape rows{-1, config().head_size};
  pool.assign(reshape(
      put_along_axis(reshape(pool, rows), slots_, astype(reshape(added, rows), pool.dtype()), 0,
                     Combine::replace_distinct, IndexMode::fill),
      sizes));
  const Sizes table = sizes_of(table_);
  const Tensor pages = transpose(take(pool, table_, 0, IndexMode::fill), {0, 2, 1, 3, 4});
  return astype(reshape(pages, {table[0], sizes[1], table[1] * sizes[2], sizes[3]}),
                precision_.operands);
}

Tensor Pass::attend(std::int64_t layer, const Tensor& query, const Tensor& key,
                    const Tensor& value) {
  const Tensor keys = cached(cache_.at(2 * layer), key);
  const Tensor values = cached(cache_.at(2 * layer + 1), value);
  const std::int64_t window = config().windows[layer];
  const auto [mask, is_new] = masks_.try_emplace(window);
  if (is_new) {
    const Tensor own = expand_dims(expand_dims(positions_, 1), 3);
    const Tensor other = arange(sizes_of(keys)[2], i64, query.device());
    mask->second = window == 0 ? other <= own : (other <= own) & (other > own - window);
  }
  const double divisor =
      config().score_divisor > 0 ? config().score_divisor : static_cast<double>(config().head_size);
  const Tensor mixed = attention(transpose(astype(query, precision_.operands), {0, 2, 1, 3}), keys,
                                 values, {.mask = mask->second, .scale = 1 / std::sqrt(divisor)});
  const Sizes sizes = sizes_of(query);
  return reshape(transpose(mixed, {0, 2, 1, 3}), {sizes[0], sizes[1], sizes[2] * sizes[3]});
}

Tensor in_heads(const Tensor& x, std::int64_t head_size) {
  Sizes sizes = sizes_of(x);
  sizes.back() = sizes.back() / head_size;
  sizes.emplace_back(head_size);
  return reshape(x, sizes);
}

Tensor silu(const Tensor& x) { return x * sigmoid(x); }

}  // namespace frit::llm
