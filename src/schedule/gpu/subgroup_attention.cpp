// Attention on cooperative matrices. Each of four subgroups holds one matrix's height of queries,
// and they share the tiles of keys and values. Sums have no known layout, so the scores and each
// step's weighted values pass through shared memory to the few threads that own their row.
#include <numbers>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/key_range.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/online_softmax.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/schedules.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;
using ir::Op;

constexpr int subgroups = 4;
constexpr int sum_padding = 4;

int padded(const Exprs& features, const Target& target) {
  return static_cast<int>(round_up(size_of(features)->high, std::max(target.matrix_side, chunk)));
}

class SubgroupAttention {
 public:
  SubgroupAttention(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        flat_(flatten_accesses(local.kernel, local.buffers)),
        attention_(flat_.attention.value()),
        axes_(attention_axes(local.kernel)),
        side_(target.matrix_side),
        rows_(subgroups * side_),
        keys_(flat_.schedule.as<SubgroupAttentionSchedule>().keys),
        depth_(padded(attention_.depth, target)),
        width_(padded(axes_.columns, target)),
        team_(target.subgroup / side_),
        lanes_(std::min(chunk, side_ / team_)),
        block_(local, target, subgroups * target.subgroup),
        key_tile_(allocate(flat_.operand_type, keys_, depth_ + chunk)),
        value_tile_(allocate(flat_.operand_type, keys_, width_ + chunk)),
        weight_tile_(allocate(flat_.operand_type, rows_, keys_ + chunk)),
        sum_tile_(allocate(f32, rows_, keys_ + sum_padding)),
        own_rows_(block_.let(block_.thread() / target.subgroup) * side_),
        row_(block_.thread() / team_),
        tile_(block_, attention_, axes_, rows_) {}

  ir::Function build() {
    peak_ = block_.variable(ir::identity(Op::maximum, f32));
    weight_ = block_.variable(ir::number(f32, 0));
    while (count(sums_) * team_ * lanes_ < width_)
      sums_.push_back(block_.variable(ir::splat(ir::number(f32, 0), lanes_)));
    block_.await_launches();
    const TileKeys range = keys_of_tile(block_, block_.access(), attention_, tile_.batch.bindings,
                                        axes_.rows, tile_.first_row, rows_);
    load_queries();
    const Expr first = block_.let(range.first / keys_);
    const auto step = [&](const Expr& number) { walk_keys(block_.let(first + number), range); };
    block_.loop(0, ir::ceil_div(range.end, keys_) - first, step, 1, 1);

    const Epilogue epilogue(block_, local_, axes_, tile_.batch);
    const Expr weight = block_.combine_in_warp(Op::add, weight_, 1, team_);
    for (int i = 0; i < count(sums_); ++i)
      epilogue.store({tile_.first_row + row_, vector(i), lanes_},
                     normalized(flat_, sums_[i], weight));
    Point point = query();
    point.valid = point.valid & ir::equal(block_.thread() % team_, 0);
    store_softmax(block_.access(), flat_, point, peak_, weight);
    return block_.finish("attention");
  }

 private:
  struct Tile {
    int memory, pitch;
    [[nodiscard]] Expr at(const Expr& line, const Expr& place) const {
      return line * pitch + place;
    }
  };
  /// What a tile holds of an operand: `tokens` lines, of `features` from `first_feature` on.
  struct Part {
    Expr operand;
    Exprs token_axes, feature_axes;
    Expr first_token;
    int tokens, first_feature, features;
  };
  /// The first number of each kind of matrix.
  enum Matrix : std::uint8_t { score_sum, value_sum, key_operand, value_operand, first_held };

  Tile allocate(DType dtype, int lines, int pitch) {
    return {block_.allocate(ir::Space::shared, dtype, int64_t{lines} * pitch, vector_bytes), pitch};
  }
  /// Which of a row's vectors this thread's `i`-th is.
  [[nodiscard]] Expr vector(int i) const { return i * team_ + block_.thread() % team_; }
  [[nodiscard]] Point query() const {
    return advance(tile_.batch, axes_.rows, tile_.first_row + row_);
  }
  [[nodiscard]] int query_matrix(int feature) const { return first_held + feature / side_; }
  [[nodiscard]] int weight_matrix(int key) const { return query_matrix(depth_) + key / side_; }

  /// Starts the loads of a part, and returns what writes it. Tokens outside [low, high) are zeros.
  std::function<void()> fetch(const Part& part, const Tile& tile, const Expr& low,
                              const Expr& high) {
    const int lanes = lanes_along(part.feature_axes, chunk), per_line = part.features / lanes;
    const int threads = block_.function().block[0];
    std::vector<Point> points;
    for (int first = 0; first < part.tokens * per_line; first += threads) {
      const Expr position = first + block_.thread(), token = part.first_token + position / per_line;
      Point point = advance(tile_.batch, part.token_axes, token);
      point.valid = point.valid & less_equal(low, token) & less(token, high) &
                    less(position, part.tokens * per_line);
      points.push_back(advance(point, part.feature_axes,
                               part.first_feature / lanes + position % per_line, lanes));
      block_.preload({part.operand}, points.back());
    }
    return [=, this] {
      const DType dtype = flat_.operand_type;
      for (int i = 0; i < count(points); ++i) {
        const Expr position = i * threads + block_.thread();
        const Expr value = cast(block_.access().value(part.operand, points[i]), dtype);
        block_.store(tile.memory, tile.at(position / per_line, position % per_line * lanes),
                     select(points[i].valid, value, ir::number(dtype, 0)),
                     less(position, part.tokens * per_line));
      }
    };
  }

  void load_matrix(int matrix, const Tile& tile, const Expr& line, int place) {
    const bool is_right = matrix == key_operand || matrix == value_operand;
    block_.intrinsic(Intrinsic::matrix_load, {tile.at(line, place)}, {tile.memory},
                     {matrix, tile.pitch, is_right ? 1 : 0, matrix == key_operand ? 1 : 0});
  }

  /// They pass through the tile of the weights, and stay in matrices.
  void load_queries() {
    for (int first = 0; first < depth_; first += keys_) {
      const int features = std::min(keys_, depth_ - first);
      fetch(
          {attention_.query, axes_.rows, attention_.depth, tile_.first_row, rows_, first, features},
          weight_tile_, 0, size_of(axes_.rows))();
      block_.barrier();
      for (int feature = 0; feature < features; feature += side_)
        load_matrix(query_matrix(first + feature), weight_tile_, own_rows_, feature);
      block_.barrier();
    }
  }

  /// Leaves `columns` sums of each row in their tile. `add` gets the first column of one matrix.
  void multiply(Matrix sum, int columns, const std::function<void(int)>& add) {
    for (int column = 0; column < columns; column += side_) {
      block_.intrinsic(Intrinsic::matrix_clear, {}, {}, {sum});
      add(column);
      block_.intrinsic(Intrinsic::matrix_store, {sum_tile_.at(own_rows_, column)},
                       {sum_tile_.memory}, {sum, sum_tile_.pitch});
    }
    block_.barrier();
  }

  Expr own_sums(int i) {
    return block_.let(
        block_.load(sum_tile_.memory, sum_tile_.at(row_, vector(i) * lanes_), lanes_));
  }

  void walk_keys(const Expr& step, const TileKeys& range) {
    const Expr first_key = step * keys_;
    const auto write_keys =
        fetch({attention_.key, flat_.inner, attention_.depth, first_key, keys_, 0, depth_},
              key_tile_, range.first, range.end);
    const auto write_values =
        fetch({attention_.value, flat_.inner, axes_.columns, first_key, keys_, 0, width_},
              value_tile_, range.first, range.end);
    write_keys();
    write_values();
    block_.barrier();
    multiply(score_sum, keys_, [&](int key) {
      for (int feature = 0; feature < depth_; feature += side_) {
        load_matrix(key_operand, key_tile_, key, feature);
        block_.intrinsic(Intrinsic::matrix_multiply, {}, {},
                         {score_sum, query_matrix(feature), key_operand});
      }
    });
    const Expr decay = weigh(scores(first_key, range));
    block_.barrier();
    for (int key = 0; key < keys_; key += side_)
      load_matrix(weight_matrix(key), weight_tile_, own_rows_, key);
    for (int first = 0; first < width_; first += keys_) {
      if (first > 0) block_.barrier();
      const int features = std::min(keys_, width_ - first), per_vector = team_ * lanes_;
      multiply(value_sum, features, [&](int feature) {
        for (int key = 0; key < keys_; key += side_) {
          load_matrix(value_operand, value_tile_, key, first + feature);
          block_.intrinsic(Intrinsic::matrix_multiply, {}, {},
                           {value_sum, weight_matrix(key), value_operand});
        }
      });
      for (int i = 0; i < features / per_vector; ++i) {
        const Expr& sum = sums_[first / per_vector + i];
        block_.assign(sum, ir::fma(sum, ir::splat(decay, lanes_), own_sums(i)));
      }
    }
  }

  /// This thread's scores, each in a variable.
  Exprs scores(const Expr& first_key, const TileKeys& range) {
    const int together = lanes_along(flat_.inner, lanes_);
    Exprs scores, keys;
    for (int i = 0; i < keys_ / (team_ * lanes_); ++i) {
      const Expr products = own_sums(i);
      for (int first = 0; first < lanes_; first += together) {
        const Expr key = first_key + vector(i) * lanes_ + first;
        Point point = advance(query(), flat_.inner, key / together, together);
        Exprs some;
        while (count(some) < together) some.push_back(ir::extract(products, first + count(some)));
        point.bindings[attention_.product] = block_.let(ir::make_vector(some));
        const Expr values = block_.let(cast(block_.access().value(attention_.score, point), f32));
        for (int lane = 0; lane < together; ++lane) {
          scores.push_back(block_.variable(ir::extract(values, lane)));
          keys.push_back(key + lane);
        }
      }
    }
    block_.branch(
        less(first_key, range.common_first) | less(range.common_end, first_key + keys_), [&] {
          const Expr first = block_.let(block_.access().value(attention_.first, query()));
          const Expr end = block_.let(block_.access().value(attention_.end, query()));
          for (int i = 0; i < count(scores); ++i) {
            block_.assign(scores[i], select(less_equal(first, keys[i]) & less(keys[i], end),
                                            scores[i], ir::identity(Op::maximum, f32)));
          }
        });
    return scores;
  }

  /// Stores the weights, and returns the factor for what earlier keys gave.
  Expr weigh(const Exprs& scores) {
    Expr peak = peak_;
    for (const Expr& score : scores) peak = maximum(peak, score);
    peak = block_.combine_in_warp(Op::maximum, peak, 1, team_);
    const Expr shift = block_.let(softmax_shift(peak));
    const auto exponential = [&](const Expr& score) {
      return block_.intrinsic(Intrinsic::fast_exp2,
                              {(score - shift) * ir::number(f32, std::numbers::log2e)}, {}, {},
                              block_.fresh(f32));
    };
    Expr decay = exponential(peak_), weight = weight_ * decay;
    for (int i = 0; i < count(scores) / lanes_; ++i) {
      Exprs weights;
      while (count(weights) < lanes_)
        weight = weight + weights.emplace_back(exponential(scores[i * lanes_ + count(weights)]));
      block_.store(weight_tile_.memory, weight_tile_.at(row_, vector(i) * lanes_),
                   cast(ir::make_vector(weights), flat_.operand_type));
    }
    block_.assign(weight_, weight);
    block_.assign(peak_, peak);
    return decay;
  }

  const ir::LocalKernel& local_;
  ir::Kernel flat_;
  const ir::Attention& attention_;
  ir::ContractionAxes axes_;
  int side_, rows_, keys_, depth_, width_;
  int team_;   ///< the threads that own a row
  int lanes_;  ///< of the vectors that they take in turn
  Block block_;
  Tile key_tile_, value_tile_, weight_tile_, sum_tile_;
  Expr own_rows_, row_;  ///< in the block: the first of this subgroup's, and this thread's
  QueryTile tile_;
  Expr peak_, weight_;
  Exprs sums_;
};

}  // namespace

std::optional<SubgroupAttentionSchedule> subgroup_attention_schedule(const ir::Kernel& kernel,
                                                                     const Target& target) {
  constexpr int most_features = 128, spare_bytes = 1024;
  const ir::Attention& attention = kernel.attention.value();
  const int side = target.matrix_side;
  if (best_engine(kernel.operand_type, target) != Engine::subgroups || attention.weight ||
      attention.result->dtype != f32 || target.subgroup < side || target.subgroup > side * side)
    return {};
  const int depth = padded(attention.depth, target);
  const int width = padded(attention_axes(kernel).columns, target);
  if (std::max(depth, width) > most_features) return {};
  for (int keys = 4 * side; keys >= side; keys /= 2) {
    const int halves = keys * (depth + width + 2 * chunk) + subgroups * side * (keys + chunk);
    const int sums = subgroups * side * (keys + sum_padding);
    if (halves * half_bytes + sums * int64_t{sizeof(float)} + spare_bytes <= target.shared_bytes)
      return SubgroupAttentionSchedule{subgroups * side, keys};
  }
  return {};
}

ir::Function lower_subgroup_attention(const ir::LocalKernel& local, const Target& target) {
  return SubgroupAttention(local, target).build();
}

}  // namespace frit::schedule::gpu
