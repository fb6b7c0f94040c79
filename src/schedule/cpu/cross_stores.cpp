#include "schedule/cpu/cross_stores.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedule/common/lane_picks.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;

namespace {

Expr in_lane(const Expr& expr, const Point& point, int lane) {
  return ir::substitute(ir::substitute(expr, point.bindings), {{ir::lane(point.lanes), lane}});
}

/// Stores the vectors of a power of two of points, from `first` on.
void store_group(Context& context, const ir::Store& store, const Point& first,
                 const Exprs& vectors) {
  const int width = count(vectors), lanes = first.lanes;
  const Exprs transposed = interleaved(context.builder, vectors);
  for (int lane = 0; lane < lanes; ++lane) {
    const Expr& source = transposed[lane * width / lanes];
    std::vector<int> picks(width);
    std::iota(picks.begin(), picks.end(), lane * width % lanes);
    const Expr piece = context.builder.let(ir::shuffle(source, source, picks));
    const Expr result = ir::value(0, piece->dtype);
    context.access.store({store.buffer,
                          {in_lane(store.indices[0], first, lane) + ir::lane(width)},
                          cast(result, store.value->dtype)},
                         {{{result, piece}}, width, in_lane(first.valid, first, lane)});
  }
}

}  // namespace

Exprs interleaved(Builder& builder, Exprs vectors) {
  const int width = count(vectors), lanes = vectors[0]->lanes;
  const int ways = std::has_single_bit(static_cast<unsigned>(width)) ? 2 : width;
  for (int done = 1; done < width; done *= ways) {
    Exprs next;
    for (int v = 0; v < width; ++v) {
      Exprs sources;
      for (int way = 0; way < ways; ++way)
        sources.push_back(vectors[v / ways + way * width / ways]);
      std::vector<int> picks;
      for (int n = v % ways * lanes; count(picks) < lanes; ++n)
        picks.push_back(n % ways * lanes + n / ways);
      next.push_back(builder.let(pick_lanes(sources, picks)));
    }
    vectors = std::move(next);
  }
  return vectors;
}

bool stores_across(const Context& context, const Expr& along, const Expr& across) {
  if (along.known() || across.known()) return false;
  return std::ranges::all_of(context.kernel.stores, [&](const ir::Store& store) {
    const Expr& offset = store.indices[0];
    const auto first_step = [&](const Expr& axis) {
      return ir::substitute(offset, {{axis, 1}}) - ir::substitute(offset, {{axis, 0}});
    };
    return store.valid.is_true() && store.combine == ir::Op::constant &&
           !is_narrow_float(store.value->dtype) && !context.kernel.spans_inner(store) &&
           (offset->uses & (ir::uses_load | ir::uses_value)) == 0 &&
           first_step(along)->typical > 1 && first_step(across) == Expr(1) &&
           !ir::depends_on(offset - ir::substitute(offset, {{along, 0}}), across);
  });
}

Expr are_adjacent(const Context& context, const std::vector<Point>& points) {
  Expr test = ir::truth(true);
  for (const ir::Store& store : context.kernel.stores) {
    const auto offset = [&](int p) { return in_lane(store.indices[0], points[p], 0); };
    for (int p = 1; p < count(points); ++p) test = test & equal(offset(p) - offset(0), p);
  }
  return test;
}

void store_across(Context& context, const std::vector<Point>& points) {
  const int size = count(points);
  const auto widest = std::min<unsigned>(std::bit_floor<unsigned>(size), points[0].lanes);
  for (const ir::Store& store : context.kernel.stores) {
    Exprs vectors;
    for (const Point& point : points) {
      vectors.push_back(context.builder.let(
          cast(context.access.value(store.value, point), shuffled_type(store.value->dtype))));
    }
    // The last group steps back, which needs no masks.
    for (int done = 0; done < size;) {
      const auto width =
          static_cast<int>(std::clamp(std::bit_ceil<unsigned>(size - done), 2U, widest));
      const int first = std::min(done, size - width);
      store_group(context, store, points[first],
                  {vectors.begin() + first, vectors.begin() + first + width});
      done += width;
    }
  }
}

}  // namespace frit::schedule::cpu
