#include "api/open_sizes.hpp"

#include <algorithm>

#include "ops/shape.hpp"
#include "support/error.hpp"

namespace frit::api {

void check_open_axes(const std::vector<OpenAxis>& axes, int parameters) {
  for (const OpenAxis& open : axes) {
    if (open.parameter < 0 || open.parameter >= parameters)
      refuse("jit: an open axis is of the parameter {}, which the function lacks", open.parameter);
    if (open.name.starts_with('#'))
      refuse("jit: the name of an open axis cannot begin with '#', as '{}' does", open.name);
    constexpr int64_t largest = int64_t{1} << 31;
    if (open.range &&
        (open.range->low < 0 || open.range->high < open.range->low || open.range->high > largest))
      refuse("jit: the range {}..{} of an open axis must rise, within 0..2^31", open.range->low,
             open.range->high);
  }
}

const Shape& OpenSizes::add(const std::vector<OpenAxis>& axes, int parameter, int position,
                            const Shape& shape, ir::SymbolValues& symbols) {
  const int rank = count(shape);
  outline_ = shape;
  for (int number = 0; number < count(axes); ++number) {
    const OpenAxis& open = axes[number];
    if (open.parameter != parameter) continue;
    if (open.axis < -rank || open.axis >= rank) {
      refuse("jit: axis {} of the parameter {} is open, but a tensor there has the rank {}",
             open.axis, parameter, rank);
    }
    const int axis = open.axis < 0 ? open.axis + rank : open.axis;
    if (outline_[axis] < 0)
      refuse("jit: axis {} of the parameter {} is listed twice as open", axis, parameter);
    name_ = open.name;
    if (name_.empty()) name_ = fmt::format("input{}.{}", position, axis);
    ir::SymbolValues::value_type& symbol = *symbols.try_emplace(name_).first;
    if (symbol.second != shape[axis] && std::ranges::count(sizes_, &symbol, &Entry::symbol) > 0) {
      refuse("jit: '{}' is {} in the parameter {}, but {} elsewhere", name_, shape[axis], parameter,
             symbol.second);
    }
    if (open.range && (shape[axis] < open.range->low || shape[axis] > open.range->high)) {
      refuse("jit: '{}' is {} in the parameter {}, which is outside its range {}..{}", name_,
             shape[axis], parameter, open.range->low, open.range->high);
    }
    symbol.second = shape[axis];
    sizes_.push_back({position, axis, rank, &symbol, open.range});
    outline_[axis] = -1 - number;
  }
  return outline_;
}

ir::SymbolValues OpenSizes::values() const {
  ir::SymbolValues all;
  for (const Entry& entry : sizes_) all.insert(*entry.symbol);
  return all;
}

ir::Value OpenSizes::input_for(int position, const runtime::Handle& tensor) const {
  return tensor->describe([&](DType dtype, const Shape& sizes, const Shape& /*strides*/) {
    ir::Shape shape = ir::to_shape(sizes);
    for (const Entry& entry : sizes_) {
      if (entry.position != position) continue;
      std::optional<Range> range;
      for (const Entry& other : sizes_) {
        if (other.symbol == entry.symbol && other.range) range = other.range;
      }
      if (range) {
        shape[entry.axis] = ir::symbol(entry.symbol->first, range->low, range->high);
        continue;
      }
      // A guess, which only the speed depends on.
      const Entry& first = *std::ranges::find(sizes_, entry.symbol, &Entry::symbol);
      const bool is_batch = first.axis == 0 && first.rank >= 3;
      shape[entry.axis] = ir::open_symbol(entry.symbol->first, 0,
                                          is_batch ? ops::typical_batch : ops::typical_length);
    }
    return ir::input(dtype, shape);
  });
}

}  // namespace frit::api
