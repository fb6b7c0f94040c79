#include "api/key.hpp"

#include <algorithm>

#include "api/operands.hpp"
#include "ops/tracing.hpp"
#include "support/error.hpp"

namespace frit::api {
namespace {

template <class... Args>
[[noreturn]] void refuse_key(fmt::format_string<Args...> format, Args&&... args) {
  throw IndexError(fmt::vformat(format, fmt::make_format_args(args...)));
}

/// The shape of an item that is a mask.
std::optional<ir::Shape> mask_shape_of(const Index& item) {
  if (const auto* array = std::get_if<IndexArray>(&item.value); array != nullptr && array->is_mask)
    return ir::to_shape(array->shape);
  if (const auto* mask = std::get_if<Tensor>(&item.value);
      mask != nullptr && mask->dtype() == boolean)
    return exprs_of(sizes_of(*mask));
  return std::nullopt;
}

int axes_taken_by(const Index& item) {
  if (const std::optional<ir::Shape> shape = mask_shape_of(item)) return count(*shape);
  return std::holds_alternative<NewAxis>(item.value) || std::holds_alternative<Ellipsis>(item.value)
             ? 0
             : 1;
}

bool is_array_item(const Index& item) {
  return std::holds_alternative<Tensor>(item.value) ||
         std::holds_alternative<IndexArray>(item.value);
}

void check_filled(const IndexArray& array) {
  if (ir::product(checked_shape("an index", array.shape)).known() != std::ssize(array.elements)) {
    refuse("an index: {} elements do not fill the shape {}", array.elements.size(),
           ir::to_string(ir::to_shape(array.shape)));
  }
}

void check_mask_fits(const ir::Shape& mask, const ir::Shape& sizes) {
  if (!ops::same_shape(mask, sizes)) {
    refuse_key("the mask of shape {} does not fit the sizes {}", ir::to_string(mask),
               ir::to_string(sizes));
  }
}

/// Takes the items of a key in turn.
class KeyReader {
 public:
  KeyReader(const Tensor& x, IndexMode mode) : x_(x), sizes_(exprs_of(sizes_of(x))), mode_(mode) {}

  Selection read(const Key& key) {
    int spare = count(sizes_), ellipses = 0;
    for (const Index& item : key) {
      spare -= axes_taken_by(item);
      ellipses += std::holds_alternative<Ellipsis>(item.value) ? 1 : 0;
    }
    if (ellipses > 1) refuse_key("an index can have only one ellipsis");
    if (spare < 0)
      refuse_key("{} indices are too many for rank {}", count(sizes_) - spare, count(sizes_));
    // Beside arrays, positions count as arrays.
    const bool has_arrays = std::ranges::any_of(key, is_array_item);
    int last_member = -1;
    for (int number = 0; number < count(key); ++number) {
      const Index& item = key[number];
      if (is_array_item(item) || (has_arrays && std::holds_alternative<Size>(item.value))) {
        if (last_member < 0) found_.group_place = count(found_.shape);
        found_.group_leads |= last_member >= 0 && last_member != number - 1;
        last_member = number;
      }
      add_item(item, spare);
    }
    while (axis() < count(sizes_)) add_slice({});
    place_group();
    return std::move(found_);
  }

 private:
  [[nodiscard]] int axis() const { return count(found_.picks); }

  void add_item(const Index& item, int spare) {
    if (const std::optional<ir::Shape> shape = mask_shape_of(item)) return add_mask(item, *shape);
    if (const auto* position = std::get_if<Size>(&item.value)) return add_position(*position);
    if (const auto* slice = std::get_if<Slice>(&item.value)) return add_slice(*slice);
    if (const auto* indices = std::get_if<Tensor>(&item.value)) return add_tensor(*indices);
    if (const auto* indices = std::get_if<IndexArray>(&item.value)) return add_known(*indices);
    if (std::holds_alternative<NewAxis>(item.value)) return found_.shape.push_back(1);
    for (int whole = 0; whole < spare; ++whole) add_slice({});
  }

  void check_position(const ir::Expr& index) const {
    const ir::Expr& size = sizes_[axis()];
    const bool is_far = index->high < -ops::max_elements || index->low > ops::max_elements;
    if (is_far || !ops::Tracing::expect(ir::in_range(index + size, size * 2))) {
      refuse_key(
          "index {} is out of range for axis {} of size {}", ir::to_string(index), axis(),
          ops::Tracing::is_measured(size) ? ir::to_string(size) : std::to_string(pinned(size)));
    }
  }

  void add_position(const Size& position) {
    const ir::Expr index = Access::expr(position);
    check_position(index);
    found_.picks.push_back(
        {.kind = Pick::Kind::position,
         .start = ir::select(ir::less(index, 0), index + sizes_[axis()], index)});
  }

  void add_slice(const Slice& slice) {
    if (slice.step == 0) refuse("the step of a slice cannot be zero");
    const ir::Expr& size = sizes_[axis()];
    const int64_t step = std::clamp(slice.step, -ops::max_elements, ops::max_elements);
    const int64_t far = step > 0 ? ops::max_elements + 1 : -ops::max_elements - 1;
    const ops::Span span = !slice.start && !slice.stop && step == 1
                               ? ops::Span{0, size}
                               : ops::span_of_slice(size, Access::expr(slice.start.value_or(-far)),
                                                    Access::expr(slice.stop.value_or(far)), step);
    found_.picks.push_back(
        {.start = span.start,
         .length = span.length,
         .step = step,
         .slice = slice,
         .place = count(found_.shape),
         .is_whole = step == 1 && span.start.known() == 0 && span.length == size});
    found_.shape.push_back(span.length);
  }

  void join_group(const Tensor& indices) {
    common_device({x_, indices});
    const ir::Shape shape = exprs_of(sizes_of(indices));
    try {
      found_.group = ops::broadcast_shapes("an index", found_.group, shape);
    } catch (const InputError&) {
      refuse_key("index arrays of the shapes {} and {} do not broadcast",
                 ir::to_string(found_.group), ir::to_string(shape));
    }
    ++found_.arrays;
  }

  void add_array(const Tensor& indices, bool is_checked) {
    join_group(indices);
    found_.picks.push_back(
        {.kind = Pick::Kind::array, .indices = indices, .is_checked = is_checked});
  }

  void add_tensor(const Tensor& indices) {
    if (!is_integer(indices.dtype()))
      refuse_key("indices must be integers or bools, not {}", name_of(indices.dtype()));
    found_.may_repeat = true;
    add_array(indices, mode_ == IndexMode::fill);
  }

  void add_known(const IndexArray& indices) {
    check_filled(indices);
    if (mode_ == IndexMode::raise && !indices.elements.empty()) {
      const auto [low, high] = std::ranges::minmax(indices.elements);
      check_position(low);
      check_position(high);
    }
    found_.may_repeat = true;
    add_array(tensor(indices.elements, indices.shape, x_.device()), true);
  }

  void add_mask(const Index& item, const ir::Shape& shape) {
    check_mask_fits(shape, ops::part_of(sizes_, axis(), axis() + count(shape)));
    std::vector<Tensor> coordinates;
    if (const auto* mask = std::get_if<Tensor>(&item.value)) {
      coordinates = nonzero(shape.empty() ? expand_dims(*mask, 0) : *mask);
    } else {
      coordinates = known_coordinates(std::get<IndexArray>(item.value));
    }
    if (shape.empty()) return join_group(coordinates[0]);
    for (const Tensor& along : coordinates) add_array(along, true);
  }

  [[nodiscard]] std::vector<Tensor> known_coordinates(const IndexArray& mask) const {
    check_filled(mask);
    const Shape shape = mask.shape.empty() ? Shape{1} : mask.shape;
    std::vector<std::vector<int64_t>> lists(shape.size());
    for (int64_t position = 0; position < std::ssize(mask.elements); ++position) {
      if (mask.elements[position] == 0) continue;
      int64_t rest = position;
      for (int along = count(shape) - 1; along >= 0; rest /= shape[along--])
        lists[along].push_back(rest % shape[along]);
    }
    std::vector<Tensor> coordinates;
    for (const std::vector<int64_t>& list : lists) coordinates.push_back(tensor(list, x_.device()));
    return coordinates;
  }

  void place_group() {
    if (found_.group_leads) found_.group_place = 0;
    for (Pick& pick : found_.picks) {
      if (pick.place >= found_.group_place) pick.place += count(found_.group);
    }
    found_.shape.insert(found_.shape.begin() + found_.group_place, found_.group.begin(),
                        found_.group.end());
    ops::check_shape("an index", found_.shape);
  }

  const Tensor& x_;
  ir::Shape sizes_;
  IndexMode mode_;
  Selection found_;
};

}  // namespace

Selection select(const Tensor& x, const Key& key, IndexMode mode) {
  return KeyReader(x, mode).read(key);
}

std::optional<Tensor> sole_mask(const Tensor& x, const Key& key) {
  std::optional<ir::Shape> shape = key.size() == 1 ? mask_shape_of(key[0]) : std::nullopt;
  if (!shape || count(*shape) > x.rank()) return std::nullopt;
  check_mask_fits(*shape, ops::part_of(exprs_of(sizes_of(x)), 0, count(*shape)));
  Tensor mask;
  if (const auto* known = std::get_if<IndexArray>(&key[0].value)) {
    mask = tensor(std::vector<bool>(known->elements.begin(), known->elements.end()), known->shape,
                  x.device());
  } else {
    mask = std::get<Tensor>(key[0].value);
  }
  return like(mask, ops::expand_dims(value_of(mask), ops::axis_range(count(*shape), x.rank())));
}

}  // namespace frit::api
