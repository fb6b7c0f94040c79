#pragma once

#include <functional>

#include "api/access.hpp"

/// What the public operations share as they take a part of a tensor.
namespace frit::api {

/// Notes that `view` is one of `x` in NumPy, so that a write which it would lose can be refused.
Tensor as_view(Tensor view, const Tensor& x);
Tensor view_of(const Tensor& x, ir::Value value);

/// What `pick` takes from the value of `x`. Where a large `x` must be read at once, the part is
/// computed now, in place of a copy of the whole.
Tensor part_of(const Tensor& x, const Device& device,
               const std::function<ir::Value(const ir::Value&)>& pick);

/// Runs the checks under indices that no result depends on, since they pick no elements.
void check_unused(const ir::Value& indices, const Device& device);

/// As ir::scatter takes it.
ir::Op op_of(Combine combine);

}  // namespace frit::api
