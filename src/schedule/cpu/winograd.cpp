// A 3x3 convolution of stride 1 as F(m x m, 3 x 3): a transform of each input tile, (m + 2)^2
// independent matrix products, and a transform back that takes over the epilogue. With many tiles
// they are one kernel, which takes a block of tiles at a time. direct_tiles.hpp has the exception.
#include <algorithm>
#include <array>
#include <utility>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/direct_tiles.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;

using Transform = Exprs (*)(const Exprs&);

Expr times(double factor, const Expr& x) { return x * ir::number(x->dtype, factor); }

// The interpolation points are 0, 1, -1 and infinity, and for m = 4 also 2 and -2.
Exprs input_transform(const Exprs& d) {
  if (d.size() == 4) return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
  const Expr even = d[4] + times(-4, d[2]);
  const Expr odd = d[3] + times(-4, d[1]);
  return {d[4] + times(-5, d[2]) + times(4, d[0]),
          even + odd,
          even - odd,
          (d[4] - d[2]) + times(2, d[3] - d[1]),
          (d[4] - d[2]) + times(-2, d[3] - d[1]),
          d[5] + times(-5, d[3]) + times(4, d[1])};
}

Exprs small_filter_transform(const Exprs& g) {
  return {g[0], times(0.5, g[0] + g[2] + g[1]), times(0.5, g[0] + g[2] - g[1]), g[2]};
}

Exprs large_filter_transform(const Exprs& g) {
  const Expr even = g[0] + times(4, g[2]);
  return {times(0.25, g[0]),
          times(-1.0 / 6, g[0] + g[2] + g[1]),
          times(-1.0 / 6, g[0] + g[2] - g[1]),
          times(1.0 / 24, even + times(2, g[1])),
          times(1.0 / 24, even - times(2, g[1])),
          g[2]};
}

Exprs filter_from_transformed(const Exprs& u) {
  if (u.size() == 4) return {u[0], u[1] - u[2], u[3]};
  return {times(4, u[0]), times(3, u[2] - u[1]), u[5]};
}

/// filter_from_transformed for a tap that is known only at run time, in a third of the code.
Expr tap_from_transformed(const Expr& tap, int m, const std::function<Expr(const Expr&)>& u) {
  const Expr is_middle = equal(tap, 1), is_first = equal(tap, 0);
  const Expr main = u(select(is_first, 0, select(is_middle, m / 2, m + 1)));
  const auto number = [&](double factor) { return ir::number(main->dtype, factor); };
  const Expr difference = main - select(is_middle, u(m == 2 ? 2 : 1), number(0));
  if (m == 2) return difference;
  return difference * select(is_first, number(4), select(is_middle, number(3), number(1)));
}

Exprs output_transform(const Exprs& p) {
  if (p.size() == 4) return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]};
  const Expr even = p[1] + p[2];
  const Expr odd = p[1] - p[2];
  return {p[0] + even + (p[3] + p[4]), odd + times(2, p[3] - p[4]), even + times(4, p[3] + p[4]),
          odd + times(8, p[3] - p[4]) + p[5]};
}

/// Applies a transform to the rows and then the columns of a square of elements, in row-major
/// order.
Exprs transform_square(Transform transform, int size,
                       const std::function<Expr(int, int)>& element) {
  std::vector<Exprs> rows;
  for (int i = 0; i < size; ++i) {
    Exprs row;
    for (int j = 0; j < size; ++j) row.push_back(element(i, j));
    rows.push_back(transform(row));
  }
  const int result_size = count(rows[0]);
  Exprs result(static_cast<std::size_t>(result_size) * result_size);
  for (int j = 0; j < result_size; ++j) {
    Exprs column;
    for (const Exprs& row : rows) column.push_back(row[j]);
    column = transform(column);
    for (int i = 0; i < result_size; ++i) result[i * result_size + j] = column[i];
  }
  return result;
}

struct Convolution {
  Exprs images;  ///< the other row axes
  Expr y, x, tap_y, tap_x, channel, column;
};

/// Whether `left` depends on a position and a tap only through their sum.
bool slides(const Expr& left, const Expr& position, const Expr& tap) {
  const Expr a = ir::index_between(-1, 0, position);
  const Expr b = ir::index_value(-2, 0, tap->high);
  return ir::substitute(left, {{position, a}, {tap, b}}) ==
         ir::substitute(left, {{position, a + b}, {tap, 0}});
}

std::optional<Convolution> match(const Kernel& kernel, const ir::Buffers& buffers) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  Exprs taps = kernel.inner;
  const auto channel = std::find_if(taps.begin(), taps.end(),
                                    [](const Expr& axis) { return axis->extent != Expr(3); });
  if (taps.size() != 3 || channel == taps.end() || !axes.batch.empty() ||
      axes.columns.size() != 1 || axes.rows.size() < 2 ||
      kernel.operand_type != kernel.left()->dtype || kernel.left()->op != ir::Op::load ||
      !ir::is_constant(kernel.right(), buffers)) {
    return std::nullopt;
  }
  Convolution found{{axes.rows.begin(), axes.rows.end() - 2},
                    axes.rows.end()[-2],
                    axes.rows.back(),
                    {},
                    {},
                    *channel,
                    axes.columns[0]};
  taps.erase(channel);
  found.tap_y = taps[0];
  found.tap_x = taps[1];
  if (taps[0]->extent != Expr(3) || taps[1]->extent != Expr(3) ||
      !slides(kernel.left(), found.y, taps[0]) || !slides(kernel.left(), found.x, taps[1]))
    return std::nullopt;
  return found;
}

/// Cycles on all cores together. Transformed weights are larger, and come from main memory.
double estimate(const Convolution& conv, int m, int lanes, const Target& target) {
  constexpr double bytes_per_cycle = 4;
  constexpr double cycles_per_transformed_vector = 8;
  const auto real = [](const Expr& size) { return static_cast<double>(size->typical); };
  const double tiles = real(ir::product(ir::extents_of(conv.images)) *
                            ir::ceil_div(conv.y->extent, m) * ir::ceil_div(conv.x->extent, m));
  const double points = (m + 2) * (m + 2);
  const double weights = points * real(conv.channel->extent) * real(conv.column->extent);
  const double transforms = m == 1 ? 0
                                   : tiles * points *
                                         real(conv.channel->extent + conv.column->extent) / lanes *
                                         cycles_per_transformed_vector;
  return std::max(tiles * weights / lanes,
                  weights * target.vector_bytes / lanes / bytes_per_cycle) +
         transforms;
}

Exprs without_constants(Exprs axes) {
  std::erase_if(axes, [](const Expr& axis) { return axis.known(); });
  return axes;
}

/// The tiles in a block whose transforms stay in a core's cache, or 0 where blocks do not pay.
int64_t block_size(const Convolution& conv, const Expr& tiles, int64_t point_bytes,
                   const Target& target) {
  constexpr int64_t smallest = 9, usual = 12, largest = 48;
  const int64_t channels = conv.channel->extent->typical, columns = conv.column->extent->typical;
  const int64_t tile_bytes = point_bytes * (channels + columns);
  const int64_t fitting = std::clamp(target.cache_bytes / 2 / tile_bytes, usual, largest);
  const int64_t blocks = round_up(ceil_div(tiles->typical, fitting), target.cores);
  const int64_t size = blocks < 2 ? 0 : ceil_div(tiles->typical, blocks);
  // Each block reads all the weights. The more of the cache those take, the further the tiles must
  // outgrow it.
  constexpr int64_t caches_of_tiles = 3, most_weights_per_block = 8;
  const int64_t weight_bytes = point_bytes * channels * columns;
  const int64_t cached_tiles = target.cores * target.cache_bytes / tile_bytes;
  const bool pays = weight_bytes <= target.cache_bytes / 4 ||
                    (weight_bytes <= target.cache_bytes * 3 / 4 && tiles->typical > cached_tiles) ||
                    (tiles->typical > caches_of_tiles * cached_tiles &&
                     weight_bytes <= most_weights_per_block * size * tile_bytes);
  return pays && size >= smallest ? size : 0;
}

/// How the three steps number the tiles, and where they keep a tile's points.
struct TileNumbering {
  TileNumbering(const Exprs& tiles, int64_t block_size, int free_axis)
      : axes(tiles), digits(tiles) {
    if (block_size == 0) return;
    const Expr total = ir::product(ir::extents_of(tiles));
    block = enclosing_axis(0, ir::ceil_div(total, block_size));
    axes = {ir::axis(free_axis, block_size)};
    // The last block repeats the last tile.
    digits = ir::unflatten(minimum(block * block_size + axes[0], total - 1), ir::extents_of(tiles));
  }

  int add_buffer(ir::Program& program, DType dtype, int64_t points, const Expr& width,
                 int lanes) const {
    // Padding keeps tiles and their points out of each other's cache sets.
    const int buffer =
        program.add_buffer(dtype, joined(ir::extents_of(axes), {points, width + lanes}));
    if (!block) return buffer;
    const int64_t pitch = (ceil_div(width->typical, lanes) | 1) * lanes;
    const int64_t plane = (axes[0]->extent->typical * pitch / lanes | 1) * lanes;
    program.buffers[buffer].strides = {pitch, plane, 1};
    return buffer;
  }

  Expr block;    ///< if there are blocks
  Exprs axes;    ///< over all tiles, or those of a block
  Exprs digits;  ///< a tile's image, row and column
};

/// A map and its feeders as one kernel, which runs them in turn at each point of `block`. That
/// takes the place of the outer axes `merged`.
Kernel in_blocks(Kernel kernel, const Expr& block, const Exprs& merged) {
  std::vector<Kernel> feeders = std::exchange(kernel.feeders, {});
  kernel = within_block(std::move(kernel), block, merged);
  for (Kernel& part : feeders)
    kernel.feeders.push_back(within_block(std::move(part), block, merged));
  kernel.pattern = ir::Pattern::blocks;
  return kernel;
}

/// The sides `m` of an output tile, the fastest first. A side of 1 stands for the plain sum.
std::vector<int> rank_tile_sides(const Convolution& conv, int lanes, const Target& target) {
  constexpr double worthwhile = 0.85;
  std::array ranked{std::pair(worthwhile * estimate(conv, 1, lanes, target), 1),
                    std::pair(estimate(conv, 2, lanes, target), 2),
                    std::pair(estimate(conv, 4, lanes, target), 4)};
  std::sort(ranked.begin(), ranked.end());
  return {ranked[0].second, ranked[1].second, ranked[2].second};
}

/// Appends the kernels that replace `kernel`, or returns false if it stays as it is.
bool append_winograd(ir::Program& program, std::vector<Kernel>& kernels, const Kernel& kernel,
                     const Target& target, Selector& selector) {
  const std::optional<Convolution> found = match(kernel, program.buffers);
  if (!found) return false;
  const Convolution& conv = *found;
  const int lanes = lane_count(kernel, target);
  if (conv.channel->extent->low < lanes) return false;
  const int m = selector.algorithm(kernel, rank_tile_sides(conv, lanes, target));
  if (m == 1) return false;

  const int size = m + 2;
  const DType dtype = kernel.left()->dtype;
  const Expr point = ir::axis(conv.tap_y->id, size * size);
  const Exprs all = joined(conv.images, {ir::axis(conv.y->id, ir::ceil_div(conv.y->extent, m)),
                                         ir::axis(conv.x->id, ir::ceil_div(conv.x->extent, m))});
  const int64_t point_bytes = int64_t{size} * size * static_cast<int64_t>(size_of(dtype));
  const TileNumbering numbering(
      all, block_size(conv, ir::product(ir::extents_of(all)), point_bytes, target), conv.x->id);
  const Exprs& tiles = numbering.axes;
  const Expr tile_y = numbering.digits.end()[-2], tile_x = numbering.digits.back();
  const auto at = [&](const Expr& y, const Expr& x) {
    ir::Bindings bindings =
        ir::bind(conv.images, {numbering.digits.begin(), numbering.digits.end() - 2});
    bindings.insert({{conv.y, y}, {conv.x, x}, {conv.tap_y, 0}, {conv.tap_x, 0}});
    return bindings;
  };
  const auto input = [&](const Expr& i, const Expr& j) {
    const Expr y = tile_y * m + i;
    const Expr x = tile_x * m + j;
    return ir::guard_loads(ir::substitute(kernel.left(), at(y, x)),
                           less(y, conv.y->extent + 2) & less(x, conv.x->extent + 2));
  };
  const auto is_output = [&](int i, int j) {
    return less(tile_y * m + i, conv.y->extent) & less(tile_x * m + j, conv.x->extent);
  };
  const Exprs slot = numbering.block ? tiles : Exprs();
  const DirectTiles direct{m,     tiles,    slot, conv.channel, conv.column, kernel.free_axis(),
                           input, is_output};
  const int inputs = numbering.add_buffer(program, dtype, size * size + DirectTiles::peak_rows(m),
                                          conv.channel->extent, lanes);
  const int ranges =
      program.add_buffer(dtype, joined(ir::extents_of(slot), {DirectTiles::peak_rows(m)}));
  const int products =
      numbering.add_buffer(program, dtype, size * size, conv.column->extent, lanes);
  const int filters =
      program.add_buffer(dtype, {size * size, conv.channel->extent, conv.column->extent}, true);

  Kernel forward{.outer = without_constants(joined(tiles, {conv.channel})),
                 .origins = kernel.origins};
  const Exprs patch = transform_square(input_transform, size, input);
  Kernel weights{.outer = {conv.channel, conv.column}};
  const auto tap = [&](int i, int j) {
    return ir::substitute(kernel.right(), {{conv.tap_y, i}, {conv.tap_x, j}});
  };
  const Exprs filter =
      transform_square(m == 2 ? small_filter_transform : large_filter_transform, 3, tap);
  const Exprs taps = transform_square(filter_from_transformed, size, [&](int i, int j) {
    return ir::load(filters, dtype, {i * size + j, conv.channel, conv.column});
  });
  Exprs given_taps;
  for (int t = 0; t < count(taps); ++t)
    weights.inverse.emplace_back(given_taps.emplace_back(tap(t / 3, t % 3)), taps[t]);
  for (int p = 0; p < size * size; ++p) {
    forward.stores.push_back({inputs, joined(tiles, {p, conv.channel}), patch[p]});
    weights.stores.push_back({filters, {p, conv.channel, conv.column}, filter[p]});
  }
  kernels.push_back(std::move(weights));
  for (const Expr& peak : direct.peaks())
    forward.stores.push_back({inputs, joined(tiles, {count(forward.stores), conv.channel}), peak});
  const Expr influence = influence_of(program, kernels, given_taps, conv.channel, conv.column);

  const Expr sum = kernel.reductions[0].result;
  const Expr body = ir::load(inputs, dtype, joined(tiles, {point, conv.channel})) *
                    ir::load(filters, dtype, {point, conv.channel, conv.column});
  append_scheduled_contraction(
      program, kernels,
      {.pattern = ir::Pattern::contraction,
       .outer = without_constants(joined({point}, joined(tiles, {conv.column}))),
       .inner = {conv.channel},
       .reductions = {{ir::Op::add, body, sum}},
       .stores = {{products, joined(tiles, {point, conv.column}), sum}},
       .operand_type = dtype,
       .origins = kernel.origins,
       .tuning_key = kernel.tuning_key},
      target, selector);
  // The plain sums get their weights back from the packed ones, so that no second copy is kept.
  Kernel multiply = std::move(kernels.back());
  kernels.pop_back();
  const int64_t width = int64_t{multiply.schedule.as<ContractionSchedule>().tile.vectors} * lanes;
  Exprs tap_row;
  for (int j = 0; j < size; ++j) {
    tap_row.push_back(tap_from_transformed(conv.tap_y, m, [&](const Expr& i) {
      return ir::substitute(multiply.right(), {{point, i * size + j}});
    }));
  }

  Kernel backward{.outer = without_constants(joined(tiles, {conv.column})),
                  .origins = kernel.origins,
                  .tuning_key = kernel.tuning_key};
  const auto product = [&](int p) {
    return ir::load(products, dtype, joined(tiles, {p, conv.column}));
  };
  Exprs results =
      transform_square(output_transform, size, [&](int i, int j) { return product(i * size + j); });
  const Expr is_direct = direct.is_wide(ranges, dtype);
  for (int p = 0; p < m * m; ++p) {
    const Expr y = tile_y * m + p / m;
    const Expr x = tile_x * m + p % m;
    const Expr inside = is_output(p / m, p % m);
    results[p] = select(is_direct, product(p), results[p]);
    const Kernel epilogue = kernel.transformed([&](const Expr& expr) {
      return ir::substitute(ir::guard_loads(ir::substitute(expr, at(y, x)), inside),
                            {{sum, results[p]}});
    });
    for (ir::Store store : epilogue.stores) {
      store.valid = store.valid & inside;
      backward.stores.push_back(std::move(store));
    }
  }
  backward.feeders = {
      direct.measure(inputs, influence, ranges),
      direct.plain_sums(conv.tap_y, filter_from_transformed(tap_row), width, ranges, products)};
  if (numbering.block) {
    backward.feeders.insert(backward.feeders.begin(), {std::move(forward), std::move(multiply)});
    kernels.push_back(in_blocks(std::move(backward), numbering.block, {}));
  } else {
    kernels.insert(kernels.end(), {std::move(forward), std::move(multiply)});
    const Expr tile = enclosing_axis(0, size_of(tiles));
    if (tile.known()) {
      for (Kernel& part : std::exchange(backward.feeders, {})) kernels.push_back(std::move(part));
      kernels.push_back(std::move(backward));
    } else {
      kernels.push_back(in_blocks(std::move(backward), tile, without_constants(tiles)));
    }
  }
  return true;
}

}  // namespace

void use_winograd(ir::Program& program, const Target& target, Selector& selector) {
  passes::replace_kernels(program, [&](Kernel kernel, std::vector<Kernel>& kernels) {
    if (kernel.pattern != ir::Pattern::contraction || !kernel.schedule.empty() ||
        !append_winograd(program, kernels, kernel, target, selector))
      kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::cpu
