// A task takes a block of queries through the keys, a block at a time, with a running softmax.
#include <algorithm>

#include "passes/loop/vector_math.hpp"
#include "schedule/cpu/scheduling.hpp"
#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int64_t most_features = 1024;

class AttentionSkeleton {
 public:
  explicit AttentionSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        parts_(kernel_.attention.value_or(ir::Attention{})),
        dtype_(parts_.value->dtype),
        query_(kernel_.outer.end()[-2]),
        feature_(kernel_.outer.back()),
        key_(kernel_.inner[0]),
        depth_(parts_.depth[0]),
        batch_(kernel_.outer.begin(), kernel_.outer.end() - 2) {
    constexpr int64_t most_keys = 256;
    const int lanes = context.lanes;
    const Target& target = context.target;
    block_keys_ = std::min(most_keys, round_up(key_->extent->high, lanes));
    // One tile height serves both products; rows past the end repeat earlier results.
    constexpr int usual_height = 6;
    const int most_vectors = (target.vector_registers - 1) / (usual_height + 1);
    const auto vectors_for = [&](int64_t columns) {
      return static_cast<int>(std::min<int64_t>(most_vectors, ceil_div(columns, lanes)));
    };
    score_tile_ = {usual_height, vectors_for(block_keys_)};
    value_tile_ = {usual_height, vectors_for(feature_->extent->low)};
    const int64_t batches = std::max<int64_t>(1, ir::product(ir::extents_of(batch_))->low);
    const int64_t tiles = ceil_div(query_->extent->typical, usual_height);
    constexpr int64_t most_tiles = 48;
    int64_t blocks = ceil_div(tiles, most_tiles);
    constexpr int64_t fewest_tiles = 4;
    while (tiles / (blocks + 1) >= fewest_tiles &&
           8 * (round_up(batches * blocks, target.cores) - batches * blocks) > batches * blocks)
      ++blocks;
    block_queries_ = ceil_div(tiles, blocks) * usual_height;
  }

  void emit() {
    const Expr blocks = ir::ceil_div(query_->extent, block_queries_);
    const Expr task = builder_.block_index(ir::product(ir::extents_of(batch_)) * blocks);
    outer_ = context_.bind_position(batch_, task / blocks);
    first_query_ = builder_.let(task % blocks * block_queries_);
    queries_ = builder_.let(minimum(query_->extent - first_query_, block_queries_));
    const int64_t features = feature_->extent->low;
    const Panel queries = allocate_panel(context_, dtype_, block_queries_, depth_->extent->low);
    const Panel keys = allocate_panel(context_, dtype_, depth_->extent->low, block_keys_);
    const Panel values = allocate_panel(context_, dtype_, block_keys_, features);
    scores_ = allocate_panel(context_, dtype_, score_tile_.rows, block_keys_);
    sums_ = allocate_panel(context_, dtype_, block_queries_, features);
    largest_ = builder_.allocate(ir::Space::shared, dtype_, block_queries_);
    totals_ = builder_.allocate(ir::Space::shared, dtype_, block_queries_);

    fill_panel(context_, queries, ir::substitute(parts_.query, outer_),
               {query_, first_query_, queries_}, {depth_, 0, depth_->extent});
    builder_.loop(
        0, maximum(key_->extent, 1),
        [&](const Expr& first_key) {
          const Expr size = builder_.let(minimum(key_->extent - first_key, block_keys_));
          fill_panel(context_, keys, ir::substitute(parts_.key, outer_),
                     {depth_, 0, depth_->extent}, {key_, first_key, size});
          fill_panel(context_, values, ir::substitute(parts_.value, outer_),
                     {key_, first_key, size}, {feature_, 0, features});
          builder_.loop(
              0, queries_,
              [&](const Expr& row) {
                const Expr last = builder_.let(minimum(queries_ - row, score_tile_.rows) - 1);
                multiply(score_tile_, size, depth_->extent, queries.from(row, 0), last, keys,
                         scores_, ir::truth(false));
                builder_.loop(
                    0, last + 1,
                    [&](const Expr& r) { update_softmax(r, row + r, first_key, size); }, 1, 1);
                multiply(value_tile_, features, size, scores_, last, values, sums_.from(row, 0),
                         less(0, first_key));
              },
              score_tile_.rows, 1);
        },
        block_keys_, 1);
    builder_.loop(
        0, queries_, [&](const Expr& row) { finish(row); }, 1, 1);
  }

 private:
  void multiply(TileShape tile, const Expr& columns, const Expr& depth, const Panel& left,
                const Expr& last_row, const Panel& right, const Panel& result,
                const Expr& accumulates) {
    const int lanes = context_.lanes;
    const auto emit_tile = [&](const Expr& first, int vectors) {
      multiply_tile(context_,
                    {{tile.rows, vectors},
                     0,
                     depth,
                     [&](int r, const Expr& k) {
                       return builder_.load(left.memory, left.at(minimum(r, last_row), k));
                     },
                     [&](const Expr& k, int column) {
                       return builder_.load(right.memory, right.at(k, first + column), lanes);
                     },
                     result.from(0, first),
                     accumulates});
    };
    const int64_t width = int64_t{tile.vectors} * lanes;
    const Expr padded = ir::ceil_div(columns, lanes) * lanes;
    const Expr whole = padded / width * width;
    builder_.loop(
        0, whole, [&](const Expr& first) { emit_tile(first, tile.vectors); }, width, 1);
    const auto rest = static_cast<int>((padded - whole).known().value_or(lanes) / lanes);
    if (rest > 0)
      builder_.loop(
          whole, padded, [&](const Expr& first) { emit_tile(first, rest); }, rest * lanes, 1);
  }

  /// Turns one row of products into weights, and rescales what earlier blocks have added up.
  void update_softmax(const Expr& r, const Expr& row, const Expr& first_key, const Expr& size) {
    const int lanes = context_.lanes;
    const Expr zero = ir::number(dtype_, 0);
    const Expr lowest = ir::identity(Op::maximum, dtype_);
    const Expr peak = builder_.variable(ir::splat(lowest, lanes));
    context_.for_vectors(0, size, [&](const Expr& first, const Expr& valid) {
      Point point{outer_, lanes, valid};
      point.bindings[query_] = first_query_ + row;
      point.bindings[key_] = first_key + first + context_.lane();
      point.bindings[parts_.product] =
          builder_.let(builder_.load(scores_.memory, scores_.at(r, first), lanes));
      const Expr score = builder_.let(select(context_.access.vectorize(valid, lanes),
                                             context_.access.value(parts_.score, point), lowest));
      builder_.store(scores_.memory, scores_.at(r, first), score);
      builder_.assign(peak, maximum(score, peak));
    });
    const Expr continues = less(0, first_key);
    const Expr before = builder_.let(select(continues, builder_.load(largest_, row), lowest));
    const Expr largest = builder_.let(maximum(before, context_.across_lanes(Op::maximum, peak)));
    const Expr shift = builder_.let(select(equal(largest, lowest), zero, largest));
    const auto weight = [&](const Expr& score) {
      return builder_.let(passes::expand_math(ir::apply(Op::exp, {score - shift})));
    };
    const Expr partial = builder_.variable(ir::splat(zero, lanes));
    builder_.loop(
        0, size,
        [&](const Expr& first) {
          const Expr weights = weight(builder_.load(scores_.memory, scores_.at(r, first), lanes));
          builder_.store(scores_.memory, scores_.at(r, first), weights);
          builder_.assign(partial, partial + weights);
        },
        lanes, 1);
    const Expr total = builder_.variable(context_.across_lanes(Op::add, partial));
    builder_.branch(continues, [&] {
      const Expr scale = weight(before);
      builder_.assign(total, fma(builder_.load(totals_, row), scale, total));
      builder_.loop(
          0, feature_->extent,
          [&](const Expr& first) {
            builder_.store(sums_.memory, sums_.at(row, first),
                           builder_.load(sums_.memory, sums_.at(row, first), lanes) * scale);
          },
          lanes, 1);
    });
    builder_.store(largest_, row, largest);
    builder_.store(totals_, row, total);
  }

  void finish(const Expr& row) {
    const Expr zero = ir::number(dtype_, 0);
    const Expr total = builder_.let(builder_.load(totals_, row));
    const Expr defined = less(0, key_->extent) & parts_.counts(total);
    context_.for_vectors(0, feature_->extent, [&](const Expr& first, const Expr& valid) {
      Point point{outer_, context_.lanes, valid};
      point.bindings[query_] = first_query_ + row;
      point.bindings[feature_] = first + context_.lane();
      point.bindings[parts_.result] = builder_.let(
          select(defined, builder_.load(sums_.memory, sums_.at(row, first), context_.lanes) / total,
                 zero));
      context_.access.store(kernel_.stores, point);
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  ir::Attention parts_;
  DType dtype_;
  Expr query_, feature_, key_, depth_;
  Exprs batch_;
  TileShape score_tile_, value_tile_;
  int64_t block_keys_ = 0, block_queries_ = 0;
  Bindings outer_;
  Expr first_query_, queries_;
  Panel scores_, sums_;
  int largest_ = 0, totals_ = 0;  ///< per query
};

/// The outer axes of attention: those that pick a query, a feature of the values, or neither.
struct AttentionAxes {
  explicit AttentionAxes(const ir::Kernel& kernel) {
    const ir::Attention parts = kernel.attention.value_or(ir::Attention{});
    depth = parts.depth;
    for (const Expr& axis : kernel.outer) {
      const bool scored = ir::depends_on(parts.query, axis) || ir::depends_on(parts.key, axis) ||
                          ir::depends_on(parts.score, axis);
      const bool shared = !ir::depends_on(parts.key, axis) && !ir::depends_on(parts.value, axis);
      (!scored ? features : shared ? queries : batch).push_back(axis);
    }
  }

  Exprs batch, queries, features;
  Exprs depth;  ///< not outer axes: the features of a query and a key
};

}  // namespace

bool takes_attention(const ir::Kernel& kernel) {
  constexpr int64_t fewest_queries = 3;
  const AttentionAxes axes(kernel);
  const auto is_moderate = [](const Exprs& list) {
    return !list.empty() &&
           ir::product(ir::extents_of(list)).known().value_or(most_features + 1) <= most_features;
  };
  return is_moderate(axes.features) && is_moderate(axes.depth) &&
         ir::product(ir::extents_of(axes.queries))->high >= fewest_queries;
}

void merge_attention_axes(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    if (!kernel.attention) continue;
    const AttentionAxes axes(kernel);
    merge_axes(kernel, axes.depth);
    Exprs outer = axes.batch;
    outer.push_back(merge_axes(kernel, axes.queries));
    outer.push_back(merge_axes(kernel, axes.features));
    kernel.outer = outer;
  }
}

void attention_skeleton(Context& context) { AttentionSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
