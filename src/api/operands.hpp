#pragma once

#include "api/access.hpp"
#include "ops/ops.hpp"

/// What the public operations share as they wrap those of src/ops/.
namespace frit::api {

/// A result on the device of `source`.
inline Tensor like(const Tensor& source, ir::Value value) {
  return Access::wrap(std::move(value), source.device());
}

/// A result on the device that the tensors share.
inline Tensor among(const std::vector<Tensor>& sources, ir::Value value) {
  return Access::wrap(std::move(value), common_device(sources));
}

inline ir::Values values_of(const std::vector<Tensor>& tensors) {
  ir::Values values;
  for (const Tensor& tensor : tensors) values.push_back(value_of(tensor));
  return values;
}

inline int axis_of(std::string_view name, const Tensor& tensor, int64_t axis) {
  return ops::resolve_axis(name, axis, tensor.rank());
}

inline Sizes closed(const Shape& shape) { return {shape.begin(), shape.end()}; }

inline ir::Shape exprs_of(const Sizes& sizes) {
  ir::Shape shape;
  for (const Size& size : sizes) shape.push_back(Access::expr(size));
  return shape;
}

inline ir::Shape checked_sizes(std::string_view name, const Sizes& shape) {
  ir::Shape sizes = exprs_of(shape);
  ops::check_shape(name, sizes);
  return sizes;
}

inline ir::Shape checked_shape(std::string_view name, const Shape& shape) {
  ir::Shape sizes = ir::to_shape(shape);
  ops::check_shape(name, sizes);
  return sizes;
}

}  // namespace frit::api
