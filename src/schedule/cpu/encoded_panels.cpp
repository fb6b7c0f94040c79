#include "schedule/cpu/encoded_panels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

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
      operand_(context.kernel.right(), {column_}, context.kernel.inner, context.buffers,
               finest_group),
      vectors_(schedule_.tile.vectors),
      width_(int64_t{vectors_} * context.lanes),
      depth_(size_of(context.kernel.inner)->low),
      runs_(ceil_div(depth_, codes_per_run)),
      panels_(ceil_div(column_->extent->low, width_)),
      group_(static_cast<int>(std::gcd<int64_t>(operand_.group, codes_per_run))),
      most_rows_(static_cast<int>(std::clamp<int64_t>(rows_->high, 1, most_streamed_rows))) {
  // Each task copies the rows and starts a new stream, so more than one for a core must be long.
  constexpr int64_t shortest_task = 1 << 15, long_task = 1 << 19, most_per_core = 8;
  const int64_t codes = panels_ * width_ * depth_, cores = context.cores;
  const int64_t per_core = std::clamp<int64_t>(codes / (cores * long_task), 1, most_per_core);
  shares_ = std::clamp<int64_t>(codes / shortest_task, 1,
                                std::min(panels_, cores == 1 ? 1 : cores * per_core));
}

Expr EncodedPanels::streams() const { return less_equal(rows_, most_streamed_rows); }

Expr EncodedPanels::stream_tasks() const {
  return size_of(batch_axes_) * shares_ * minimum(rows_, 1);
}

Point EncodedPanels::point_at(const Run& run, int slot, int vector) const {
  return operand_.at(batch_, run.panel * width_ + vector * context_.lanes + context_.lane(),
                     run.number * codes_per_run + slot);
}

Expr EncodedPanels::level(const Run& run, int slot, int vector, int raised) const {
  const int bits = schedule_.code_bits;
  const auto number = [](int64_t value) { return ir::constant(u32, {value}); };
  const auto word = [&](int index) {
    return builder_.load(operand_.memory,
                         run.start + (run.number * bits + index) * width_ + vector * context_.lanes,
                         context_.lanes);
  };
  Expr code;
  if (bits > 0) {
    const int index = (slot - raised) * bits / word_bits,
              place = (slot - raised) * bits % word_bits;
    const int end = place + (raised + 1) * bits;
    code = ir::apply(Op::shift_right, {word(index), number(place)});
    if (end > word_bits)
      code = code | ir::apply(Op::shift_left, {word(index + 1), number(word_bits - place)});
    code = code & number(((1 << bits) - 1) << raised * bits);
  }
  return operand_.level(context_.access, point_at(run, slot, vector), code);
}

void EncodedPanels::for_runs(const Expr& panel, const Expr& begin, const Expr& end,
                             const std::function<void(const Run&)>& body) {
  constexpr int64_t line_bytes = 64, ahead_bytes = 2048;
  const auto bytes = static_cast<int64_t>(size_of(context_.buffers[operand_.memory].dtype));
  const int64_t run_size = (schedule_.code_bits > 0 ? schedule_.code_bits : codes_per_run) * width_;
  const Expr start = builder_.let(operand_.start(context_.access, batch_, panel * width_));
  const auto each_run = [&](const Expr& number) {
    for (int64_t offset = 0; offset < run_size; offset += line_bytes / bytes) {
      builder_.intrinsic(ir::Intrinsic::prefetch,
                         {start + number * run_size + offset + ahead_bytes / bytes},
                         {operand_.memory}, {1});
    }
    body({panel, start, number});
  };
  builder_.loop(begin, end, each_run, 1, 1);
}

Panel EncodedPanels::decode(const ir::Bindings& batch, const Expr& panel, const Expr& begin,
                            int64_t size) {
  batch_ = {batch, context_.lanes};
  const Expr first = builder_.let(begin / codes_per_run);
  const int64_t most = (ceil_div(size, codes_per_run) + 1) * codes_per_run;
  const Panel decoded{builder_.allocate(ir::Space::shared, f32, most * width_), width_,
                      first * codes_per_run * -width_};
  const Expr end = minimum(ir::ceil_div(begin + size, codes_per_run), runs_);
  for_runs(panel, first, end, [&](const Run& run) {
    for (int v = 0; v < vectors_; ++v) {
      for (int slot = 0; slot < codes_per_run; slot += group_) {
        const auto shared = [&](const Expr& part) {
          return part ? builder_.let(context_.access.value(part, point_at(run, slot, v))) : part;
        };
        const Expr zero = shared(operand_.zero), scale = shared(operand_.scale);
        const Expr offset = shared(operand_.offset);
        for (int i = slot; i < slot + group_; ++i) {
          Expr weight = zero ? level(run, i, v) + zero : level(run, i, v);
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
  const Exprs& inner = context_.kernel.inner;
  const int lanes = context_.lanes;
  const int64_t padded = runs_ * codes_per_run;
  left_ = allocate_panel(context_, f32, most_rows_, padded + lanes);
  left_sums_ = allocate_panel(context_, f32, most_rows_, padded / group_);
  const auto copy_row = [&](const Expr& row) {
    ir::Bindings bindings = batch_.bindings;
    bindings.merge(ir::bind({row_}, {row}));
    builder_.loops({inner.begin(), inner.end() - 1}, bindings, [&](const ir::Bindings& segment) {
      context_.for_vectors(0, inner.back()->extent, [&](const Expr& first, const Expr& valid) {
        Point point{segment, lanes, valid};
        point.bindings[inner.back()] = first;
        const Expr position = ir::substitute(position_of(inner), point.bindings);
        point.bindings[inner.back()] = first + context_.lane();
        builder_.store(left_.memory, left_.at(row, position),
                       context_.access.value(context_.kernel.left(), point));
      });
    });
    for (int64_t position = depth_; position < padded; position += lanes)
      builder_.store(left_.memory, left_.at(row, position), ir::splat(ir::number(f32, 0), lanes));
    if (!operand_.zero && !operand_.offset) return;
    const int piece = std::min(lanes, group_);
    const auto sum_group = [&](const Expr& group) {
      Expr sum = builder_.load(left_.memory, left_.at(row, group * group_), piece);
      for (int i = piece; i < group_; i += piece)
        sum = sum + builder_.load(left_.memory, left_.at(row, group * group_ + i), piece);
      builder_.store(left_sums_.memory, left_sums_.at(row, group),
                     context_.across_lanes(Op::add, sum));
    };
    builder_.loop(0, padded / group_, sum_group, 1, 1);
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
  for (int slot = first; slot < first + group_; ++slot) {
    const int chain = slot % chains;
    Exprs levels;
    for (int v = 0; v < vectors_; ++v)
      levels.push_back(builder_.let(level(run, slot, v, bits > 0 ? chain : 0)));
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
      return context_.access.value(part, point_at(run, first, i % vectors_));
    };
    const auto left_sum = [&] {
      return left(left_sums_, i / vectors_, (run.number * codes_per_run + first) / group_);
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
  for_runs(panel, 0, runs_, [&](const Run& run) {
    for (int first = 0; first < codes_per_run; first += group_)
      multiply_group(run, first, height, totals);
  });
  for (int i = 0; i < count(totals); ++i)
    builder_.store(sums_.memory, sums_.at(i / vectors_, i % vectors_ * lanes), totals[i]);
}

void EncodedPanels::stream(const Expr& task) {
  batch_ = {context_.bind_position(batch_axes_, builder_.let(task / shares_)), context_.lanes};
  copy_rows();
  sums_ = allocate_panel(context_, f32, most_rows_, width_);
  const std::function<void(const Expr&, int)> multiply = [&](const Expr& panel, int height) {
    if (rows_.known() || height >= most_rows_) return multiply_panel(panel, most_rows_);
    builder_.branch(
        less_equal(rows_, height), [&] { multiply_panel(panel, height); },
        [&] { multiply(panel, 2 * height); });
  };
  const Expr share = task % shares_;
  const auto each_panel = [&](const Expr& panel) {
    multiply(panel, 1);
    finish_tile(context_, {most_rows_, vectors_},
                {batch_.bindings, row_, column_, 0, panel * width_, minimum(rows_, most_rows_)},
                sums_);
  };
  builder_.loop(share * panels_ / shares_, (share + 1) * panels_ / shares_, each_panel, 1, 1);
}

}  // namespace frit::schedule::cpu
