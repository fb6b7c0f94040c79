#pragma once

#include "schedule/gpu/operand.hpp"

namespace frit::schedule::gpu {

/// Attention's keys or values, as a tensor map describes them.
struct Keys {
  Operand operand;
  /// If they lie in pages that a table names: the keys of a page, or else 0.
  int64_t page_size = 0;
  ir::Expr page;    ///< the axis that stands for a page in `operand`
  ir::Expr lookup;  ///< its value for a key, or -1 where the keys are zeros
};

/// Each gives nothing if no tensor map can describe them.
std::optional<Keys> describe_keys(const ir::Kernel& kernel, const ir::Buffers& buffers);
std::optional<Keys> describe_values(const ir::Kernel& kernel, const ir::Buffers& buffers);

}  // namespace frit::schedule::gpu
