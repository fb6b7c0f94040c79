#pragma once

#include "ir/kernel.hpp"

/// Copies of a convolution's input that tensor cores can read through windows. They are several
/// times smaller than a copy of the windows themselves.
namespace frit::schedule::gpu {

/// A contraction's sum of left * right over `inner`.
struct Sum {
  ir::Expr left, right;
  ir::Exprs inner;
};

/// If the input suits it, appends to `kernels` a map that copies the input with its channels last,
/// and returns an equal sum that reads the copy.
std::optional<Sum> copy_channels_last(const Sum& sum, DType dtype, ir::Program& program,
                                      std::vector<ir::Kernel>& kernels);
/// Like copy_channels_last, for an input with few channels, such as a picture. The copy holds the
/// columns of the windows side by side along the last of `rows`, so that a whole window is one run,
/// which overlaps the next. The copy engine takes as long for a short run as for a full panel.
std::optional<Sum> copy_window_rows(const Sum& sum, const ir::Exprs& rows, DType dtype,
                                    int free_axis, ir::Program& program,
                                    std::vector<ir::Kernel>& kernels);
/// Like copy_channels_last, where one line of a window fits a panel, and so can be one run.
std::optional<Sum> copy_window_lines(const Sum& sum, const ir::Exprs& rows, DType dtype,
                                     int free_axis, ir::Program& program,
                                     std::vector<ir::Kernel>& kernels);

}  // namespace frit::schedule::gpu
