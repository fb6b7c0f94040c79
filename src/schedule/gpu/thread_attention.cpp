// Attention in plain arithmetic. A block keeps 32 queries in shared memory and walks the keys 32 at
// a time; eight threads share each pair of queries.
#include "schedule/common/axis_lists.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/online_softmax.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int tile = thread_attention_tile;
constexpr int team = 8;
constexpr int thread_columns = tile / team;
constexpr int rows_per_thread = 2;
constexpr int attention_threads = tile / rows_per_thread * team;
constexpr int pitch = tile + thread_columns;

class ThreadAttention {
 public:
  ThreadAttention(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        flat_(flatten_accesses(local.kernel, local.buffers)),
        attention_(flat_.attention.value()),
        keys_(local.kernel.inner),
        axes_(attention_axes(local.kernel)),
        dtype_(attention_.result->dtype),
        depth_(size_of(attention_.depth)->high),
        width_(round_up(size_of(axes_.columns)->high, tile)),
        block_(local, target, attention_threads),
        member_(block_.thread() % team),
        query_tile_(block_.allocate(ir::Space::shared, dtype_, depth_ * pitch)),
        key_tile_(block_.allocate(ir::Space::shared, dtype_, depth_ * pitch)),
        value_tile_(block_.allocate(ir::Space::shared, dtype_, tile * width_)),
        weight_tile_(block_.allocate(ir::Space::shared, dtype_, int64_t{tile} * pitch)) {}

  ir::Function build() {
    const QueryTile queries(block_, attention_, axes_, tile);
    batch_ = queries.batch;
    first_row_ = queries.first_row;
    for (Row& row : rows_) {
      row.peak = block_.variable(ir::identity(Op::maximum, dtype_));
      row.weight = block_.variable(zero());
      for (int group = 0; group < width_ / tile; ++group) row.sums.push_back(zero_vector());
    }
    block_.await_launches();
    const TileKeys keys = keys_of_tile(block_, block_.access(), attention_, batch_.bindings,
                                       axes_.rows, first_row_, tile);
    copy_tile(attention_.query, query_tile_, {axes_.rows, first_row_, size_of(axes_.rows), 1},
              {attention_.depth, depth_, pitch});
    if (const auto& slope = attention_.slope) {
      const int64_t depth = size_of(slope->depth)->high;
      slope_query_tile_ = block_.allocate(ir::Space::shared, dtype_, depth * pitch);
      slope_key_tile_ = block_.allocate(ir::Space::shared, dtype_, depth * pitch);
      copy_tile(slope->query, slope_query_tile_, {axes_.rows, first_row_, size_of(axes_.rows), 1},
                {slope->depth, depth, pitch});
    }
    const auto step = [&](const Expr& index) { walk_keys(keys.first + index * tile, keys); };
    block_.loop(0, ir::ceil_div(keys.end - keys.first, tile), step, 1, 1);

    const Epilogue epilogue(block_, local_, axes_, batch_);
    for (int r = 0; r < rows_per_thread; ++r) {
      const Expr weight = attention_.weight
                              ? ir::number(dtype_, 1)
                              : block_.combine_in_warp(Op::add, rows_[r].weight, 1, team);
      for (int group = 0; group < width_ / tile; ++group) {
        epilogue.store({first_row_ + row(r), member_ + group * team, thread_columns},
                       normalized(flat_, rows_[r].sums[group], weight));
      }
      Point query = advance(batch_, axes_.rows, first_row_ + row(r));
      query.valid = query.valid & ir::equal(member_, 0);
      store_softmax(block_.access(), flat_, query, rows_[r].peak, weight);
    }
    return block_.finish("attention");
  }

 private:
  struct Row {
    Expr peak, weight;
    Exprs sums;
  };
  struct Tokens {
    const Exprs& axes;
    Expr first, end;
    int64_t stride;
  };
  struct Features {
    const Exprs& axes;
    int64_t size;
    int64_t stride;
  };

  [[nodiscard]] Expr zero() const { return ir::number(dtype_, 0); }
  Expr zero_vector() { return block_.variable(ir::splat(zero(), thread_columns)); }
  [[nodiscard]] Expr row(int r) const { return block_.thread() / team * rows_per_thread + r; }

  /// Copies `tile` tokens of an operand to shared memory, with zeros past the ends.
  void copy_tile(const Expr& operand, int memory, const Tokens& tokens, const Features& features) {
    const auto copy = [&](const Expr& position) {
      const Expr token = position / features.size;
      const Expr feature = position % features.size;
      Point point = advance(batch_, tokens.axes, tokens.first + token);
      point.valid = ir::less(tokens.first + token, tokens.end);
      point = advance(point, features.axes, feature);
      const Expr value = ir::cast(block_.access().value(operand, point), dtype_);
      block_.store(memory, token * tokens.stride + feature * features.stride,
                   ir::select(point.valid, value, zero()),
                   ir::less(position, tile * features.size));
    };
    const auto trip = [&](const Expr& index) { copy(index * attention_threads + block_.thread()); };
    block_.loop(0, ceil_div(tile * features.size, attention_threads), trip, 1, 8);
  }

  void walk_keys(const Expr& first_key, const TileKeys& range) {
    copy_tile(attention_.key, key_tile_, {keys_, first_key, range.end, 1},
              {attention_.depth, depth_, pitch});
    copy_tile(attention_.value, value_tile_, {keys_, first_key, range.end, width_},
              {axes_.columns, width_, 1});
    const auto& slope = attention_.slope;
    const int64_t slope_depth = slope ? size_of(slope->depth)->high : 0;
    if (slope)
      copy_tile(slope->key, slope_key_tile_, {keys_, first_key, range.end, 1},
                {slope->depth, slope_depth, pitch});
    block_.barrier();
    const Exprs products = multiply(query_tile_, key_tile_, depth_);
    const Exprs slopes =
        slope ? multiply(slope_query_tile_, slope_key_tile_, slope_depth) : products;
    for (int r = 0; r < rows_per_thread; ++r)
      block_.assign(products[r],
                    scores_of(r, block_.let(products[r]), block_.let(slopes[r]), first_key));
    block_.branch(
        ir::less(first_key, range.common_first) | ir::less(range.common_end, first_key + tile),
        [&] {
          for (int r = 0; r < rows_per_thread; ++r) mask(r, products[r], first_key);
        });
    for (int r = 0; r < rows_per_thread; ++r) {
      const Expr scores = block_.let(products[r]);
      block_.store(weight_tile_, row(r) * pitch + member_ * thread_columns,
                   attention_.weight ? scores : weigh(r, scores));
    }
    block_.barrier();
    block_.loop(
        0, tile, [&](const Expr& key) { add_value(key); }, 1, 8);
    block_.barrier();
  }

  /// This thread's products of two tiles, a vector for each row.
  Exprs multiply(int queries, int keys, int64_t depth) {
    Exprs products{zero_vector(), zero_vector()};
    const auto step = [&](const Expr& place) {
      const Expr key =
          block_.let(block_.load(keys, place * pitch + member_ * thread_columns, thread_columns));
      for (int r = 0; r < rows_per_thread; ++r)
        block_.assign(products[r],
                      ir::fma(block_.load(queries, place * pitch + row(r)), key, products[r]));
    };
    block_.loop(0, depth, step, 1, 8);
    return products;
  }

  /// For a gradient, these are the weights already.
  Expr scores_of(int r, const Expr& products, const Expr& slopes, const Expr& first_key) {
    Expr score = attention_.score;
    if (attention_.weight)
      score = ir::substitute(attention_.weight,
                             {{attention_.exponential(), ir::apply(Op::exp, {score})}});
    const Point query = advance(batch_, axes_.rows, first_row_ + row(r));
    Exprs scores;
    for (int lane = 0; lane < thread_columns; ++lane) {
      Point point = advance(query, keys_, first_key + member_ * thread_columns + lane);
      point.bindings[attention_.product] = block_.let(ir::extract(products, lane));
      if (attention_.slope)
        point.bindings[attention_.slope_product()] = block_.let(ir::extract(slopes, lane));
      scores.push_back(ir::cast(block_.access().value(score, point), dtype_));
    }
    return ir::make_vector(scores);
  }

  /// Hides the scores of the keys that lie outside a row's range.
  void mask(int r, const Expr& scores, const Expr& first_key) {
    const Point query = advance(batch_, axes_.rows, first_row_ + row(r));
    const Expr first = block_.let(block_.access().value(attention_.first, query));
    const Expr end = block_.let(block_.access().value(attention_.end, query));
    const Expr given = block_.let(scores);
    Exprs lanes;
    for (int lane = 0; lane < thread_columns; ++lane) {
      const Expr key = first_key + member_ * thread_columns + lane;
      lanes.push_back(ir::select(ir::less_equal(first, key) & ir::less(key, end),
                                 ir::extract(given, lane),
                                 attention_.weight ? zero() : ir::identity(Op::maximum, dtype_)));
    }
    block_.assign(scores, ir::make_vector(lanes));
  }

  /// Turns one row's scores into weights, and rescales what earlier keys gave.
  Expr weigh(int r, const Expr& scores) {
    Row& state = rows_[r];
    Expr peak = state.peak;
    for (int lane = 0; lane < thread_columns; ++lane)
      peak = ir::maximum(peak, ir::extract(scores, lane));
    peak = block_.combine_in_warp(Op::maximum, peak, 1, team);
    const Expr shift = block_.let(softmax_shift(peak));
    const Expr decay = block_.let(ir::apply(Op::exp, {state.peak - shift}));
    const Expr weights = block_.let(ir::apply(Op::exp, {scores - shift}));
    Expr weight = state.weight * decay;
    for (int lane = 0; lane < thread_columns; ++lane) weight = weight + ir::extract(weights, lane);
    block_.assign(state.weight, weight);
    block_.assign(state.peak, peak);
    for (const Expr& sum : state.sums) block_.assign(sum, sum * decay);
    return weights;
  }

  void add_value(const Expr& key) {
    for (int group = 0; group < width_ / tile; ++group) {
      const Expr offset = key * width_ + (member_ + group * team) * thread_columns;
      const Expr values = block_.let(block_.load(value_tile_, offset, thread_columns));
      for (int r = 0; r < rows_per_thread; ++r) {
        const Expr& sum = rows_[r].sums[group];
        block_.assign(sum, ir::fma(block_.load(weight_tile_, row(r) * pitch + key), values, sum));
      }
    }
  }

  const ir::LocalKernel& local_;
  ir::Kernel flat_;
  const ir::Attention& attention_;
  const Exprs& keys_;
  ir::ContractionAxes axes_;
  DType dtype_;
  int64_t depth_, width_;
  Block block_;
  Expr member_;
  int query_tile_, key_tile_, value_tile_, weight_tile_;
  int slope_query_tile_ = 0, slope_key_tile_ = 0;
  Point batch_;
  Expr first_row_;
  std::array<Row, rows_per_thread> rows_;
};

}  // namespace

int64_t thread_attention_bytes(const ir::Kernel& kernel) {
  const auto& slope = kernel.attention.value().slope;
  const int64_t depth =
      size_of(kernel.attention.value().depth)->high + (slope ? size_of(slope->depth)->high : 0);
  const int64_t width = round_up(size_of(attention_axes(kernel).columns)->high, tile);
  const auto element = static_cast<int64_t>(size_of(kernel.attention.value().result->dtype));
  constexpr int64_t padding = 256;
  return ((2 * depth + tile) * pitch + tile * width + attention_threads) * element + padding;
}

ir::Function lower_thread_attention(const ir::LocalKernel& local, const Target& target) {
  return ThreadAttention(local, target).build();
}

}  // namespace frit::schedule::gpu
