// Products with quantised weights, in integers. A task rounds its rows to i16, with a scale for
// each run of 32, and sums pairs of those times pairs of codes. One row takes the codes as they
// stream through registers. For more, a block of a panel is unpacked to scratch memory.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/packed_codes.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

class RoundedSkeleton {
 public:
  explicit RoundedSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        schedule_(context.kernel.schedule.as<ContractionSchedule>()),
        batch_axes_(context.kernel.outer.begin(),
                    context.kernel.outer.end() - (schedule_.has_rows ? 2 : 1)),
        row_(schedule_.has_rows ? context.kernel.outer.end()[-2] : 0),
        column_(context.kernel.outer.back()),
        rows_(ir::extents_of({row_})[0]),
        codes_(context, column_, codes_per_pairing),
        operand_(codes_.operand),
        lanes_(context.lanes),
        vectors_(schedule_.tile.vectors),
        groups_(codes_per_run / codes_.group),
        tile_rows_((context.target.vector_registers - 2 - vectors_) / vectors_ / 2 * 2) {
    constexpr int64_t fewest_rows = 32, most_rows = 64;
    most_rows_ = round_up(std::min(std::clamp(context.target.cache_bytes / (4 * codes_.depth),
                                              fewest_rows, most_rows),
                                   std::max<int64_t>(rows_->high, 1)),
                          tile_rows_);
    const Expr& zero = operand_.zero;
    constexpr double largest_zero = 256;
    if (zero && zero->op == Op::constant && std::abs(zero->scalar.real) <= largest_zero &&
        zero->scalar.real == std::round(zero->scalar.real))
      whole_zero_ = zero;
  }

  void emit() {
    constexpr int64_t tasks_per_core = 4;
    const Expr blocks = ir::ceil_div(rows_, most_rows_), some = maximum(blocks, 1);
    const Expr shares = select(
        less(1, rows_),
        minimum(ir::ceil_div(context_.cores == 1 ? 1 : tasks_per_core * context_.cores, some),
                codes_.panels),
        codes_.shares);
    const Exprs grid{size_of(batch_axes_), blocks, shares};
    context_.for_tasks(ir::product(grid), [&](const Expr& task) {
      const Exprs digits = ir::unflatten(task, grid);
      codes_.batch = {context_.bind_position(batch_axes_, builder_.let(digits[0])), lanes_};
      const Expr block =
          builder_.let(ir::ceil_div(ir::ceil_div(rows_, some), tile_rows_)) * tile_rows_;
      first_row_ = builder_.let(digits[1] * block);
      height_ = builder_.let(minimum(rows_ - first_row_, block));
      const Expr share = builder_.let(digits[2]), parts = builder_.let(shares);
      const Expr first = builder_.let(share * codes_.panels / parts);
      codes_.prefetch_start(first);
      round_rows();
      sums_ = allocate_panel(context_, f32, most_rows_, codes_.width);
      builder_.loop(
          first, (share + 1) * codes_.panels / parts, [&](const Expr& panel) { take_panel(panel); },
          1, 1);
    });
  }

 private:
  static constexpr int pairs_per_run = codes_per_run / 2;
  static constexpr int half_pairing = codes_per_pairing / 2;
  static constexpr int low_tile_rows = 2;
  static constexpr int64_t block_runs = 8;

  /// What a group's sum is scaled and shifted by, for a vector of columns.
  using Shared = std::function<Expr(const Expr& part, int vector)>;

  [[nodiscard]] bool needs_real_sums() const {
    return operand_.offset || (operand_.zero && !whole_zero_);
  }

  void round_run(int copy, const Expr& row, const Expr& run) {
    constexpr double highest = 32767, least_peak = 1e-30;
    constexpr double rounder = 0x1.8p23;  // adding it leaves an integer in the low bits
    const auto real = [](double number) { return ir::number(f32, number); };
    Exprs parts;
    Expr peak = real(least_peak);
    for (int first = 0; first < codes_per_run; first += half_pairing) {
      parts.push_back(builder_.let(builder_.load(copy, run * codes_per_run + first, half_pairing)));
      peak = maximum(ir::apply(Op::absolute, {parts.back()}), peak);
    }
    peak = builder_.let(context_.across_lanes(Op::maximum, peak));
    builder_.store(scales_.memory, scales_.at(row, run), peak * real(1 / highest));
    const Expr factor = builder_.let(real(highest) / peak);
    for (Expr& part : parts)
      part = builder_.let(fma(part, ir::splat(factor, half_pairing), real(rounder)));
    for (int p = 0; p < count(parts); p += 2) {
      const Expr low = bitcast(parts[p], i32) & ir::constant(i32, {0xFFFF});
      builder_.store(
          pairs_.memory, pairs_.at(row, run * pairs_per_run + p / 2 * half_pairing),
          low | ir::apply(Op::shift_left, {bitcast(parts[p + 1], i32), ir::constant(i32, {16})}));
    }
    const int each = count(parts) / groups_;
    for (int g = 0; g < groups_ && (operand_.zero || operand_.offset); ++g) {
      Expr sum = parts[g * each] - real(rounder);
      for (int p = 1; p < each; ++p) sum = sum + (parts[g * each + p] - real(rounder));
      sum = builder_.let(context_.across_lanes(Op::add, sum));
      const Expr place = run * groups_ + g;
      if (whole_zero_)
        builder_.store(starts_.memory, starts_.at(row, place), cast(sum * whole_zero_, i32));
      if (needs_real_sums()) builder_.store(real_sums_.memory, real_sums_.at(row, place), sum);
    }
  }

  void round_rows() {
    const int64_t runs = codes_.runs;
    const Panel copy = allocate_panel(context_, f32, 1, runs * codes_per_run + lanes_);
    pairs_ = allocate_panel(context_, i32, most_rows_, runs * pairs_per_run);
    scales_ = allocate_panel(context_, f32, most_rows_, runs);
    if (whole_zero_) starts_ = allocate_panel(context_, i32, most_rows_, runs * groups_);
    if (needs_real_sums()) real_sums_ = allocate_panel(context_, f32, most_rows_, runs * groups_);
    // The lowest tile takes an odd last row twice.
    const Expr rows =
        select(less(1, rows_), ir::ceil_div(height_, low_tile_rows) * low_tile_rows, 1);
    const auto round_row = [&](const Expr& row) {
      builder_.branch(less(row, height_), [&] { codes_.copy_row(row_, first_row_ + row, copy); });
      builder_.loop(
          0, runs, [&](const Expr& run) { round_run(copy.memory, row, run); }, 1, 1);
    };
    builder_.loop(0, rows, round_row, 1, 1);
  }

  /// Adds one group's products to the sums of `height` rows.
  void multiply_group(const Expr& row, int height, const Expr& run, int group,
                      const std::function<Expr(const Expr& pair, int vector)>& pair_of,
                      const Shared& shared, bool unrolls) {
    const auto of_row = [&](const Panel& panel, int r, const Expr& place) {
      return ir::splat(builder_.load(panel.memory, panel.at(row + r, place)), lanes_);
    };
    const Expr place = run * groups_ + group;
    Exprs sums;
    for (int i = 0; i < height * vectors_; ++i) {
      sums.push_back(builder_.variable(whole_zero_ ? of_row(starts_, i / vectors_, place)
                                                   : ir::splat(ir::number(i32, 0), lanes_)));
    }
    const auto step = [&](const Expr& pair) {
      Exprs right;
      for (int v = 0; v < vectors_; ++v) right.push_back(builder_.let(pair_of(pair, v)));
      for (int r = 0; r < height; ++r) {
        const Expr left = builder_.let(of_row(pairs_, r, run * pairs_per_run + pair));
        for (int v = 0; v < vectors_; ++v) {
          const Expr& sum = sums[r * vectors_ + v];
          constexpr auto type = static_cast<int64_t>(i16);
          builder_.assign(sum, builder_.intrinsic(ir::Intrinsic::dot, {sum, left, right[v]}, {},
                                                  {type, type, 0}, builder_.fresh(i32, lanes_)));
        }
      }
    };
    const int pairs = pairs_per_run / groups_;
    for (int pair = 0; pair < pairs && unrolls; ++pair) step(group * pairs + pair);
    if (!unrolls) builder_.loop(group * pairs, (group + 1) * pairs, step, 1, 2);
    for (int i = 0; i < count(sums); ++i) {
      const int r = i / vectors_, v = i % vectors_;
      Expr sum = cast(sums[i], f32);
      if (operand_.zero && !whole_zero_)
        sum = fma(shared(operand_.zero, v), of_row(real_sums_, r, place), sum);
      if (operand_.scale) sum = sum * shared(operand_.scale, v);
      if (operand_.offset) sum = fma(shared(operand_.offset, v), of_row(real_sums_, r, place), sum);
      const Expr total = sums_.at(row + r, v * lanes_);
      builder_.store(sums_.memory, total,
                     fma(sum, of_row(scales_, r, run), builder_.load(sums_.memory, total, lanes_)));
    }
  }

  [[nodiscard]] Expr shared_of(const PackedCodes::Run& run, int group, const Expr& part,
                               int v) const {
    return context_.access.value(part, codes_.point_at(run, group * codes_.group, v));
  }

  void stream_panel(const Expr& panel) {
    codes_.for_runs(panel, 0, codes_.runs, [&](const PackedCodes::Run& run) {
      for (int g = 0; g < groups_; ++g) {
        multiply_group(
            0, 1, run.number, g,
            [&](const Expr& pair, int v) {
              return codes_.pair(run, static_cast<int>(pair->low), v);
            },
            [&](const Expr& part, int v) { return shared_of(run, g, part, v); }, true);
      }
    });
  }

  void multiply_block(const Expr& panel, const Expr& begin) {
    const int64_t width = codes_.width;
    const Exprs parts{whole_zero_ ? Expr() : operand_.zero, operand_.scale, operand_.offset};
    const Panel unpacked = allocate_panel(context_, i32, block_runs * pairs_per_run, width);
    const Panel tables = allocate_panel(context_, f32, block_runs * groups_ * count(parts), width);
    const auto pair_at = [&](const Expr& run, const Expr& pair, int v) {
      return unpacked.at((run - begin) * pairs_per_run + pair, v * lanes_);
    };
    const auto table_at = [&](const Expr& run, int group, const Expr& part, int v) {
      const int64_t which = std::ranges::find(parts, part) - parts.begin();
      return tables.at(((run - begin) * groups_ + group) * count(parts) + which, v * lanes_);
    };
    const Expr end = builder_.let(minimum(begin + block_runs, codes_.runs));
    codes_.for_runs(panel, begin, end, [&](const PackedCodes::Run& run) {
      for (int v = 0; v < vectors_; ++v) {
        for (int pair = 0; pair < pairs_per_run; ++pair)
          builder_.store(unpacked.memory, pair_at(run.number, pair, v), codes_.pair(run, pair, v));
        for (int g = 0; g < groups_; ++g) {
          for (const Expr& part : parts) {
            if (part)
              builder_.store(tables.memory, table_at(run.number, g, part, v),
                             shared_of(run, g, part, v));
          }
        }
      }
    });
    const auto take_rows = [&](const Expr& first, const Expr& last, int height) {
      const auto take_run = [&](const Expr& row, const Expr& run) {
        for (int g = 0; g < groups_; ++g) {
          multiply_group(
              row, height, run, g,
              [&](const Expr& pair, int v) {
                return builder_.load(unpacked.memory, pair_at(run, pair, v), lanes_);
              },
              [&](const Expr& part, int v) {
                return builder_.load(tables.memory, table_at(run, g, part, v), lanes_);
              },
              false);
        }
      };
      const auto take_tile = [&](const Expr& row) {
        builder_.loop(
            begin, end, [&](const Expr& run) { take_run(row, run); }, 1, 1);
      };
      builder_.loop(first, last, take_tile, height, 1);
    };
    const Expr whole = builder_.let((height_ + 1) / tile_rows_ * tile_rows_);
    take_rows(0, whole, tile_rows_);
    take_rows(whole, height_, low_tile_rows);
  }

  void take_panel(const Expr& panel) {
    const auto clear = [&](const Expr& row) {
      for (int v = 0; v < vectors_; ++v) {
        builder_.store(sums_.memory, sums_.at(row, v * lanes_),
                       ir::splat(ir::number(f32, 0), lanes_));
      }
    };
    builder_.loop(0, minimum(height_ + 1, most_rows_), clear, 1, 1);
    builder_.branch(
        less(1, rows_),
        [&] {
          builder_.loop(
              0, codes_.runs, [&](const Expr& begin) { multiply_block(panel, begin); }, block_runs,
              1);
        },
        [&] { stream_panel(panel); });
    finish_tile(context_, {low_tile_rows, vectors_},
                {codes_.batch.bindings, row_, column_, first_row_, panel * codes_.width, height_},
                sums_);
  }

  Context& context_;
  Builder& builder_;
  ContractionSchedule schedule_;
  Exprs batch_axes_;
  Expr row_, column_, rows_;
  PackedCodes codes_;
  const EncodedOperand& operand_;
  int lanes_, vectors_;
  int groups_;  ///< in a run
  int tile_rows_;
  int64_t most_rows_ = 0;  ///< of a task
  Expr whole_zero_;        ///< the zero point, if it is one small integer
  Expr first_row_, height_;
  // By row of the task.
  Panel pairs_, scales_, sums_;
  Panel starts_;     ///< for each group, the zero point's part of its sum
  Panel real_sums_;  ///< for each group, the sum of the rounded row
};

}  // namespace

void rounded_skeleton(Context& context) { RoundedSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
