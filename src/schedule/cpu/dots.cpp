// A task copies a block of rows of the left operand to scratch memory, in the type and with the
// padding that the instructions need. It then takes each of its panels through the whole depth,
// a tile of rows at a time.
#include "schedule/cpu/dots.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/byte_planes.hpp"
#include "schedule/cpu/row_copier.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;
using ir::Op;
using Form = BytePlanes::Form;
using Unit = DotSchedule::Unit;

constexpr int64_t line_words = 16;

int64_t as_attribute(DType dtype) { return static_cast<int64_t>(dtype); }

class DotsSkeleton {
 public:
  explicit DotsSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        schedule_(kernel_.schedule.as<DotSchedule>()),
        tile_(schedule_.tile),
        width_(int64_t{tile_.vectors} * context.lanes),
        depth_(size_of(kernel_.inner)->low),
        words_(schedule_.words_for(depth_)),
        planes_(schedule_.unit == Unit::halves ? 2 : 1),
        packed_(ir::collect({kernel_.right()}, Op::load).at(0)),
        batch_(kernel_.outer.begin(), kernel_.outer.end() - (schedule_.has_rows ? 2 : 1)),
        row_(schedule_.has_rows ? kernel_.outer.end()[-2] : 0),
        column_(kernel_.outer.back()),
        rows_(ir::extents_of({row_})[0]),
        panels_(ir::ceil_div(column_->extent, width_)),
        copier_(context, schedule_.left) {
    constexpr int64_t fewest_open = 96;
    const bool varies =
        !rows_.known() && (rows_->divisor < tile_.rows || rows_->divisor != rows_->typical);
    usual_rows_ =
        std::max<int64_t>(rows_->typical, varies && rows_->is_open_above() ? fewest_open : 1);
    choose_blocks(varies);
  }

  void emit() {
    const Exprs sizes{size_of(batch_), ir::ceil_div(rows_, block_rows_),
                      ir::ceil_div(panels_, block_panels_)};
    context_.for_tasks(ir::product(sizes), [&](const Expr& task) {
      const Exprs digits = ir::unflatten(task, sizes);
      outer_ = context_.bind_position(batch_, digits[0]);
      first_row_ = builder_.let(digits[1] * block_rows_);
      own_rows_ = builder_.let(minimum(rows_ - first_row_, block_rows_));
      sums_ = allocate_panel(context_, kernel_.left()->dtype, tile_.rows, width_);
      copy_left();
      const Expr first = digits[2] * block_panels_;
      builder_.loop(
          first, minimum(first + block_panels_, panels_),
          [&](const Expr& panel) { walk_down(panel); }, 1, 1);
    });
  }

 private:
  /// The cycles of the slowest core.
  [[nodiscard]] double estimate(int64_t block_rows, int64_t block_panels) const {
    constexpr double far_words_per_cycle = 4, task_overhead = 400, imbalance = 0.1;
    constexpr double finishing = 4, starting_segment = 4;
    const auto real = [](int64_t number) { return static_cast<double>(number); };
    const double rows = real(std::min(block_rows, usual_rows_)), words = real(words_);
    const double tasks = real(size_of(batch_)->typical) * real(ceil_div(usual_rows_, block_rows)) *
                         real(ceil_div(panels_->typical, block_panels));
    const double turns = std::ceil(tasks / context_.cores);
    const double vectors = rows * real(block_panels * tile_.vectors);
    const double right = real(block_panels * width_) * words;
    const bool right_stays = block_panels == panels_->typical && batch_.empty() &&
                             right * 4 <= real(context_.target.cache_bytes) / 2;
    const double copying =
        words / context_.lanes * real((copier_.moves_words() ? 2 : 12) + 6 * (planes_ - 1)) +
        real(copier_.segments()) * starting_segment +
        real(depth_) / real(copier_.segments()) / 4 / far_words_per_cycle;
    const double task =
        vectors *
            (words * (schedule_.unit == Unit::matrices ? 0.1 : 0.55 * real(planes_)) + finishing) +
        rows * copying + right / (right_stays ? turns : 1) / far_words_per_cycle + task_overhead;
    return (turns + (context_.cores > 1 ? imbalance : 0)) * task;
  }

  /// Rows that vary may be far fewer than usual, and cores must then share the panels.
  void choose_blocks(bool varies) {
    const int64_t most_rows = varies ? 128 : 1024, most_runs = 256;
    const int64_t fitting = context_.target.cache_bytes / 2 / (4 * words_ * planes_ * tile_.rows);
    const int64_t tiles = std::clamp<int64_t>(
        fitting, 1, std::max<int64_t>(ceil_div(std::min(usual_rows_, most_rows), tile_.rows), 1));
    double least = std::numeric_limits<double>::max();
    for (int64_t height = tile_.rows; height <= tiles * tile_.rows; height += tile_.rows) {
      for (int64_t runs = varies ? std::min<int64_t>(panels_->typical, context_.cores) : 1;
           runs <= std::min(panels_->typical, most_runs); ++runs) {
        const int64_t panels = ceil_div(panels_->typical, std::max<int64_t>(runs, 1));
        if (estimate(height, panels) >= least) continue;
        least = estimate(height, panels);
        block_rows_ = height;
        block_panels_ = panels;
      }
    }
  }

  void copy_left() {
    // An odd number of cache lines spreads the rows over the cache's sets.
    const int64_t terms = schedule_.terms_in_word();
    const int64_t pitch = (ceil_div(words_, line_words) | 1) * line_words * terms * planes_;
    left_ = {
        builder_.allocate(ir::Space::shared, schedule_.left, block_rows_ * pitch + 4 * line_words),
        pitch};
    builder_.loop(
        0, own_rows_,
        [&](const Expr& row) {
          Bindings at = outer_;
          at.merge(ir::bind({row_}, {first_row_ + row}));
          copier_.copy(left_.from(row, 0), at);
          // The right operand's padding is zero, which does not cancel a NaN.
          for (int64_t term = depth_; schedule_.left == bf16 && term < words_ * terms;
               term += context_.lanes)
            builder_.store(left_.memory, left_.at(row, term),
                           ir::splat(ir::number(bf16, 0), context_.lanes));
        },
        1, 1);
    if (schedule_.unit != Unit::halves) return;
    constexpr int64_t fewest_words = 8;
    const bool may_split = context_.target.has_byte_pairs && schedule_.left == u8 &&
                           schedule_.right == i8 && words_ >= fewest_words;
    byte_planes_.emplace(context_, left_, words_, tile_, block_rows_ / tile_.rows, may_split);
    byte_planes_->prepare(own_rows_);
  }

  void walk_down(const Expr& panel) {
    Bindings origin = outer_;
    origin[column_] = panel * width_;
    for (const Expr& axis : kernel_.inner) origin[axis] = 0;
    start_ = builder_.let(ir::substitute(packed_->args[1], origin));
    if (byte_planes_)
      byte_planes_->start_panel([&](const Expr& word, int v) { return right_at(word, v); });
    const auto finish = [&](const Expr& row, int height, const Expr& rows) {
      if (byte_planes_) byte_planes_->restore(sums_, row);
      finish_tile(context_, {height, tile_.vectors},
                  {outer_, row_, column_, first_row_ + row, panel * width_, rows}, sums_);
    };
    const int64_t tail = rows_->low % tile_.rows;
    if (!rows_.known() || schedule_.unit == Unit::matrices) {
      const auto any_tile = [&](const Expr& row) {
        multiply_at_least(row, tile_.rows);
        finish(row, tile_.rows, builder_.let(minimum(own_rows_ - row, tile_.rows)));
      };
      return builder_.loop(0, own_rows_, any_tile, tile_.rows, 1);
    }
    const auto exact_tile = [&](const Expr& row, int height) {
      multiply(row, height);
      finish(row, height, height);
    };
    const Expr whole = tail == 0 ? own_rows_ : own_rows_ / tile_.rows * tile_.rows;
    builder_.loop(
        0, whole, [&](const Expr& row) { exact_tile(row, tile_.rows); }, tile_.rows, 1);
    if (tail != 0)
      builder_.branch(less(whole, own_rows_), [&] { exact_tile(whole, static_cast<int>(tail)); });
  }

  /// Takes the lowest of a few tiles that covers the rows from `row` on. Those that it has beyond
  /// them read what the scratch memory happens to hold.
  void multiply_at_least(const Expr& row, int height) {
    const int lower = height / 2;
    if (lower < (schedule_.unit == Unit::matrices ? matrix_words : 1)) return multiply(row, height);
    builder_.branch(
        less(lower, own_rows_ - row), [&] { multiply(row, height); },
        [&] { multiply_at_least(row, lower); });
  }

  /// While the tiles of a panel run, they fetch the next one between them. Gives what to do for
  /// each run of `step` words, if anything.
  Builder::Body prefetcher(const Expr& row, int64_t step) {
    if (rows_->high == 1 ||
        context_.buffers[packed_->id].typical_bytes() <= context_.target.cache_bytes / 8)
      return nullptr;
    const int64_t tiles = ceil_div(std::min(block_rows_, usual_rows_), tile_.rows);
    const int64_t share = ceil_div(width_, tiles);
    const Expr ahead = builder_.let(start_ + (width_ + row / tile_.rows * share) * words_);
    return [=, this](const Expr& word) {
      for (int64_t offset = 0; offset < share * step; offset += line_words)
        builder_.intrinsic(Intrinsic::prefetch, {ahead + word * share + offset}, {packed_->id},
                           {2});
    };
  }

  [[nodiscard]] Expr left_at(const Expr& row, const Expr& word) const {
    return left_.at(row, word * schedule_.terms_in_word());
  }

  Expr right_at(const Expr& word, int vector, std::vector<int64_t> widening = {}) {
    return builder_.intrinsic(Intrinsic::load_words,
                              {start_ + word * width_ + vector * context_.lanes}, {packed_->id},
                              std::move(widening), builder_.fresh(i32, context_.lanes));
  }

  void multiply(const Expr& row, int height) {
    if (schedule_.unit == Unit::matrices) return multiply_matrices(row, height / matrix_words);
    if (!byte_planes_) return multiply_vectors(row, height, Form::low);
    const auto in = [=, this](Form form) {
      return [=, this] { multiply_vectors(row, height, form); };
    };
    builder_.branch(byte_planes_->is(Form::widened), in(Form::widened), [&] {
      builder_.branch(byte_planes_->is(Form::middle), in(Form::middle), in(Form::low));
    });
  }

  /// The low form takes the operands as they are, and so serves the high one and those with none.
  void multiply_vectors(const Expr& row, int height, Form form) {
    const int lanes = context_.lanes, vectors = tile_.vectors;
    const DType dtype = kernel_.left()->dtype;
    Exprs sums;
    while (count(sums) < height * vectors)
      sums.push_back(builder_.variable(ir::splat(ir::number(dtype, 0), lanes)));
    const auto step = [&](const Expr& word, int plane) {
      std::vector<int64_t> widening,
          types{as_attribute(schedule_.left), as_attribute(schedule_.right), planes_ - 1};
      if (form == Form::widened)
        widening = {types[1], plane}, types[0] = types[1] = as_attribute(i16);
      if (form == Form::middle) std::swap(types[0], types[1]);
      Exprs rights;
      for (int v = 0; v < vectors; ++v) {
        const Expr right = right_at(word, v, widening), signs = ir::constant(i32, {0x80808080});
        rights.push_back(form == Form::middle ? builder_.let(ir::apply(Op::bit_xor, {right, signs}))
                                              : right);
      }
      for (int r = 0; r < height; ++r) {
        const Expr left = builder_.let(
            ir::splat(builder_.intrinsic(Intrinsic::load_words,
                                         {left_at(row + r, word) + plane * left_.pitch / 2},
                                         {left_.memory}, {}, builder_.fresh(i32)),
                      lanes));
        for (int v = 0; v < vectors; ++v) {
          const Expr& sum = sums[r * vectors + v];
          builder_.assign(sum, builder_.intrinsic(Intrinsic::dot, {sum, left, rights[v]}, {}, types,
                                                  builder_.fresh(dtype, lanes)));
        }
      }
    };
    const Builder::Body prefetch = prefetcher(row, 1);
    const auto body = [&](const Expr& word) {
      if (prefetch) prefetch(word);
      step(word, 0);
      if (form == Form::widened) step(word, 1);
    };
    builder_.loop(0, words_, body, 1, 1);
    if (byte_planes_ && form != Form::widened)
      byte_planes_->for_listed(row, [&](const Expr& word) { step(word, 1); });
    for (int i = 0; i < count(sums); ++i)
      builder_.store(sums_.memory, sums_.at(i / vectors, i % vectors * lanes), sums[i]);
  }

  /// Of the eight tiles, four hold sums and two each hold the operands.
  void multiply_matrices(const Expr& row, int down) {
    constexpr int lefts = 4, rights = 6;
    const auto across = static_cast<int>(width_ / matrix_words);
    const auto for_sums = [&](const std::function<void(int, int, int)>& body) {
      for (int sum = 0; sum < down * across; ++sum) body(sum, sum / across, sum % across);
    };
    for_sums(
        [&](int sum, int, int) { builder_.intrinsic(Intrinsic::matrix_clear, {}, {}, {sum}); });
    const Builder::Body prefetch = prefetcher(row, matrix_words);
    const auto step = [&](const Expr& word) {
      for_sums([&](int sum, int r, int c) {
        if (c == 0) {
          builder_.intrinsic(Intrinsic::matrix_load, {left_at(row + r * matrix_words, word)},
                             {left_.memory}, {lefts + r, left_.pitch});
        }
        if (r == 0) {
          builder_.intrinsic(Intrinsic::matrix_load, {start_ + word * width_ + c * matrix_words},
                             {packed_->id}, {rights + c, width_});
        }
        builder_.intrinsic(Intrinsic::matrix_multiply, {}, {},
                           {sum, lefts + r, rights + c, as_attribute(schedule_.left),
                            as_attribute(schedule_.right)});
      });
      if (prefetch) prefetch(word);
    };
    builder_.loop(0, words_, step, matrix_words, 1);
    for_sums([&](int sum, int r, int c) {
      builder_.intrinsic(Intrinsic::matrix_store, {sums_.at(r * matrix_words, c * matrix_words)},
                         {sums_.memory}, {sum, sums_.pitch});
    });
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  DotSchedule schedule_;
  TileShape tile_;
  int64_t width_;  ///< of a panel, in columns
  int64_t depth_, words_;
  int64_t planes_;  ///< of the left operand's copy
  Expr packed_;     ///< the load of the right operand
  Exprs batch_;
  Expr row_, column_;
  Expr rows_, panels_;
  RowCopier copier_;
  int64_t usual_rows_ = 1, block_rows_ = tile_.rows, block_panels_ = 1;
  Bindings outer_;
  Expr first_row_, own_rows_;  ///< of the task
  Expr start_;                 ///< of the panel
  Panel sums_, left_;
  std::optional<BytePlanes> byte_planes_;
};

}  // namespace

void dots_skeleton(Context& context) { DotsSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
