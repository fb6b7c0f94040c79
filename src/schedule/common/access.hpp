#pragma once

#include "schedule/common/builder.hpp"

/// Plugs a kernel's fused expressions into a skeleton's loops.
namespace frit::schedule {

/// Rewrites every load and store to have one index, the offset in its buffer.
ir::Kernel flatten_accesses(const ir::Kernel& kernel, const ir::Buffers& buffers);
ir::Expr flatten_accesses(const ir::Expr& expr, const ir::Buffers& buffers);

/// For a flattened map or reduce kernel: splits axes that are used through a quotient and a
/// remainder, and merges neighbours that every access walks as one.
ir::Kernel simplify_axes(const ir::Kernel& kernel);

/// The same for the inner axes alone. Their row-major order stays as it is.
ir::Kernel simplify_inner_axes(const ir::Kernel& kernel);

/// Where in a kernel's axes a skeleton stands. One axis may be bound to `start + ir::lane(lanes)`.
struct Point {
  ir::Bindings bindings;  ///< for axes, and for the results of reductions
  int lanes = 1;
  ir::Expr valid = ir::truth(true);  ///< false for lanes or threads past the end of an axis
};

/// Turns flattened Kernel expressions into Loop expressions: binds the axes, vectorises along the
/// lane, converts between storage and compute types and fuses multiply-adds.
class Access {
 public:
  /// `expand` may replace operations that the target lacks; see passes::expand_math.
  /// With `shuffles`, lanes that read nearby elements load whole vectors and pick from those.
  Access(Builder& builder, ir::Rule expand = nullptr, bool shuffles = false)
      : builder_(builder), expand_(std::move(expand)), shuffles_(shuffles) {}

  /// The value at `point`, with point.lanes lanes.
  [[nodiscard]] ir::Expr value(const ir::Expr& expr, const Point& point) const;
  void store(const ir::Store& store, const Point& point) const;
  /// The stores share the work of lowering what they have in common.
  void store(const std::vector<ir::Store>& stores, const Point& point) const;
  /// The same at several points, whose operations alternate so that their latencies overlap.
  void store_in_step(const std::vector<ir::Store>& stores, const std::vector<Point>& points) const;
  /// Vectorises an expression whose axes are already bound. It stays scalar if all lanes agree.
  [[nodiscard]] ir::Expr vectorize(const ir::Expr& bound, int lanes) const;

 private:
  Builder& builder_;
  ir::Rule expand_;
  bool shuffles_;
};

}  // namespace frit::schedule
