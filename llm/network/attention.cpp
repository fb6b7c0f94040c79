#include "network/attention.hpp"

#include <cmath>
#include <frit/nn_ops.hpp>
#include <limits>

#include "network/rotation.hpp"

namespace frit::llm {
namespace {

/// Each sequence's pages, as [sequences, heads, 1, tokens, features].
Tensor pages_in(const Tensor& pool, const Tensor& table, DType dtype) {
  const Sizes sizes = sizes_of(pool), rows = sizes_of(table);
  const Tensor pages = transpose(take(pool, table, 0, IndexMode::fill), {0, 2, 1, 3, 4});
  return astype(reshape(pages, {rows[0], sizes[1], 1, rows[1] * sizes[2], sizes[3]}), dtype);
}

}  // namespace

Tensor positions_of(const Places& places, const Size& tokens) {
  return astype(expand_dims(places.starts, 1), i64) + arange(tokens, i64, places.starts.device());
}

Tensor slots_of(const Places& places, const Tensor& positions, std::int64_t page_tokens) {
  const Tensor pages =
      take_along_axis(places.table, floor_divide(positions, page_tokens), 1, IndexMode::fill);
  return stack({pages, astype(remainder(positions, page_tokens), u16)}, 2);
}

Tensor turns_of(Pass& pass, const Rotation& rotation, const Tensor& positions) {
  const std::int64_t pairs = pass.config().head_size / 2;
  Tensor rates = tensor(frequencies_of(rotation, pairs), positions.device());
  if (pass.has("rope_freqs")) rates = rates / pass.weight("rope_freqs.weight", {pairs}, f32);
  const Tensor angles = expand_dims(astype(positions, f32), 2) * rates;
  return stack({cos(angles), sin(angles)}, 2) * gain_of(rotation);
}

Tensor last_token(const Tensor& x) {
  const Tensor last = (sizes_of(x)[1] - 1).to_tensor(i64, x.device());
  return expand_dims(take(x, last, 1, IndexMode::fill), 1);
}

Tensor in_heads(const Tensor& x, std::int64_t head_size) {
  Sizes sizes = sizes_of(x);
  sizes.back() = sizes.back() / head_size;
  sizes.emplace_back(head_size);
  return reshape(x, sizes);
}

Tensor Attention::needed(const Tensor& x) const { return is_final ? last_token(x) : x; }

Tensor Attention::rotate(const Tensor& x) const {
  const Tensor halves = in_heads(x, sizes_of(turns)[3].value()), both = expand_dims(turns, 2);
  const Tensor signs = astype(expand_dims(arange(2, i32, x.device()), 1) * 2 - 1, f32);
  return reshape(slice(halves, 3, 0, 1) * both + slice(halves, 3, 1) * flip(both, 3) * signs,
                 sizes_of(x));
}

Tensor Attention::attend(const Pass& pass, const Tensor& query, const Tensor& key,
                         const Tensor& value) const {
  const Config& config = pass.config();
  const DType operands = pass.operands();
  const auto append = [&](const Tensor& pool, const Tensor& added) {
    const Tensor heads = arange(config.key_heads, i64, pool.device());
    pool.assign(put_at(pool, {slice(slots, 2, 0, 1), heads, slice(slots, 2, 1)}, added,
                       Combine::replace_distinct, IndexMode::fill));
  };
  // The rest of a page meets weights of 0, so the cache holds only finite values. Any other makes
  // its key NaN instead, which shows in the results of the sequence that it belongs to.
  constexpr double largest_f16 = 65504, nearly_largest_bf16 = 3e38;
  const Tensor is_finite =
      abs(value) <= (values.dtype() == f16 ? largest_f16 : nearly_largest_bf16);
  append(keys, where(is_finite, key, std::numeric_limits<double>::quiet_NaN()));
  append(values, where(is_finite, value, 0));

  const Sizes sizes = sizes_of(query);
  const Sizes groups{sizes[0], sizes[1], config.key_heads, config.heads / config.key_heads,
                     sizes[3]};
  const Tensor products =
      matmul(transpose(reshape(astype(query, operands), groups), {0, 2, 3, 1, 4}),
             transpose(pages_in(keys, places.table, operands), {0, 1, 2, 4, 3}));
  const Tensor own = reshape(positions_of(places, sizes[1]), {sizes[0], 1, 1, sizes[1], 1});
  const Tensor other = arange(sizes_of(products)[4], i64, query.device());
  const Tensor sees = window == 0 ? other <= own : (other <= own) & (other > own - window);
  const double divisor =
      config.score_divisor > 0 ? config.score_divisor : static_cast<double>(config.head_size);
  const Tensor scores = where(sees, astype(products, f32) * (1 / std::sqrt(divisor)),
                              -std::numeric_limits<double>::infinity());
  const Tensor mixed =
      matmul(astype(softmax(scores), operands), pages_in(values, places.table, operands));
  return needed(
      reshape(transpose(mixed, {0, 3, 1, 2, 4}), {sizes[0], sizes[1], sizes[2] * sizes[3]}));
}

}  // namespace frit::llm
