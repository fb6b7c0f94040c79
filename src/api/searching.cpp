#include "ops/searching.hpp"

#include <frit/size.hpp>

#include "api/measuring.hpp"
#include "api/operands.hpp"
#include "support/error.hpp"

// The public operations that find elements.
namespace frit {
namespace {

/// Two operands as tensors of their common type, each with its own shape.
std::pair<Tensor, Tensor> in_common_type(std::string_view name, const Operand& a,
                                         const Operand& b) {
  const Tensor *first = std::get_if<Tensor>(&a.value), *second = std::get_if<Tensor>(&b.value);
  if (first == nullptr && second == nullptr) refuse("{}: needs a tensor, but got numbers", name);
  const Device device = (first != nullptr ? first : second)->device();
  const DType dtype = first != nullptr && second != nullptr
                          ? ops::promote(name, first->dtype(), second->dtype())
                          : maximum(a, b).dtype();
  const auto converted = [&](const Operand& operand, const Tensor* given) {
    return given != nullptr ? astype(*given, dtype) : full({}, operand, dtype, device);
  };
  return {converted(a, first), converted(b, second)};
}

}  // namespace

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right) {
  ops::check_rank("searchsorted", api::value_of(sorted), 1, 1);
  const auto [table, wanted] = in_common_type("searchsorted", sorted, values);
  return api::among({table, wanted},
                    ops::search_sorted(api::value_of(table), api::value_of(wanted), right));
}

Tensor isin(const Operand& elements, const Operand& candidates) {
  const auto [wanted, given] = in_common_type("isin", elements, candidates);
  const Tensor table = sort(flatten(given)), places = searchsorted(table, wanted);
  return (places < sizes_of(table)[0].to_tensor(i64, table.device())) &
         (take(table, places, 0, IndexMode::fill) == wanted);
}

std::vector<Tensor> nonzero(const Tensor& x) {
  if (x.rank() == 0) refuse("nonzero: a tensor of rank 0 has no coordinates");
  const Sizes shape = sizes_of(x);
  Tensor positions = api::true_positions(x);
  std::vector<Tensor> coordinates(shape.size());
  for (int axis = count(shape) - 1; axis > 0; --axis) {
    const Tensor size = shape[axis].to_tensor(i64, x.device());
    coordinates[axis] = remainder(positions, size);
    positions = floor_divide(positions, size);
  }
  coordinates[0] = positions;
  return coordinates;
}

Unique unique(const Tensor& x) {
  constexpr IndexMode in_range = IndexMode::fill;
  const Tensor flat = flatten(x), order = argsort(flat), sorted = take(flat, order, 0, in_range);
  const Size length = sizes_of(flat)[0];
  const Tensor places = arange(length, i64, x.device());
  const Tensor starts = (places == 0) | (sorted != take(sorted, places - 1, 0, in_range));
  eval({order, sorted, starts});
  const Tensor begins = api::true_positions(starts);
  const Tensor ends =
      slice(concatenate({begins, expand_dims(length.to_tensor(i64, x.device()), 0)}), 0, 1);
  const Tensor groups =
      put_along_axis(places, order, cumsum(starts, 0) - 1, 0, Combine::replace_distinct, in_range);
  return {take(sorted, begins, 0, in_range), take(order, begins, 0, in_range),
          api::like(x, ops::reshape_to(api::value_of(groups), api::value_of(x)->shape)),
          ends - begins};
}

Tensor repeat(const Tensor& x, const Tensor& counts, int axis) {
  const int along = api::axis_of("repeat", x, axis);
  if (!is_integer(counts.dtype()) || counts.rank() > 1) {
    refuse("repeat: the counts must be a vector of integers, but are {}",
           ops::describe(api::value_of(counts)));
  }
  const Tensor each = broadcast_to(astype(counts, i64), Sizes{sizes_of(x)[along]});
  // With this limit the total cannot wrap around unnoticed.
  api::refuse_if_any(
      (each < 0) | (each > ops::max_elements) | (cumsum(each, 0) > ops::max_elements),
      "repeat: a count is negative, or they add up to more than 2^48");
  const Tensor places = arange(api::measured_size(sum(each)), i64, counts.device());
  return take(x, searchsorted(cumsum(each, 0), places, true), along, IndexMode::fill);
}

}  // namespace frit
