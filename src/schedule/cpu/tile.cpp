#include "schedule/cpu/tile.hpp"

#include <algorithm>
#include <limits>

#include "schedule/cpu/cross_stores.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;

namespace {

/// One step of a tile, in units of one multiply-add.
double step_cost(int64_t rows, int vectors) {
  constexpr double broadcast = 0.15;
  constexpr double vector_load = 0.4;
  return rows == 0 ? 0
                   : static_cast<double>(std::max<int64_t>(rows * vectors, sums_in_flight)) +
                         broadcast * static_cast<double>(rows) + vector_load * vectors;
}

Expr masked_value(Context& context, const Expr& element, const Point& point) {
  const Expr value = context.access.value(element, point);
  return select(context.access.vectorize(point.valid, point.lanes), value,
                ir::number(value->dtype, 0));
}

}  // namespace

std::vector<TileShape> rank_tiles(const Expr& rows, int64_t columns, int lanes,
                                  const Target& target) {
  constexpr int most_rows = 12;  // each may need an address register
  constexpr int most_vectors = 6;
  // Open rows may be many. Where they turn out to be few, the skeleton takes a lower tile.
  constexpr int64_t fewest_open = 48;
  const int64_t usual = rows->is_open_above() ? std::max(rows->typical, fewest_open) : rows->high;
  std::vector<std::pair<double, TileShape>> ranked;
  for (int vectors = 1; vectors <= most_vectors; ++vectors) {
    const int fitting = std::min(most_rows, (target.vector_registers - 1 - vectors) / vectors);
    auto& best = ranked.emplace_back(std::numeric_limits<double>::max(), TileShape());
    for (int height = 1; height <= std::min<int64_t>(fitting, std::max<int64_t>(usual, 1));
         ++height) {
      const int64_t whole = rows.known() ? rows->low / height : ceil_div(usual, height);
      const double panel = static_cast<double>(whole) * step_cost(height, vectors) +
                           (rows.known() ? step_cost(rows->low % height, vectors) : 0);
      const double cost = panel * static_cast<double>(ceil_div(columns, int64_t{vectors} * lanes));
      if (cost < best.first) best = {cost, {height, vectors}};
    }
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<TileShape> tiles;
  tiles.reserve(ranked.size());
  for (const auto& entry : ranked) tiles.push_back(entry.second);
  return tiles;
}

Panel allocate_panel(Context& context, DType dtype, int64_t rows, int64_t columns) {
  constexpr int64_t aliasing_bytes = 1024;
  int64_t pitch = round_up(columns, context.lanes);
  if (pitch * static_cast<int64_t>(size_of(dtype)) % aliasing_bytes == 0) pitch += context.lanes;
  return {context.builder.allocate(ir::Space::shared, dtype, rows * pitch + context.lanes), pitch};
}

void multiply_tile(Context& context, const TileProduct& product) {
  Builder& builder = context.builder;
  const int rows = product.shape.rows;
  const int vectors = product.shape.vectors;
  const int lanes = context.lanes;
  const Panel& result = product.result;
  const DType dtype = builder.function().memories[result.memory].dtype;
  Exprs sums;
  Exprs places;
  for (int i = 0; i < rows * vectors; ++i) {
    sums.push_back(builder.variable(ir::splat(ir::number(dtype, 0), lanes)));
    places.push_back(result.at(i / vectors, i % vectors * lanes));
  }
  const auto step = [&](const Expr& position) {
    if (product.each_step) product.each_step(position);
    Exprs right;
    for (int v = 0; v < vectors; ++v)
      right.push_back(builder.let(product.right(position, v * lanes)));
    for (int r = 0; r < rows; ++r) {
      const Expr left = builder.let(ir::splat(product.left(r, position), lanes));
      for (int v = 0; v < vectors; ++v)
        builder.assign(sums[r * vectors + v], fma(left, right[v], sums[r * vectors + v]));
    }
  };
  constexpr int longest_unrolled = 7;
  const int unroll = context.target.vector_bytes == 32 ? 2 : 1;
  const auto run = [&](const Expr& first) {
    builder.loop(
        0, product.run, [&](const Expr& within) { step(first + within); }, 1,
        product.run <= longest_unrolled ? longest_unrolled : unroll);
  };
  if (product.run == 0) {
    builder.loop(product.begin, product.end, step, 1, unroll);
  } else {
    builder.loop(product.begin, product.end, run, product.run, 1);
  }
  // Adding the earlier blocks' sum last keeps the rounding error of a long sum small.
  builder.branch(product.accumulates, [&] {
    for (int i = 0; i < count(sums); ++i)
      builder.assign(sums[i], sums[i] + builder.load(result.memory, places[i], lanes));
  });
  for (int i = 0; i < count(sums); ++i) builder.store(result.memory, places[i], sums[i]);
}

void finish_tile(Context& context, const TileShape& shape, const TilePlace& place,
                 const Panel& sums) {
  constexpr int widest_vector = 64;
  Builder& builder = context.builder;
  const ir::Kernel& kernel = context.kernel;
  const int lanes = context.lanes;
  const Expr& columns = place.column_axis->extent;
  const auto place_at = [&](const Expr& r, int v, const Expr& mask) {
    Point point{place.outer, lanes, mask};
    point.bindings.merge(ir::bind({place.row_axis, place.column_axis},
                                  {place.row + r, place.column + v * lanes + context.lane()}));
    return point;
  };
  const auto point_at = [&](const Expr& r, int v, const Expr& mask) {
    Point point = place_at(r, v, mask);
    point.bindings[kernel.reductions[0].result] =
        builder.let(builder.load(sums.memory, sums.at(r, v * lanes), lanes));
    return point;
  };
  const auto finish_vectors = [&](const Expr& r) {
    for (int v = 0; v < shape.vectors; ++v) {
      const Expr first = place.column + v * lanes;
      const Expr valid = less(first + context.lane(), columns);
      const auto store = [&](const Expr& mask) {
        context.access.store(kernel.stores, point_at(r, v, mask));
      };
      // Masks cost nothing with AVX-512; elsewhere only the last vector should pay for them.
      const bool is_last = !columns.known() || (columns->low - 1) / lanes % shape.vectors == v;
      if (columns->divisor % lanes == 0 || !is_last) {
        builder.branch(less(first, columns), [&] { store(ir::truth(true)); });
      } else if (context.target.vector_bytes == widest_vector) {
        builder.branch(less(first, columns), [&] { store(valid); });
      } else {
        builder.branch(
            less_equal(first + lanes, columns), [&] { store(ir::truth(true)); },
            [&] { store(valid); });
      }
    }
  };
  const Expr& rows = place.rows;
  const auto finish_rows = [&] { builder.loop(0, rows, finish_vectors, 1, 1); };
  if (shape.rows > 1 && stores_across(context, place.column_axis, place.row_axis)) {
    const auto points_of = [&](int v) {
      std::vector<Point> points;
      const Expr valid = less(place.column + v * lanes + context.lane(), columns);
      for (int r = 0; r < shape.rows; ++r) points.push_back(place_at(r, v, valid));
      return points;
    };
    const auto finish_across = [&] {
      for (int v = 0; v < shape.vectors; ++v) {
        std::vector<Point> points = points_of(v);
        for (int r = 0; r < shape.rows; ++r) points[r] = point_at(r, v, points[r].valid);
        store_across(context, points);
      }
    };
    return builder.branch(equal(rows, shape.rows) & are_adjacent(context, points_of(0)),
                          finish_across, finish_rows);
  }
  if (!has_long_chains(kernel.stores)) return finish_rows();
  int group = std::max(1, chains_at_once / shape.vectors);
  while (shape.rows % group != 0) --group;
  const auto finish_group = [&](const Expr& r) {
    std::vector<Point> points;
    for (int i = 0; i < group * shape.vectors; ++i)
      points.push_back(point_at(r + i / shape.vectors, i % shape.vectors, ir::truth(true)));
    context.access.store_in_step(kernel.stores, points);
  };
  builder.branch(
      less_equal(place.column + shape.vectors * lanes, columns) & equal(rows % group, 0),
      [&] { builder.loop(0, rows, finish_group, group, 1); }, finish_rows);
}

void fill_panel(Context& context, const Panel& panel, const Expr& element, const Span& rows,
                const Span& columns) {
  Builder& builder = context.builder;
  const int lanes = context.lanes;
  const auto at = [&](const Expr& row, const Expr& column, const Expr& valid) {
    return Point{ir::bind({rows.axis, columns.axis}, {rows.first + row, columns.first + column}),
                 lanes, valid};
  };
  if (is_contiguous({element}, columns.axis) || !is_contiguous({element}, rows.axis) ||
      rows.size->divisor % lanes != 0) {
    return builder.loop(
        0, rows.size,
        [&](const Expr& row) {
          context.for_vectors(0, columns.size, [&](const Expr& column, const Expr& valid) {
            builder.store(panel.memory, panel.at(row, column),
                          masked_value(context, element, at(row, column + context.lane(), valid)));
          });
        },
        1, 1);
  }
  builder.loop(
      0, columns.size,
      [&](const Expr& column) {
        builder.loop(
            0, rows.size,
            [&](const Expr& row) {
              Exprs vectors;
              for (int i = 0; i < lanes; ++i) {
                vectors.push_back(builder.let(masked_value(
                    context, element,
                    at(row + context.lane(), column + i, less(column + i, columns.size)))));
              }
              vectors = interleaved(builder, std::move(vectors));
              for (int i = 0; i < lanes; ++i)
                builder.store(panel.memory, panel.at(row + i, column), vectors[i]);
            },
            lanes, 1);
      },
      lanes, 1);
}

}  // namespace frit::schedule::cpu
