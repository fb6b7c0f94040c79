#include "schedule/cpu/encoded_panels.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/common/axis_lists.hpp"

namespace frit::schedule::cpu {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

constexpr int finest_group = 8;
constexpr int most_streamed_rows = 4;

}  // namespace

EncodedPanels::EncodedPanels(Context& context, Exprs batch, Expr row, Expr column)
    : context_(context),
      builder_(context.builder),
      batch_axes_(std::move(batch)),
      row_(std::move(row)),
      column_(std::move(column)),
      rows_(ir::extents_of({row_})[0]),
      schedule_(context.kernel.schedule.as<ContractionSchedule>()),
      codes_(context, column_, finest_group),
      operand_(codes_.operand),
      vectors_(schedule_.tile.vectors),
      most_rows_(static_cast<int>(std::clamp<int64_t>(rows_->high, 1, most_streamed_rows))) {}

Expr EncodedPanels::streams() const { return less_equal(rows_, most_streamed_rows); }

Expr EncodedPanels::stream_tasks() const {
  return size_of(batch_axes_) * codes_.shares * minimum(rows_, 1);
}

Panel EncodedPanels::decode(const ir::Bindings& batch, const Expr& panel, const Expr& begin,
                            int64_t size) {
  codes_.batch = {batch, context_.lanes};
  const Expr first = builder_.let(begin / codes_per_run);
  const int64_t most = (ceil_div(size, codes_per_run) + 1) * codes_per_run;
  const Panel decoded{builder_.allocate(ir::Space::shared, f32, most * codes_.width), codes_.width,
                      first * codes_per_run * -codes_.width};
  const Expr end = minimum(ir::ceil_div(begin + size, codes_per_run), codes_.runs);
  codes_.for_runs(panel, first, end, [&](const Run& run) {
    for (int v = 0; v < vectors_; ++v) {
      for (int slot = 0; slot < codes_per_run; slot += codes_.group) {
        const auto shared = [&](const Expr& part) {
          return part ? builder_.let(context_.access.value(part, codes_.point_at(run, slot, v)))
                      : part;
        };
        const Expr zero = shared(operand_.zero), scale = shared(operand_.scale);
        const Expr offset = shared(operand_.offset);
        for (int i = slot; i < slot + codes_.group; ++i) {
          Expr weight = zero ? codes_.level(run, i, v) + zero : codes_.level(run, i, v);
          if (scale) weight = offset ? fma(weight, scale, offset) : weight * scale;
          builder_.store(decoded.memory,
                         decoded.at(run.number * codes_per_run + i, v * context_.lanes), weight);
        }
      }
    }
  });
  return decoded;
}

/// Pads each row with zeros, and sums each of its groups for the zero points and offsets.
void EncodedPanels::copy_rows() {
  const int lanes = context_.lanes;
  const int64_t padded = codes_.runs * codes_per_run;
  left_ = allocate_panel(context_, f32, most_rows_, padded + lanes);
  left_sums_ = allocate_panel(context_, f32, most_rows_, padded / codes_.group);
  const auto copy_row = [&](const Expr& row) {
    codes_.copy_row(row_, row, left_.from(row, 0));
    if (!operand_.zero && !operand_.offset) return;
    const int piece = std::min(lanes, codes_.group);
    const auto sum_group = [&](const Expr& group) {
      Expr sum = builder_.load(left_.memory, left_.at(row, group * codes_.group), piece);
      for (int i = piece; i < codes_.group; i += piece)
        sum = sum + builder_.load(left_.memory, left_.at(row, group * codes_.group + i), piece);
      builder_.store(left_sums_.memory, left_sums_.at(row, group),
                     context_.across_lanes(Op::add, sum));
    };
    builder_.loop(0, padded / codes_.group, sum_group, 1, 1);
  };
  builder_.loop(0, rows_, copy_row, 1, 1);
}

/// Sums are kept apart for a few adjacent slots. That hides the latency of the multiply-adds, and
/// spares those slots their shifts: a code that is masked where it lies is its level times a power
/// of two, which is taken out of the sum.
void EncodedPanels::multiply_group(const Run& run, int first, int height, const Exprs& totals) {
  constexpr int most_chains = 4, widest_window = 24;
  const int lanes = context_.lanes;
  const int bits = operand_.level_is_code ? schedule_.code_bits : 0;
  int chains = most_chains;
  while (chains > 1 && (chains * height * vectors_ > context_.target.vector_registers / 2 ||
                        chains * bits > widest_window))
    chains /= 2;
  // A tile of three rows repeats one.
  const auto left = [&](const Panel& panel, int row, const Expr& position) {
    const Expr inside = row < 2 || rows_.known() ? row : minimum(row, maximum(rows_, 1) - 1);
    return builder_.let(ir::splat(builder_.load(panel.memory, panel.at(inside, position)), lanes));
  };
  std::vector<Exprs> sums(totals.size(), Exprs(chains));
  for (int slot = first; slot < first + codes_.group; ++slot) {
    const int chain = slot % chains;
    Exprs levels;
    for (int v = 0; v < vectors_; ++v)
      levels.push_back(builder_.let(codes_.level(run, slot, v, bits > 0 ? chain : 0)));
    for (int r = 0; r < height; ++r) {
      const Expr x = left(left_, r, run.number * codes_per_run + slot);
      for (int v = 0; v < vectors_; ++v) {
        Expr& sum = sums[r * vectors_ + v][chain];
        sum = builder_.let(sum ? fma(x, levels[v], sum) : x * levels[v]);
      }
    }
  }
  for (int i = 0; i < count(totals); ++i) {
    const auto shared = [&](const Expr& part) {
      return context_.access.value(part, codes_.point_at(run, first, i % vectors_));
    };
    const auto left_sum = [&] {
      return left(left_sums_, i / vectors_, (run.number * codes_per_run + first) / codes_.group);
    };
    Expr sum = sums[i].back();
    for (int chain = chains - 2; chain >= 0; --chain)
      sum = fma(sum, ir::number(f32, std::ldexp(1, -bits)), sums[i][chain]);
    if (operand_.zero) sum = fma(shared(operand_.zero), left_sum(), sum);
    Expr total = operand_.offset ? fma(shared(operand_.offset), left_sum(), totals[i]) : totals[i];
    builder_.assign(totals[i],
                    operand_.scale ? fma(sum, shared(operand_.scale), total) : total + sum);
  }
}

void EncodedPanels::multiply_panel(const Expr& panel, int height) {
  const int lanes = context_.lanes;
  Exprs totals;
  for (int i = 0; i < height * vectors_; ++i)
    totals.push_back(builder_.variable(ir::splat(ir::number(f32, 0), lanes)));
  codes_.for_runs(panel, 0, codes_.runs, [&](const Run& run) {
    for (int first = 0; first < codes_per_run; first += codes_.group)
      multiply_group(run, first, height, totals);
  });
  for (int i = 0; i < count(totals); ++i)
    builder_.store(sums_.memory, sums_.at(i / vectors_, i % vectors_ * lanes), totals[i]);
}

void EncodedPanels::stream(const Expr& task) {
  codes_.batch = {context_.bind_position(batch_axes_, builder_.let(task / codes_.shares)),
                  context_.lanes};
  const Expr share = task % codes_.shares, first = share * codes_.panels / codes_.shares;
  codes_.prefetch_start(first);
  copy_rows();
  sums_ = allocate_panel(context_, f32, most_rows_, codes_.width);
  const std::function<void(const Expr&, int)> multiply = [&](const Expr& panel, int height) {
    if (rows_.known() || height >= most_rows_) return multiply_panel(panel, most_rows_);
    builder_.branch(
        less_equal(rows_, height), [&] { multiply_panel(panel, height); },
        [&] { multiply(panel, 2 * height); });
  };
  const auto each_panel = [&](const Expr& panel) {
    multiply(panel, 1);
    finish_tile(
        context_, {most_rows_, vectors_},
        {codes_.batch.bindings, row_, column_, 0, panel * codes_.width, minimum(rows_, most_rows_)},
        sums_);
  };
  builder_.loop(first, (share + 1) * codes_.panels / codes_.shares, each_panel, 1, 1);
}

}  // namespace frit::schedule::cpu
