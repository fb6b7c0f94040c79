#include <frit/grad.hpp>

#include "weights.hpp"

namespace frit::nn {
namespace {

void require_one_shape(std::string_view name, const Tensor& x, const Tensor& target) {
  if (sizes_of(x) != sizes_of(target))
    refuse("{}: {} and {} differ in shape", name, describe(x), describe(target));
}

Tensor mean_loss(const Tensor& losses, const Tensor& x, const Tensor& target) {
  return astype(mean(losses), float_type(result_type(x.dtype(), target.dtype())));
}

}  // namespace

Tensor cross_entropy(const Tensor& logits, const Tensor& labels, std::int64_t ignore_index,
                     double label_smoothing) {
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    refuse("cross_entropy: the label smoothing {} is not in [0, 1]", label_smoothing);
  const Sizes shape = sizes_of(logits);
  if (shape.empty() || Sizes(shape.begin(), shape.end() - 1) != sizes_of(labels) ||
      !is_integer(labels.dtype())) {
    refuse("cross_entropy: the labels {} must be integers, one per row of {}", describe(labels),
           describe(logits));
  }
  const Tensor counts = labels.dtype() == u64 && ignore_index < 0
                            ? broadcast_to(ones({}, boolean, labels.device()), sizes_of(labels))
                            : astype(labels, i64) != ignore_index;
  const Tensor classes =
      checked_positions(where(counts, labels, 0), logits, -1, "cross_entropy: label");
  const Tensor rows = wide(logits);
  const Tensor is_label =
      arange(shape.back(), i64, logits.device()) == expand_dims(astype(classes, i64), -1);
  // The largest logit cancels, so it needs no gradient. A row that is ignored may hold anything.
  const Tensor shifted =
      where(expand_dims(counts, -1), rows - stop_gradient(max(rows, {-1}, true)), 0);
  const Tensor total = log(sum(exp(shifted), {-1}));
  Tensor chosen = sum(where(is_label, shifted, 0), {-1});
  if (label_smoothing > 0)
    chosen = (1 - label_smoothing) * chosen + label_smoothing * mean(shifted, {-1});
  const Tensor losses = where(counts, total - chosen, 0);
  return astype(sum(losses) / sum(astype(counts, losses.dtype())), float_type(logits.dtype()));
}

Tensor mse_loss(const Tensor& x, const Tensor& target) {
  require_one_shape("mse_loss", x, target);
  return mean_loss(pow(wide(x) - wide(target), 2), x, target);
}

Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target) {
  require_one_shape("binary_cross_entropy", probabilities, target);
  constexpr double least = -100;
  const auto bounded_log = [](const Tensor& p) {
    return where(p == 0, least, maximum(log(where(p == 0, 1, p)), least));
  };
  const Tensor p = wide(probabilities), y = astype(target, float_type(p.dtype()));
  return mean_loss(-y * bounded_log(p) - (1 - y) * bounded_log(1 - p), probabilities, target);
}

Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target) {
  require_one_shape("binary_cross_entropy_with_logits", logits, target);
  const Tensor x = wide(logits), y = astype(target, float_type(x.dtype()));
  // One choice for both terms keeps the slope right at 0.
  const Tensor is_positive = x > 0;
  return mean_loss(where(is_positive, 1 - y, -y) * x + log1p(exp(where(is_positive, -x, x))),
                   logits, target);
}

Tensor kl_div(const Tensor& log_probabilities, const Tensor& target) {
  require_one_shape("kl_div", log_probabilities, target);
  if (target.rank() == 0) refuse("kl_div: {} has no axis of classes", describe(target));
  const Tensor p = wide(target), is_absent = p == 0;
  const Tensor terms =
      p * (log(where(is_absent, 1, p)) - where(is_absent, 0, wide(log_probabilities)));
  return mean_loss(sum(terms, {-1}), log_probabilities, target);
}

}  // namespace frit::nn
