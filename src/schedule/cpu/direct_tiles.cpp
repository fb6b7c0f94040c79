#include "schedule/cpu/direct_tiles.hpp"

#include <limits>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/schedules.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// How far the largest input of a tile may lie above the largest of a window. The transforms round
/// to about 100 ulps of the former.
constexpr double widest_range = 128;
/// Room for the growth of a value in the transforms, so that they cannot overflow.
constexpr double headroom = 0x1p16;

/// A magnitude as an integer of the same order, in which NaN lies above infinity. The maximum of
/// two is one instruction, and fast math cannot lose a NaN.
Expr magnitude_bits(const Expr& x) {
  return ir::bitcast(ir::apply(Op::absolute, {x}), x->dtype == f64 ? i64 : i32);
}

Exprs real_axes_of(Exprs axes) {
  std::erase_if(axes, [](const Expr& axis) { return axis.known(); });
  return axes;
}

}  // namespace

Exprs DirectTiles::peaks() const {
  Exprs bits(peak_rows(m));
  const auto raise = [](Expr& peak, const Expr& other) {
    peak = peak ? maximum(peak, other) : other;
  };
  for (int i = 0; i < m + 2; ++i) {
    for (int j = 0; j < m + 2; ++j) {
      const bool is_inner = i >= 1 && i <= m && j >= 1 && j <= m;
      raise(bits[is_inner ? 1 + (i - 1) / 2 * (m / 2) + (j - 1) / 2 : 0],
            magnitude_bits(input(i, j)));
    }
  }
  for (int block = 1; block < count(bits); ++block) raise(bits[0], bits[block]);
  for (Expr& peak : bits) peak = ir::bitcast(peak, input(1, 1)->dtype);
  return bits;
}

ir::Kernel DirectTiles::measure(int inputs, const Expr& influence, int ranges) const {
  const DType dtype = influence->dtype;
  const Expr row = ir::axis(spare_axis, peak_rows(m));
  const Expr peak = ir::load(inputs, dtype, joined(tiles, {row + (m + 2) * (m + 2), channel}));
  const Expr body = magnitude_bits(peak * ir::number(dtype, headroom) * influence);
  const Expr largest = ir::value(0, body->dtype);
  return {.pattern = ir::Pattern::reduce,
          .outer = real_axes_of(joined(tiles, {row})),
          .inner = {channel},
          .reductions = {{Op::maximum, body, largest}},
          .stores = {{ranges, joined(slot, {row}), ir::bitcast(largest, dtype)}}};
}

Expr DirectTiles::is_wide(int ranges, DType dtype) const {
  const auto range = [&](int row) { return ir::load(ranges, dtype, joined(slot, {row})); };
  const Expr infinity = ir::number(dtype, std::numeric_limits<double>::infinity());
  Expr result = less_equal(magnitude_bits(infinity), magnitude_bits(range(0)));
  for (int block = 0; block + 1 < peak_rows(m); ++block) {
    const Expr is_far = less(range(block + 1) * ir::number(dtype, widest_range), range(0));
    result = result | (is_far & is_output(block / (m / 2) * 2, block % (m / 2) * 2));
  }
  return result;
}

ir::Kernel DirectTiles::plain_sums(const Expr& tap_row, const Exprs& taps, int64_t width,
                                   int ranges, int sums) const {
  // Two rows of outputs at a time leave registers for the taps.
  const Expr pair = ir::axis(spare_axis, m / 2);
  const Expr panel = ir::axis(spare_axis + 1, ir::ceil_div(column->extent, width));
  const Expr within = ir::axis(column->id, width);
  const Expr place = panel * width + within;
  const Exprs weights = ir::substitute(taps, {{column, place}});
  ir::Kernel kernel{.pattern = ir::Pattern::reduce,
                    .outer = real_axes_of(joined(tiles, {pair, panel, within})),
                    .inner = {tap_row, channel},
                    .schedule = ir::Schedule(WindowSchedule()),
                    .rare_case = is_wide(ranges, taps[0]->dtype)};
  for (int p = 0; p < 2 * m; ++p) {
    Expr body;
    for (int t = 0; t < count(weights); ++t) {
      const Expr term = input(pair * 2 + p / m + tap_row, p % m + t) * weights[t];
      body = body ? body + term : term;
    }
    const Expr total = ir::value(p, body->dtype);
    kernel.reductions.push_back({Op::add, body, total});
    kernel.stores.push_back(
        {sums, joined(tiles, {pair * (2 * m) + p, place}), total, less(place, column->extent)});
  }
  return kernel;
}

Expr influence_of(ir::Program& program, std::vector<ir::Kernel>& kernels, const Exprs& taps,
                  const Expr& channel, const Expr& column) {
  constexpr int fan_in = 16;
  const DType dtype = taps[0]->dtype;
  Expr total = ir::apply(Op::absolute, {taps[0]});
  for (int t = 1; t < count(taps); ++t) total = total + ir::apply(Op::absolute, {taps[t]});
  int buffer = ir::materialize(program, kernels, {column, channel}, total, dtype);
  for (int64_t rows = column->extent->high; rows > 1; rows = ceil_div(rows, fan_in)) {
    const Expr group = ir::axis(column->id, ceil_div(rows, fan_in));
    const auto term = [&](int k) {
      const Expr row = group * fan_in + k;
      return ir::load(buffer, dtype, {row, channel}, less(row, rows));
    };
    total = term(0);
    for (int k = 1; k < std::min<int64_t>(fan_in, rows); ++k) total = total + term(k);
    buffer = ir::materialize(program, kernels, {group, channel}, total, dtype);
  }
  return ir::load(buffer, dtype, {0, channel});
}

}  // namespace frit::schedule::cpu
