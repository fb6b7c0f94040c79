#pragma once

#include "ir/kernel.hpp"

/// Copies of a convolution's input that tensor cores can read through windows. They are several
/// times smaller than a copy of the windows themselves.
namespace frit::kernel::gpu {

/// A contraction's sum of left * right over `inner`.
struct Sum {
  ir::Expr left, right;
  ir::Exprs inner;
};

/// Each returns an equal sum and appends the map that makes the copy, if the input suits it.
std::optional<Sum> copy_channels_last(const Sum& sum, DType dtype, ir::Program& program,
                                      std::vector<ir::Kernel>& kernels);
/// For an input with few channels, such as a picture. The pixels under one row of the window are
/// adjacent in the copy, and become one axis of channels that overlaps the next window's.
std::optional<Sum> copy_window_rows(const Sum& sum, DType dtype, int free_axis,
                                    ir::Program& program, std::vector<ir::Kernel>& kernels);

}  // namespace frit::kernel::gpu
