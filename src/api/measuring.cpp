#include "api/measuring.hpp"

#include "api/operands.hpp"
#include "ops/tracing.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::api {

Size measured_size(const Tensor& count) {
  if (runtime::Trace::current() == nullptr) return count.item<int64_t>();
  const ir::Value number = value_of(count);
  return Access::wrap(ops::Tracing::measure(
      Digest().add(number->serial), [&] { return number; }, ops::Tracing::Sign::natural));
}

void refuse_if_any(const Tensor& faults, std::string_view message) {
  if (runtime::Trace::current() == nullptr) {
    if (any(faults).item<bool>()) refuse("{}", message);
    return;
  }
  // A run refuses a negative size, and with a subject that is a sentence says only that.
  ops::Tracing::add_effect(ir::control_node(
      ir::Primitive::measure,
      {.symbols = {ops::Tracing::new_size()}, .subject = fmt::format("{}.", message)},
      {value_of(-astype(any(faults), i64))}));
}

Tensor true_positions(const Tensor& mask) {
  const Tensor truths = astype(mask, boolean);
  if (runtime::Trace::current() != nullptr) {
    const ir::Expr total = Access::expr(measured_size(sum(truths)));
    return like(mask, ops::true_positions(value_of(flatten(truths)), total));
  }
  // The host must wait for the count anyway, and its own search compiles nothing for each count.
  const ir::Array elements = download(truths);
  const std::byte* bytes = elements.data.get();
  std::vector<int64_t> positions;
  for (int64_t position = 0, size = elements.size(); position < size; ++position) {
    if (bytes[position] != std::byte{0}) positions.push_back(position);
  }
  return tensor(positions, mask.device());
}

}  // namespace frit::api
