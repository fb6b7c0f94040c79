#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

namespace frit::plan {

/// Numbers from the host that reach kernels as arguments, through one symbol each.
struct Scalars {
  std::string name;
  DType dtype = f32;
  int64_t length = -1;  ///< of a vector
  int first = 0;        ///< the number of its first symbol

  [[nodiscard]] int64_t size() const { return length < 0 ? 1 : length; }
  [[nodiscard]] ir::Shape shape() const { return length < 0 ? ir::Shape() : ir::Shape{length}; }
  [[nodiscard]] ir::Value value() const;
  /// Allocates nothing once the symbols are in `values`.
  void bind(const void* numbers, ir::SymbolValues& values) const;
};

constexpr int64_t longest_scalar_vector = 64;

}  // namespace frit::plan
