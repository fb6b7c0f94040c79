#include "schedule/gpu/scatter_places.hpp"

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::gpu {

ScatterPlaces::ScatterPlaces(const ir::Kernel& scatter, const ir::Buffers& buffers)
    : indices_(scatter.stores.at(0).indices) {
  ir::Exprs digits;
  for (int d = 0; d < count(indices_); ++d) {
    if ((indices_[d]->uses & ir::axis_mask(scatter.inner)) == 0) {
      has_own_rows = has_own_rows && (indices_[d]->op == ir::Op::axis || indices_[d].known());
      continue;
    }
    dimensions_.push_back(d);
    digits.push_back(indices_[d]);
    sizes_.push_back(buffers[scatter.stores[0].buffer].shape[d]);
  }
  key = ir::flatten(digits, sizes_);
  total = ir::product(sizes_);
  has_own_rows = has_own_rows && used_by(key, scatter.outer) == scatter.outer;
}

ir::Exprs ScatterPlaces::indices_of(const ir::Expr& number) const {
  ir::Exprs indices = indices_;
  const ir::Exprs digits = ir::unflatten(number, sizes_);
  for (int i = 0; i < count(digits); ++i) indices[dimensions_[i]] = digits[i];
  return indices;
}

}  // namespace frit::schedule::gpu
