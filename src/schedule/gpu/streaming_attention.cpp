// Attention for a few queries, which reads each key and value once, straight into registers. A team
// of threads shares the features of a key. Each team keeps a softmax of its own over every so
// many keys, and the teams meet in shared memory at the end.
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/online_softmax.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

class StreamingAttention {
 public:
  StreamingAttention(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        flat_(flatten_accesses(local.kernel, local.buffers)),
        attention_(flat_.attention.value()),
        axes_(attention_axes(local.kernel)),
        schedule_(local.kernel.schedule.as<StreamingAttentionSchedule>()),
        dtype_(attention_.result->dtype),
        keys_at_once_(target.spares_registers ? 1 : schedule_.keys),
        teams_(schedule_.threads / schedule_.team),
        block_(local, target, schedule_.threads),
        team_(block_.thread() / schedule_.team),
        member_(block_.thread() % schedule_.team) {}

  ir::Function build() {
    const Exprs grid{size_of(axes_.batch), ir::ceil_div(size_of(axes_.rows), schedule_.rows)};
    const Exprs where = ir::unflatten(block_.block_index(ir::product(grid)), grid);
    batch_.bindings = advance({}, axes_.batch, block_.let(where[0])).bindings;
    first_row_ = block_.let(where[1]) * schedule_.rows;
    block_.await_launches();
    const TileKeys keys = keys_of_tile(block_, block_.access(), attention_, batch_.bindings,
                                       axes_.rows, first_row_, schedule_.rows);
    for (int r = 0; r < schedule_.rows; ++r) rows_.push_back(start_row(r));
    const int stride = teams_ * keys_at_once_;
    const auto step = [&](const Expr& index) { walk_keys(keys.first + index * stride, keys.end); };
    block_.loop(0, ir::ceil_div(keys.end - keys.first, stride), step, 1, 1);
    finish();
    return block_.finish("streaming_attention");
  }

 private:
  struct Row {
    Point point;
    Expr first, end;
    Exprs query;
    Expr peak, total;
    Exprs sums;
  };

  [[nodiscard]] Expr zero() const { return ir::number(dtype_, 0); }
  [[nodiscard]] Expr lowest() const { return ir::identity(Op::maximum, dtype_); }
  [[nodiscard]] int lanes_of(const Exprs& features) const {
    return lanes_along(features, schedule_.lanes);
  }
  [[nodiscard]] int vectors_of(const Exprs& features) const {
    return static_cast<int>(
        ceil_div(size_of(features)->high, int64_t{lanes_of(features)} * schedule_.team));
  }

  /// This thread's vectors of a query, key or value, with zeros past the ends.
  Exprs read(const Expr& operand, const Point& token, const Exprs& features) {
    Exprs vectors;
    for (int i = 0; i < vectors_of(features); ++i) {
      const Point point =
          advance(token, features, member_ + i * schedule_.team, lanes_of(features));
      const Expr value = ir::cast(block_.access().value(operand, point), dtype_);
      // A load gives zeros by itself, and a select would have to wait for it.
      vectors.push_back(
          block_.let(operand->op == Op::load ? value : ir::select(point.valid, value, zero())));
    }
    return vectors;
  }

  Row start_row(int r) {
    // Rows past the end repeat the last.
    const Expr row = ir::minimum(first_row_ + r, size_of(axes_.rows) - 1);
    const Point point{advance(batch_, axes_.rows, row).bindings};
    Exprs sums;
    while (count(sums) < vectors_of(axes_.columns))
      sums.push_back(block_.variable(ir::splat(zero(), lanes_of(axes_.columns))));
    return {point,
            block_.let(block_.access().value(attention_.first, point)),
            block_.let(block_.access().value(attention_.end, point)),
            read(attention_.query, point, attention_.depth),
            block_.variable(lowest()),
            block_.variable(zero()),
            sums};
  }

  [[nodiscard]] Expr dot(const Exprs& left, const Exprs& right) const {
    Expr sum = zero();
    for (int i = 0; i < count(left); ++i) {
      for (int lane = 0; lane < left[i]->lanes; ++lane)
        sum = ir::fma(ir::extract(left[i], lane), ir::extract(right[i], lane), sum);
    }
    return sum;
  }

  void walk_keys(const Expr& first, const Expr& end) {
    const Expr& axis = flat_.inner.at(0);
    Exprs positions;
    std::vector<Exprs> keys, values;
    for (int k = 0; k < keys_at_once_; ++k) {
      positions.push_back(block_.let(first + team_ + k * teams_));
      Point token{batch_.bindings, 1, ir::less(positions[k], end)};
      token.bindings[axis] = positions[k];
      keys.push_back(read(attention_.key, token, attention_.depth));
      values.push_back(read(attention_.value, token, axes_.columns));
    }
    // All exchanges come first, since PoCL 3.1 can miscompile the masks between them.
    Exprs sums;
    for (const Row& row : rows_) {
      Exprs parts;
      for (const Exprs& key : keys) parts.push_back(dot(row.query, key));
      sums.push_back(block_.combine_in_warp(Op::add, ir::make_vector(parts), 1, schedule_.team));
    }
    for (int r = 0; r < count(rows_); ++r) {
      const Row& row = rows_[r];
      const Expr& products = sums[r];
      Exprs scores;
      for (int k = 0; k < keys_at_once_; ++k) {
        Point point = row.point;
        point.valid = ir::less_equal(row.first, positions[k]) & ir::less(positions[k], row.end);
        point.bindings[axis] = positions[k];
        point.bindings[attention_.product] = block_.let(ir::extract(products, k));
        const Expr score = ir::cast(block_.access().value(attention_.score, point), dtype_);
        scores.push_back(block_.let(ir::select(point.valid, score, lowest())));
      }
      weigh(row, scores, values);
    }
  }

  void weigh(const Row& row, const Exprs& scores, const std::vector<Exprs>& values) {
    Expr peak = row.peak;
    for (const Expr& score : scores) peak = ir::maximum(peak, score);
    peak = block_.let(peak);
    const Expr shift = block_.let(softmax_shift(peak));
    const Expr decay = block_.let(ir::apply(Op::exp, {row.peak - shift}));
    block_.assign(row.peak, peak);
    block_.assign(row.total, row.total * decay);
    for (const Expr& sum : row.sums) block_.assign(sum, sum * decay);
    for (int k = 0; k < count(scores); ++k) {
      const Expr weight = block_.let(ir::apply(Op::exp, {scores[k] - shift}));
      block_.assign(row.total, row.total + weight);
      for (int i = 0; i < count(row.sums); ++i)
        block_.assign(row.sums[i], ir::fma(weight, values[k][i], row.sums[i]));
    }
  }

  /// Combines what the teams have left in `memory`, in their order.
  Expr across_teams(Op op, int memory, const Expr& first, int64_t stride) {
    constexpr int unroll = 16;
    const Expr total = block_.variable(ir::identity(op, dtype_));
    const auto add = [&](const Expr& team) {
      block_.assign(total, ir::apply(op, {total, block_.load(memory, first + team * stride)}));
    };
    block_.loop(0, teams_, add, 1, unroll);
    return block_.let(total);
  }

  void finish() {
    const int lanes = lanes_of(axes_.columns);
    const int64_t width = int64_t{vectors_of(axes_.columns)} * lanes * schedule_.team;
    const int peaks = block_.allocate(ir::Space::shared, dtype_, teams_);
    const int totals = block_.allocate(ir::Space::shared, dtype_, teams_);
    const int sums = block_.allocate(ir::Space::shared, dtype_, teams_ * width);
    const Epilogue epilogue(block_, local_, axes_, batch_);
    const Expr leads = ir::equal(member_, 0);
    for (int r = 0; r < count(rows_); ++r) {
      const Row& row = rows_[r];
      block_.store(peaks, team_, row.peak, leads);
      block_.barrier();
      const Expr peak = across_teams(Op::maximum, peaks, 0, 1);
      const Expr decay = block_.let(ir::apply(Op::exp, {row.peak - softmax_shift(peak)}));
      block_.store(totals, team_, row.total * decay, leads);
      for (int i = 0; i < count(row.sums); ++i) {
        block_.store(sums, team_ * width + (member_ + i * schedule_.team) * lanes,
                     row.sums[i] * decay);
      }
      block_.barrier();
      for (int64_t first = 0; first < width; first += schedule_.threads) {
        const Expr column = block_.thread() + first;
        block_.branch(ir::less(column, width), [&] {
          const Expr total = across_teams(Op::add, totals, 0, 1);
          const Expr sum = across_teams(Op::add, sums, column, width);
          epilogue.store({first_row_ + r, column}, normalized(flat_, sum, total));
          Point query = advance(batch_, axes_.rows, first_row_ + r);
          query.valid = query.valid & ir::equal(column, 0);
          store_softmax(block_.access(), flat_, query, peak, total);
        });
      }
    }
  }

  const ir::LocalKernel& local_;
  ir::Kernel flat_;
  const ir::Attention& attention_;
  ir::ContractionAxes axes_;
  StreamingAttentionSchedule schedule_;
  DType dtype_;
  int keys_at_once_, teams_;
  Block block_;
  Expr team_, member_;
  Point batch_;
  Expr first_row_;
  std::vector<Row> rows_;
};

}  // namespace

StreamingAttentionSchedule streaming_attention_schedule(const ir::Kernel& kernel,
                                                        const Target& target) {
  constexpr int most_threads = 256;
  constexpr int64_t most_rows = 4;
  constexpr int most_keys = 4;
  const ir::ContractionAxes axes = attention_axes(kernel);
  StreamingAttentionSchedule chosen;
  chosen.threads = static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::min(most_threads, target.block_threads))));
  chosen.lanes = std::max(1, target.vector_bytes / static_cast<int>(size_of(kernel.operand_type)));
  const auto vectors_of = [&](const Exprs& features) {
    return static_cast<int>(size_of(features)->high) / lanes_along(features, chosen.lanes);
  };
  const int vectors =
      std::max(vectors_of(kernel.attention.value().depth), vectors_of(axes.columns));
  chosen.team =
      std::min(warp_size, static_cast<int>(std::bit_ceil(static_cast<unsigned>(vectors))));
  chosen.keys = vectors > chosen.team ? most_keys / 2 : most_keys;
  const int64_t rows = std::max<int64_t>(size_of(axes.rows)->typical, 1);
  chosen.rows = static_cast<int>(ceil_div(rows, ceil_div(rows, most_rows)));
  return chosen;
}

ir::Function lower_streaming_attention(const ir::LocalKernel& local, const Target& target) {
  return StreamingAttention(local, target).build();
}

}  // namespace frit::schedule::gpu
