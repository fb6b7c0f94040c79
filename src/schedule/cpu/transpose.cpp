// A map on tiles: vectors go along one axis, and a few of them lie side by side across another. If
// the stores go across, the vectors are transposed in registers.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/lane_picks.hpp"
#include "schedule/cpu/cross_stores.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;

struct TileAxes {
  Expr along, across;
  int width = 0;  ///< vectors in a tile
  bool stores_across = true;
};

std::optional<TileAxes> tile_axes(const Context& context) {
  constexpr int64_t most_cycles = 80;  // a costlier map hides its scattered stores
  constexpr int widest_interleave = 4;
  const ir::Kernel& kernel = context.kernel;
  const int lanes = context.lanes;
  const auto is_plain = [](const ir::Store& store) {
    return store.valid.is_true() && store.combine == ir::Op::constant &&
           !is_narrow_float(store.value->dtype);
  };
  if (kernel.pattern != ir::Pattern::map || kernel.rare_case || kernel.outer.size() < 2 ||
      !std::ranges::all_of(kernel.stores, is_plain) ||
      cycle_estimate(kernel.expressions()) > most_cycles)
    return {};
  // The axis along which all stores take steps of this length.
  const auto axis_with = [&](const Expr& stride) {
    const auto found = std::ranges::find_if(kernel.outer, [&](const Expr& axis) {
      return std::ranges::all_of(kernel.stores, [&](const ir::Store& store) {
        return ir::stride_of(store.indices[0], axis) == stride;
      });
    });
    return found == kernel.outer.end() ? Expr() : *found;
  };
  const auto is_long = [&](const Expr& axis) { return axis && axis->extent->typical >= lanes; };
  const auto is_short = [&](const Expr& axis) {
    return axis->extent.known() && axis->extent->low <= std::min(widest_interleave, lanes - 1);
  };
  const Expr stored = axis_with(1), &last = kernel.outer.back();
  if (!stored) return {};
  if (is_short(stored) && is_long(axis_with(stored->extent)))
    return TileAxes{axis_with(stored->extent), stored, static_cast<int>(stored->extent->low)};
  if (stored == last || !is_long(stored)) return {};
  if (is_long(last)) return TileAxes{last, stored, lanes};
  return TileAxes{stored, last, is_short(last) ? static_cast<int>(last->extent->low) : 1, false};
}

class TransposeSkeleton {
 public:
  TransposeSkeleton(Context& context, TileAxes axes)
      : context_(context), builder_(context.builder), axes_(std::move(axes)) {}

  void emit() {
    // A strip is as wide as a line of the cache, so that each line is written at one go.
    constexpr int64_t line_bytes = 64, fewest = 16, piece = 1024;
    const ir::Kernel& kernel = context_.kernel;
    const auto bytes =
        static_cast<int64_t>(size_of(context_.buffers[kernel.stores[0].buffer].dtype));
    const Expr &length = axes_.along->extent, &breadth = axes_.across->extent;
    const int64_t strip = round_up(std::max(line_bytes / bytes, fewest), axes_.width);
    const Expr strips = ir::ceil_div(breadth, strip), pieces = ir::ceil_div(length, piece);
    Exprs rest = kernel.outer;
    std::erase(rest, axes_.along);
    std::erase(rest, axes_.across);
    const int64_t cycles = cycle_estimate(kernel.expressions()) *
                           std::min(breadth->typical, strip) * std::min(length->typical, piece) /
                           context_.lanes;
    context_.for_share(size_of(rest) * strips * pieces, cycles, [&](const Expr& item) {
      const Bindings row = context_.bind_position(rest, item / pieces / strips);
      const Expr top = item / pieces % strips * strip, bottom = minimum(top + strip, breadth);
      const Expr left = item % pieces * piece, right = minimum(left + piece, length);
      const Expr tiled = breadth->divisor % axes_.width == 0
                             ? bottom
                             : minimum(bottom, breadth / axes_.width * axes_.width);
      const Expr whole = length->divisor % context_.lanes == 0
                             ? right
                             : minimum(right, length / context_.lanes * context_.lanes);
      const auto tiles = [&](const Expr& first) {
        builder_.loop(
            top, tiled, [&](const Expr& line) { tile(row, first, line); }, axes_.width, 1);
      };
      builder_.loop(left, whole, tiles, context_.lanes, 1);
      if (whole != right) by_elements(row, whole, right, top, tiled);
      if (tiled != bottom) by_elements(row, left, right, tiled, bottom);
    });
  }

 private:
  [[nodiscard]] Bindings at(Bindings row, const Expr& along, const Expr& across) const {
    row[axes_.along] = along;
    row[axes_.across] = across;
    return row;
  }

  void by_elements(const Bindings& row, const Expr& left, const Expr& right, const Expr& top,
                   const Expr& bottom) {
    const auto column = [&](const Expr& along) {
      const auto element = [&](const Expr& across) {
        context_.access.store(context_.kernel.stores, {at(row, along, across)});
      };
      builder_.loop(top, bottom, element, 1, 1);
    };
    builder_.loop(left, right, column, 1, 1);
  }

  void tile(const Bindings& row, const Expr& first, const Expr& line) {
    const int lanes = context_.lanes;
    std::vector<Point> points;
    for (int v = 0; v < axes_.width; ++v)
      points.push_back({at(row, first + context_.lane(), line + v), lanes});
    if (!axes_.stores_across) return context_.access.store_in_step(context_.kernel.stores, points);
    for (const ir::Store& store : context_.kernel.stores) {
      const DType dtype = store.value->dtype;
      Exprs vectors;
      for (const Point& point : points)
        vectors.push_back(
            builder_.let(cast(context_.access.value(store.value, point), shuffled_type(dtype))));
      vectors = interleaved(builder_, std::move(vectors));
      for (int v = 0; v < axes_.width; ++v) {
        const int element = v * lanes;
        const Expr start = ir::substitute(
            store.indices[0], at(row, first + element / axes_.width, line + element % axes_.width));
        const Expr result = ir::value(0, vectors[v]->dtype);
        context_.access.store({store.buffer, {start + context_.lane()}, cast(result, dtype)},
                              {{{result, vectors[v]}}, lanes});
      }
    }
  }

  Context& context_;
  Builder& builder_;
  TileAxes axes_;
};

}  // namespace

bool suits_transposes(const Context& context) { return tile_axes(context).has_value(); }

void transpose_skeleton(Context& context) {
  TransposeSkeleton(context, tile_axes(context).value()).emit();
}

}  // namespace frit::schedule::cpu
