// A task takes a block of queries through the keys, a block at a time, with a running softmax.
// Many queries share packed copies of each block. A few read the keys and values where they lie.
#include <algorithm>

#include "passes/loop/vector_math.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Op;

class AttentionSkeleton {
 public:
  explicit AttentionSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        parts_(kernel_.attention.value_or(ir::Attention{})),
        dtype_(parts_.value->dtype),
        schedule_(kernel_.schedule.as<AttentionSchedule>()),
        query_(schedule_.has_queries ? kernel_.outer.end()[-2] : 0),
        all_queries_(ir::extents_of({query_})[0]),
        feature_(kernel_.outer.back()),
        key_(kernel_.inner[0]),
        depth_(parts_.depth[0]),
        batch_(kernel_.outer.begin(), kernel_.outer.end() - (schedule_.has_queries ? 2 : 1)),
        has_range_(parts_.first != Expr(0) || parts_.end != key_->extent) {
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
    const auto height = static_cast<int>(std::clamp<int64_t>(all_queries_->high, 1, usual_height));
    score_tile_ = {height, vectors_for(block_keys_)};
    value_tile_ = {height, vectors_for(feature_->extent->low)};
    constexpr int64_t sums_in_flight = 8;
    row_tile_ = {
        1, static_cast<int>(std::min(sums_in_flight, ceil_div(feature_->extent->low, lanes)))};
    const int64_t batches = std::max<int64_t>(1, ir::product(ir::extents_of(batch_))->low);
    const int64_t tiles = ceil_div(std::max(all_queries_->typical, schedule_.few_queries), height);
    constexpr int64_t most_tiles = 48;
    int64_t blocks = ceil_div(tiles, most_tiles);
    constexpr int64_t fewest_tiles = 4;
    while (tiles / (blocks + 1) >= fewest_tiles &&
           8 * (round_up(batches * blocks, target.cores) - batches * blocks) > batches * blocks)
      ++blocks;
    block_queries_ = ceil_div(tiles, blocks) * height;
  }

  void emit() {
    const Expr blocks = ir::ceil_div(all_queries_, block_queries_);
    const Expr task = builder_.block_index(ir::product(ir::extents_of(batch_)) * blocks);
    outer_ = context_.bind_position(batch_, task / blocks);
    first_query_ = builder_.let(task % blocks * block_queries_);
    queries_ = builder_.let(minimum(all_queries_ - first_query_, block_queries_));
    const int64_t features = feature_->extent->low;
    query_panel_ = allocate_panel(context_, dtype_, block_queries_, depth_->extent->low);
    key_panel_ = allocate_panel(context_, dtype_, round_up(depth_->extent->low, context_.lanes),
                                block_keys_);
    value_panel_ = allocate_panel(context_, dtype_, block_keys_, features);
    // A row's range may start anywhere, so its last vector may overhang the block.
    scores_ = allocate_panel(context_, dtype_, score_tile_.rows,
                             block_keys_ + (has_range_ ? context_.lanes : 0));
    sums_ = allocate_panel(context_, dtype_, block_queries_, features);
    largest_ = builder_.allocate(ir::Space::shared, dtype_, block_queries_);
    totals_ = builder_.allocate(ir::Space::shared, dtype_, block_queries_);

    fill_panel(context_, query_panel_, ir::substitute(parts_.query, outer_),
               {query_, first_query_, queries_}, {depth_, 0, depth_->extent});
    if (const auto& slope = parts_.slope) {
      const Expr& depth = slope->depth[0];
      slope_queries_ = allocate_panel(context_, dtype_, block_queries_, depth->extent->low);
      slope_keys_ = allocate_panel(context_, dtype_, depth->extent->low, block_keys_);
      slopes_ = allocate_panel(context_, dtype_, score_tile_.rows, block_keys_ + context_.lanes);
      fill_panel(context_, slope_queries_, ir::substitute(slope->query, outer_),
                 {query_, first_query_, queries_}, {depth, 0, depth->extent});
    }
    // These stay for a query that sees no key.
    const auto clear = [&](const Expr& row) {
      builder_.store(largest_, row, ir::identity(Op::maximum, dtype_));
      builder_.store(totals_, row, ir::number(dtype_, 0));
    };
    builder_.loop(0, queries_, clear, 1, 1);
    const TileKeys range = keys_of(0, queries_);
    const auto walk = [&](bool streams) {
      constexpr int64_t most_staged = 64;  // stay in the L1 cache
      const int64_t keys =
          streams && is_in_pages() ? std::min(block_keys_, most_staged) : block_keys_;
      const auto step = [&](const Expr& first_key) {
        const Expr size = builder_.let(minimum(range.end - first_key, keys));
        add_block({key_, first_key, size}, range.first, streams);
      };
      builder_.loop(range.first, range.end, step, keys, 1);
    };
    builder_.branch(
        schedule_.few_queries == 0 ? ir::truth(false)
                                   : less_equal(all_queries_, schedule_.few_queries),
        [&] { walk(true); }, [&] { walk(false); });
    builder_.loop(
        0, queries_, [&](const Expr& row) { finish(row); }, 1, 1);
  }

 private:
  /// Gives a vector of a product's right operand.
  using Reader = std::function<Expr(const Expr& position, const Expr& column)>;

  TileKeys keys_of(const Expr& row, const Expr& rows) {
    return keys_of_tile(builder_, context_.access, parts_, outer_, {query_}, first_query_ + row,
                        rows);
  }

  [[nodiscard]] Point query_at(const Expr& row) const {
    Point point{outer_};
    if (schedule_.has_queries) point.bindings[query_] = first_query_ + row;
    return point;
  }

  [[nodiscard]] Reader reader_of(const Panel& panel) const {
    return [this, panel](const Expr& position, const Expr& column) {
      return builder_.load(panel.memory, panel.at(position, column), context_.lanes);
    };
  }

  /// A vector of features of one key or value, with zeros past the last.
  [[nodiscard]] Expr features_of(const Expr& operand, const Expr& key, const Expr& axis,
                                 const Expr& first) const {
    const int lanes = context_.lanes;
    Point point{outer_, lanes};
    if (axis->extent->low % lanes != 0) point.valid = less(first + context_.lane(), axis->extent);
    point.bindings[key_] = key;
    point.bindings[axis] = first + context_.lane();
    return select(context_.access.vectorize(point.valid, lanes),
                  context_.access.value(operand, point), ir::number(dtype_, 0));
  }

  /// A few queries copy a block of such keys and values, so that each is looked up only once.
  [[nodiscard]] bool is_in_pages() const {
    return std::ranges::all_of(Exprs{parts_.key, parts_.value}, [](const Expr& operand) {
      return operand->op == Op::load && (operand->args[1]->uses & ir::uses_load) != 0;
    });
  }

  /// Fetches a vector's worth of keys and values, which are taken to lie evenly from the first on.
  void prefetch_keys(const Expr& first) {
    constexpr int64_t line_bytes = 64;
    for (const auto& [operand, axis] :
         {std::pair(parts_.key, depth_), std::pair(parts_.value, feature_)}) {
      Point point{outer_};
      point.bindings.merge(ir::bind({key_, axis}, {minimum(first, key_->extent - 1), 0}));
      const Expr start = builder_.let(context_.access.value(operand->args[1], point));
      const int64_t line =
          line_bytes / static_cast<int64_t>(size_of(context_.buffers[operand->id].dtype));
      const auto fetch = [&, memory = operand->id](const Expr& offset) {
        builder_.intrinsic(ir::Intrinsic::prefetch, {start + offset}, {memory}, {1});
      };
      builder_.loop(0, axis->extent * context_.lanes, fetch, line, 4);
    }
  }

  /// Takes each tile of the task's queries through the part of a block of keys that it sees.
  void add_block(const Span& block, const Expr& task_first, bool streams) {
    const bool packs_keys = !streams || !is_contiguous({parts_.key}, depth_);
    const bool packs_values = !streams || !is_contiguous({parts_.value}, feature_);
    const bool stages = !packs_keys && !packs_values && is_in_pages();
    const Panel staged_keys{key_panel_.memory, round_up(depth_->extent->low, context_.lanes)};
    if (stages) {
      fill_panel(context_, staged_keys, ir::substitute(parts_.key, outer_), block,
                 {depth_, 0, depth_->extent});
    }
    if (packs_keys) {
      fill_panel(context_, key_panel_, ir::substitute(parts_.key, outer_),
                 {depth_, 0, depth_->extent}, block);
    }
    if (packs_values || stages) {
      fill_panel(context_, value_panel_, ir::substitute(parts_.value, outer_), block,
                 {feature_, 0, feature_->extent});
    }
    const auto& slope = parts_.slope;
    if (slope) {
      fill_panel(context_, slope_keys_, ir::substitute(slope->key, outer_),
                 {slope->depth[0], 0, slope->depth[0]->extent}, block);
    }
    const auto add_tile = [&](const Expr& row) {
      const Expr last = builder_.let(minimum(queries_ - row, score_tile_.rows) - 1);
      Expr skipped = 0, size = block.size, continues = less(task_first, block.first);
      if (has_range_) {
        const TileKeys seen = keys_of(row, last + 1);
        skipped =
            builder_.let(maximum(seen.first - block.first, 0) / context_.lanes) * context_.lanes;
        size = builder_.let(minimum(seen.end - block.first, block.size) - skipped);
        continues = continues & less(seen.first, block.first);
        size = builder_.let(select(less(seen.first, block.first + block.size), size, 0));
      }
      const Span keys{key_, block.first + skipped, size};
      const Reader values = [&](const Expr& position, const Expr& column) {
        return stages ? reader_of(value_panel_)(skipped + position, column)
                      : features_of(parts_.value, keys.first + position, feature_, column);
      };
      const Reader key_rows = [&](const Expr& position, const Expr& column) {
        return stages ? reader_of(staged_keys)(skipped + position, column)
                      : features_of(parts_.key, keys.first + position, depth_, column);
      };
      builder_.branch(has_range_ ? less(0, size) : ir::truth(true), [&] {
        if (packs_keys) {
          multiply(score_tile_, size, depth_->extent, query_panel_.from(row, 0), last,
                   reader_of(key_panel_.from(0, skipped)), scores_, ir::truth(false));
        } else {
          multiply_in_place(row, last, keys, key_rows, stages ? block.size : 0);
        }
        if (slope) {
          multiply(score_tile_, size, slope->depth[0]->extent, slope_queries_.from(row, 0), last,
                   reader_of(slope_keys_.from(0, skipped)), slopes_, ir::truth(false));
        }
        const auto weigh = [&](const Expr& r) {
          if (parts_.weight) return apply_weight(r, row + r, keys);
          update_softmax(r, row + r, keys, continues);
        };
        builder_.loop(0, last + 1, weigh, 1, 1);
        if (packs_values) {
          return multiply(value_tile_, feature_->extent, size, scores_, last,
                          reader_of(value_panel_.from(skipped, 0)), sums_.from(row, 0), continues);
        }
        const auto weigh_row = [&](const Expr& r) {
          multiply(row_tile_, feature_->extent, size, scores_.from(r, 0), 0, values,
                   sums_.from(row + r, 0), continues);
        };
        builder_.loop(0, last + 1, weigh_row, 1, 1);
      });
    };
    builder_.loop(0, queries_, add_tile, score_tile_.rows, 1);
  }

  /// Adds neighbouring runs of `unit` lanes. Each `span` of the result has a's sums and then b's.
  Expr add_pairs(const Expr& a, const Expr& b, int unit, int span) {
    std::vector<int> even, odd;
    for (int lane = 0; lane < context_.lanes; ++lane) {
      const int place = lane % span / unit * 2 * unit + lane % unit;
      even.push_back(lane / span * span + place % span + place / span * context_.lanes);
      odd.push_back(even.back() + unit);
    }
    return builder_.let(ir::shuffle(a, b, even) + ir::shuffle(a, b, odd));
  }

  /// A vector whose lane i is the sum of the lanes of vectors[i].
  Expr sums_of(Exprs vectors) {
    // Shuffles are quick within 16 bytes, and where they move those whole.
    const int group = std::min(context_.lanes, static_cast<int>(16 / size_of(dtype_)));
    for (std::size_t left = vectors.size() / 2; left > 0; left /= 2) {
      const bool is_within = left * group >= vectors.size();
      for (std::size_t i = 0; i < left; ++i) {
        vectors[i] = add_pairs(vectors[2 * i], vectors[2 * i + 1], is_within ? 1 : group,
                               is_within ? group : context_.lanes);
      }
    }
    return vectors[0];
  }

  /// The products of a tile's queries, with vectors along the depth, which needs no transposition.
  /// Unless `ahead` is 0, it fetches the keys and values that many places on.
  void multiply_in_place(const Expr& row, const Expr& last, const Span& keys,
                         const Reader& key_rows, const Expr& ahead) {
    const int lanes = context_.lanes;
    const auto multiply_row = [&](const Expr& first, const Expr& r) {
      Exprs sums;
      while (count(sums) < lanes)
        sums.push_back(builder_.variable(ir::splat(ir::number(dtype_, 0), lanes)));
      const auto step = [&](const Expr& depth) {
        const Expr query = builder_.let(reader_of(query_panel_)(row + r, depth));
        for (int k = 0; k < lanes; ++k) {
          builder_.assign(sums[k],
                          fma(query, key_rows(minimum(first + k, keys.size - 1), depth), sums[k]));
        }
      };
      builder_.loop(0, depth_->extent, step, lanes, 1);
      builder_.store(scores_.memory, scores_.at(r, first), sums_of(sums));
    };
    const auto multiply_rows = [&](const Expr& first) {
      if (ahead != Expr(0)) prefetch_keys(keys.first + ahead + first);
      builder_.loop(
          0, last + 1, [&](const Expr& r) { multiply_row(first, r); }, 1, 1);
    };
    builder_.loop(0, keys.size, multiply_rows, lanes, 1);
  }

  void multiply(TileShape tile, const Expr& columns, const Expr& depth, const Panel& left,
                const Expr& last_row, const Reader& right, const Panel& result,
                const Expr& accumulates) {
    const int lanes = context_.lanes;
    const auto emit_tile = [&](const Expr& first, int vectors) {
      multiply_tile(context_, {{tile.rows, vectors},
                               0,
                               depth,
                               [&](int r, const Expr& k) {
                                 return builder_.load(left.memory,
                                                      left.at(minimum(r, last_row), k));
                               },
                               [&](const Expr& k, int column) { return right(k, first + column); },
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

  /// The part of `keys` that a query sees. Only that is computed, so no score needs a mask.
  std::pair<Expr, Expr> seen_by(const Expr& row, const Span& keys) {
    const auto place_of = [&](const Expr& bound, const Expr& least) {
      const Expr key = context_.access.value(bound, query_at(row));
      return builder_.let(minimum(maximum(key - keys.first, least), keys.size));
    };
    const Expr begin = parts_.first == Expr(0) ? 0 : place_of(parts_.first, 0);
    return {begin, has_range_ ? place_of(parts_.end, begin) : keys.size};
  }

  /// A vector of a row's products, from the `first` of `keys` on.
  Point products_at(const Expr& r, const Expr& row, const Span& keys, const Expr& first,
                    const Expr& valid) {
    Point point{query_at(row).bindings, context_.lanes, valid};
    point.bindings[key_] = keys.first + first + context_.lane();
    point.bindings[parts_.product] =
        builder_.let(builder_.load(scores_.memory, scores_.at(r, first), context_.lanes));
    return point;
  }

  void clear_unseen(const Expr& r, const Expr& begin, const Expr& end, const Span& keys) {
    const auto clear = [&](const Expr& key) {
      builder_.store(scores_.memory, scores_.at(r, key), ir::number(dtype_, 0));
    };
    builder_.loop(0, begin, clear, 1, 1);
    builder_.loop(end, keys.size, clear, 1, 1);
  }

  /// Turns one row of products into the weights of a gradient, whose sums need no division.
  void apply_weight(const Expr& r, const Expr& row, const Span& keys) {
    const auto [begin, end] = seen_by(row, keys);
    const Expr weight =
        ir::substitute(parts_.weight, {{parts_.exponential(), ir::apply(Op::exp, {parts_.score})}});
    context_.for_vectors(begin, end, [&](const Expr& first, const Expr& valid) {
      Point point = products_at(r, row, keys, first, valid);
      if (parts_.slope) {
        point.bindings[parts_.slope_product()] =
            builder_.let(builder_.load(slopes_.memory, slopes_.at(r, first), context_.lanes));
      }
      builder_.store(scores_.memory, scores_.at(r, first), context_.access.value(weight, point));
    });
    clear_unseen(r, begin, end, keys);
    builder_.store(totals_, row, ir::number(dtype_, 1));
  }

  /// Turns one row of products into weights, and rescales what earlier blocks have added up.
  void update_softmax(const Expr& r, const Expr& row, const Span& keys, const Expr& continues) {
    const int lanes = context_.lanes;
    const Expr zero = ir::number(dtype_, 0);
    const Expr lowest = ir::identity(Op::maximum, dtype_);
    const auto [begin, end] = seen_by(row, keys);
    const Expr peak = builder_.variable(ir::splat(lowest, lanes));
    context_.for_vectors(begin, end, [&](const Expr& first, const Expr& valid) {
      const Point point = products_at(r, row, keys, first, valid);
      const Expr score = builder_.let(select(context_.access.vectorize(valid, lanes),
                                             context_.access.value(parts_.score, point), lowest));
      builder_.store(scores_.memory, scores_.at(r, first), score);
      builder_.assign(peak, maximum(score, peak));
    });
    const Expr before = builder_.let(builder_.load(largest_, row));
    const Expr largest = builder_.let(maximum(before, context_.across_lanes(Op::maximum, peak)));
    const Expr shift = builder_.let(select(equal(largest, lowest), zero, largest));
    const auto weight = [&](const Expr& score) {
      return builder_.let(passes::expand_math(ir::apply(Op::exp, {score - shift})));
    };
    const Expr partial = builder_.variable(ir::splat(zero, lanes));
    builder_.loop(
        begin, end,
        [&](const Expr& first) {
          const Expr weights = weight(builder_.load(scores_.memory, scores_.at(r, first), lanes));
          builder_.store(scores_.memory, scores_.at(r, first), weights);
          builder_.assign(partial, partial + weights);
        },
        lanes, 1);
    clear_unseen(r, begin, end, keys);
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
    store_softmax(context_.access, kernel_, query_at(row), builder_.load(largest_, row), total);
    context_.for_vectors(0, feature_->extent, [&](const Expr& first, const Expr& valid) {
      Point point{query_at(row).bindings, context_.lanes, valid};
      point.bindings[feature_] = first + context_.lane();
      // The sums of a query that saw no key may never have been written.
      const Expr sums = select(equal(total, zero), zero,
                               builder_.load(sums_.memory, sums_.at(row, first), context_.lanes));
      point.bindings[parts_.result] =
          builder_.let(select(parts_.counts(total, key_), sums / total, zero));
      context_.access.store(result_stores(kernel_), point);
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  ir::Attention parts_;
  DType dtype_;
  AttentionSchedule schedule_;
  Expr query_, all_queries_, feature_, key_, depth_;
  Exprs batch_;
  bool has_range_;
  TileShape score_tile_, value_tile_;
  TileShape row_tile_;  ///< for one query, and values where they lie
  int64_t block_keys_ = 0, block_queries_ = 0;
  Bindings outer_;
  Expr first_query_, queries_;
  Panel query_panel_, key_panel_, value_panel_, scores_, sums_;
  Panel slope_queries_, slope_keys_, slopes_;  ///< of a gradient's second product
  int largest_ = 0, totals_ = 0;               ///< per query
};

}  // namespace

void attention_skeleton(Context& context) { AttentionSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
