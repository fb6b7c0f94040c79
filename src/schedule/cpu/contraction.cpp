// A task takes a block of rows and a run of column panels. The right operand comes packed in
// panels. The left one is read in place if its rows all have one pattern of offsets, as a matrix or
// a window does; otherwise the task first gathers its rows into scratch memory, which is where
// fused prologues are applied. Encoded weights are decoded there too, a block at a time.
#include <algorithm>
#include <cmath>
#include <limits>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/selector.hpp"
#include "schedule/cpu/encoded_panels.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Bindings;
using ir::Expr;
using ir::Exprs;
using ir::Op;

constexpr int64_t cache_line = 64;

class ContractionSkeleton {
 public:
  explicit ContractionSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        dtype_(kernel_.left()->dtype),
        bytes_(static_cast<int64_t>(size_of(dtype_))),
        schedule_(kernel_.schedule.as<ContractionSchedule>()),
        tile_(schedule_.tile),
        width_(int64_t{tile_.vectors} * context.lanes),
        batch_(kernel_.outer),
        column_(batch_.back()) {
    batch_.pop_back();
    if (schedule_.has_rows) {
      row_ = batch_.back();
      batch_.pop_back();
    }
    rows_ = ir::extents_of({row_})[0];
    // A batch of images has at least the rows of one. Other open rows may be one or thousands.
    constexpr int64_t fewest_regular = 32, fewest_open = 96;
    is_regular_ =
        rows_.known() || (rows_->divisor >= fewest_regular && rows_->divisor == rows_->typical);
    usual_rows_ = is_regular_ || !rows_->is_open_above() ? rows_->typical
                                                         : std::max(rows_->typical, fewest_open);
    panels_ = ir::ceil_div(column_->extent, width_);
    ir::Kernel operand{.inner = kernel_.inner,
                       .reductions = {{Op::add, kernel_.left(), kernel_.reductions[0].result}}};
    operand.outer = kernel_.outer;
    if (kernel_.inner.size() == 1)
      shuffled_ = shuffled_vectors(context, {kernel_.left()}, kernel_.inner[0]);
    if (shuffled_.empty()) operand = simplify_inner_axes(operand);
    left_ = operand.reductions[0].body;
    inner_ = operand.inner;
    depth_ = ir::product(ir::extents_of(inner_));
    copies_left_ = !shuffled_.empty() || left_->op != Op::load || !left_->args[0].is_true() ||
                   context.buffers[left_->id].dtype != dtype_ || !split_left_offset();
    copies_columns_ = !copies_left_ && crowds_the_cache();
    if (schedule_.is_encoded) encoded_.emplace(context, batch_, row_, column_);
    choose_blocks();
  }

  void emit() {
    const Expr row_blocks = ir::ceil_div(rows_, block_rows_);
    const Expr runs = ir::ceil_div(panels_, block_panels_);
    const Expr batches = ir::product(ir::extents_of(batch_));
    const Expr tasks = batches * row_blocks * runs;
    const auto take_tiles = [&](const Expr& task) {
      emit_task(ir::unflatten(task, {batches, row_blocks, runs}));
    };
    if (!encoded_) return context_.for_tasks(tasks, take_tiles);
    const Expr streams = encoded_->streams();
    context_.for_tasks(select(streams, encoded_->stream_tasks(), tasks), [&](const Expr& task) {
      builder_.branch(
          streams, [&] { encoded_->stream(task); }, [&] { take_tiles(task); });
    });
  }

 private:
  void emit_task(const Exprs& digits) {
    outer_ = context_.bind_position(batch_, digits[0]);
    first_row_ = builder_.let(digits[1] * block_rows_);
    const Expr rows = builder_.let(minimum(rows_ - first_row_, block_rows_));
    sums_ = allocate_panel(context_, dtype_, depth_->high > block_depth_ ? block_rows_ : tile_.rows,
                           width_);
    if (copies_left_) copy_left(rows);
    if (copies_columns_) copy_columns(rows);
    if (run_ > 0) list_runs();
    first_panel_ = digits[2] * block_panels_;
    end_panel_ = minimum(first_panel_ + block_panels_, panels_);
    builder_.loop(
        first_panel_, end_panel_,
        [&](const Expr& panel) {
          builder_.loop(
              0, maximum(depth_, 1),
              [&](const Expr& begin) {
                if (encoded_) decoded_ = encoded_->decode(outer_, panel, begin, block_depth_);
                const int64_t tail = rows_.known() ? rows_->low % tile_.rows : 0;
                const Expr whole = tail == 0 ? rows : rows / tile_.rows * tile_.rows;
                builder_.loop(
                    0, whole, [&](const Expr& row) { multiply(panel, begin, row, tile_.rows); },
                    tile_.rows, 1);
                if (tail != 0)
                  builder_.branch(less(whole, rows),
                                  [&] { multiply(panel, begin, whole, static_cast<int>(tail)); });
              },
              block_depth_, 1);
        },
        1, 1);
  }

  /// Whether the left operand's offset is that of its row plus that of its depth.
  bool split_left_offset() {
    const Expr& offset = left_->args[1];
    row_start_ = ir::substitute(offset, ir::bind(inner_, Exprs(inner_.size(), 0)));
    along_depth_ = offset - row_start_;
    if (inner_.empty() || (offset->uses & ir::uses_load) != 0 ||
        (along_depth_->uses & ir::uses_axes & ~ir::axis_mask(inner_)) != 0)
      return false;
    const std::optional<Expr> stride = ir::stride_of(along_depth_, inner_.back());
    const bool is_even = stride && (((*stride)->uses & ir::uses_axes) == 0);
    step_ = is_even ? *stride : 0;
    if (is_even && inner_.size() == 1) return true;
    if (schedule_.prefers_copy) return false;
    constexpr int64_t longest_run = 128;
    run_ = is_even ? longest_run : 1;
    while (inner_.back()->extent->divisor % run_ != 0) --run_;
    return true;
  }

  /// Whether the left operand is transposed, as in a weight's gradient, and its steps along the
  /// depth fall in so few sets of the L2 cache that each panel would fetch it again.
  [[nodiscard]] bool crowds_the_cache() const {
    constexpr int64_t crowding_bytes = 512, fewest_panels = 4, fewest_tiles = 4;
    const int64_t step = step_.known().value_or(0) * bytes_, depth = depth_.known().value_or(0);
    const int64_t cache = context_.target.cache_bytes;
    return run_ == 0 && !row_.known() && has_unit_stride(row_start_, row_) && step > 0 &&
           step % crowding_bytes == 0 && depth * step > cache &&
           panels_->typical >= fewest_panels && depth * bytes_ * tile_.rows * fewest_tiles <= cache;
  }

  /// The task's rows stay side by side, at a pitch that uses all sets.
  void copy_columns(const Expr& rows) {
    left_copy_ = allocate_panel(context_, dtype_, depth_->high,
                                round_up(block_rows_, context_.lanes) | context_.lanes);
    const auto copy_column = [&](const Expr& position) {
      context_.for_vectors(0, rows, [&](const Expr& first, const Expr& valid) {
        Point point{outer_, context_.lanes, valid};
        point.bindings[inner_[0]] = position;
        point.bindings[row_] = first_row_ + first + context_.lane();
        builder_.store(left_copy_.memory, left_copy_.at(position, first),
                       context_.access.value(left_, point));
        constexpr int64_t steps_ahead = 12;
        point.bindings[row_] = first_row_ + first;
        builder_.intrinsic(ir::Intrinsic::prefetch,
                           {ir::substitute(left_->args[1], point.bindings) + step_ * steps_ahead},
                           {left_->id}, {2});
      });
    };
    builder_.loop(0, depth_, copy_column, 1, 1);
  }

  /// Notes where each run of the left operand's depth starts.
  void list_runs() {
    const Expr runs = depth_ / run_;
    run_starts_ = builder_.allocate(ir::Space::shared, i64, std::max<int64_t>(runs->high, 1));
    builder_.share_loads(run_starts_);
    Exprs axes = inner_;
    axes.back() = ir::axis(inner_.back()->id, inner_.back()->extent / run_);
    const Expr start = ir::substitute(along_depth_, {{inner_.back(), axes.back() * run_}});
    const Expr number = ir::flatten(axes, ir::extents_of(axes));
    if (axes.back().known()) axes.pop_back();
    builder_.loops(axes, {}, [&](const Bindings& at) {
      builder_.store(run_starts_, ir::substitute(number, at), ir::substitute(start, at));
    });
  }

  /// The cycles of the slowest core, with a multiply-add as one cycle.
  [[nodiscard]] double estimate(int64_t block_rows, int64_t block_panels) const {
    constexpr double far_bytes_per_cycle = 48;  // beyond the L2 cache, mostly behind prefetching
    constexpr double task_overhead = 300;
    constexpr double imbalance = 0.1;
    const Target& target = context_.target;
    const auto real = [](int64_t number) { return static_cast<double>(number); };
    const double depth = real(depth_->typical);
    const double tasks = real(ir::product(ir::extents_of(batch_))->typical) *
                         real(ceil_div(usual_rows_, block_rows)) *
                         real(ceil_div(panels_->typical, block_panels));
    const double turns = std::ceil(tasks / context_.cores);
    const double near = real(target.cache_bytes) / 2;
    const double left = real(block_rows * bytes_) * depth;
    const double right = real(block_panels * width_ * bytes_) * depth;
    const bool right_stays = block_panels == panels_->typical && right <= near && batch_.empty();
    double task = real(block_rows * block_panels * tile_.vectors) * depth + task_overhead;
    task += (left * (left > near ? real(block_panels) : 1) + right / (right_stays ? turns : 1)) /
            far_bytes_per_cycle;
    constexpr double decoding_cycles = 4;
    if (encoded_) task += decoding_cycles * real(block_panels * tile_.vectors) * depth;
    if (copies_left_ || copies_columns_)
      task += 2 * real(block_rows) * depth /
              real(std::min<int64_t>(context_.lanes, inner_.back()->extent->typical));
    return (turns + (context_.cores > 1 ? imbalance : 0)) * task;
  }

  void choose_blocks() {
    const int64_t depth = std::max<int64_t>(depth_->typical, 1);
    block_depth_ = round_up(schedule_.block_depth, std::max<int64_t>(run_, 1));
    constexpr int64_t most_tiles = 96;
    constexpr int64_t most_runs = 256;
    const int64_t scratch_tiles =
        copies_left_ || copies_columns_
            ? std::max<int64_t>(1, context_.target.cache_bytes / (depth * bytes_ * tile_.rows))
            : most_tiles;
    // A size that varies may be far below its typical value, so that blocks must be small.
    const int64_t tiles = std::min({ceil_div(usual_rows_, tile_.rows), scratch_tiles,
                                    is_regular_ ? most_tiles : most_tiles / 4});
    double least = std::numeric_limits<double>::max();
    for (int64_t height = 1; height <= tiles; ++height) {
      for (int64_t runs = is_regular_ ? 1 : std::min<int64_t>(panels_->typical, context_.cores);
           runs <= std::min(panels_->typical, most_runs); ++runs) {
        const double cycles = estimate(height * tile_.rows, ceil_div(panels_->typical, runs));
        if (cycles >= least) continue;
        least = cycles;
        block_rows_ = height * tile_.rows;
        block_panels_ = ceil_div(panels_->typical, runs);
      }
    }
  }

  void copy_left(const Expr& rows) {
    left_copy_ = allocate_panel(context_, dtype_, block_rows_, depth_->high);
    const auto copy_segment = [&](const Expr& row, const Bindings& segment) {
      const auto copy_vector = [&](const Expr& first, const Expr& valid) {
        Point point{segment, context_.lanes, valid};
        point.bindings[inner_.back()] = first;
        const Expr position =
            ir::substitute(ir::flatten(inner_, ir::extents_of(inner_)), point.bindings);
        point.bindings[inner_.back()] = first + context_.lane();
        // Lanes past the end of a segment land where the next segment is written later.
        builder_.store(left_copy_.memory, left_copy_.at(row, position),
                       context_.access.value(left_, point));
      };
      if (shuffled_.empty()) context_.for_vectors(0, inner_.back()->extent, copy_vector);
      for (const int64_t first : shuffled_) copy_vector(first, ir::truth(true));
    };
    // Written out, segments that are shorter than a vector share their masks.
    constexpr int64_t most_unrolled = 24;
    const Exprs axes(inner_.begin(), inner_.end() - 1);
    const int64_t segments = ir::product(ir::extents_of(axes)).known().value_or(most_unrolled + 1);
    const bool unrolls = segments <= most_unrolled && inner_.back()->extent->high <= context_.lanes;
    const auto copy_row = [&](const Expr& row) {
      Bindings bindings = outer_;
      if (!row_.known()) bindings[row_] = first_row_ + row;
      if (!unrolls)
        return builder_.loops(axes, bindings, [&](const Bindings& at) { copy_segment(row, at); });
      for (int64_t segment = 0; segment < segments; ++segment) {
        Bindings at = context_.bind_position(axes, segment);
        at.insert(bindings.begin(), bindings.end());
        copy_segment(row, at);
      }
    };
    builder_.loop(0, rows, copy_row, 1, 1);
  }

  /// Whether finding a row takes a division by an open size, which no C compiler moves out of a
  /// loop.
  [[nodiscard]] bool divides_rows() const {
    const auto by_size = [](const Expr& expr) { return !expr->args[1].known(); };
    return !copies_left_ &&
           (std::ranges::any_of(ir::collect({row_start_}, Op::floor_divide), by_size) ||
            std::ranges::any_of(ir::collect({row_start_}, Op::remainder), by_size));
  }

  Expr left_element(const Expr& row, const Expr& position) {
    // With a size that varies, the last tile repeats the last row.
    const Expr inside = rows_.known() ? first_row_ + row : minimum(first_row_ + row, rows_ - 1);
    if (copies_left_)
      return builder_.load(left_copy_.memory, left_copy_.at(inside - first_row_, position));
    if (copies_columns_)
      return builder_.load(left_copy_.memory, left_copy_.at(position, inside - first_row_));
    Bindings bindings = outer_;
    bindings.merge(ir::bind({row_}, {inside}));
    const Expr start = ir::substitute(row_start_, bindings);
    if (run_ == 0)
      return builder_.load(left_->id,
                           (divides_rows() ? builder_.let(start) : start) + position * step_);
    return builder_.load(left_->id, builder_.let(start) +
                                        builder_.load(run_starts_, position / run_) +
                                        position % run_ * step_);
  }

  /// Where a panel lies in the packed operand.
  Expr start_of(const Expr& panel) {
    Bindings origin = outer_;
    origin[column_] = panel * width_;
    for (const Expr& axis : kernel_.inner) origin[axis] = 0;
    return builder_.let(ir::substitute(kernel_.right()->args[1], origin));
  }

  void multiply(const Expr& panel, const Expr& begin, const Expr& row, int height) {
    const int packed = encoded_ ? decoded_.memory : kernel_.right()->id;
    const Expr start = encoded_ ? builder_.let(decoded_.start) : start_of(panel);
    const Panel sums = sums_.from(depth_->high > block_depth_ ? row : 0, 0);
    TileProduct product;
    product.shape = {height, tile_.vectors};
    product.begin = begin;
    product.run = run_;
    product.end = minimum(begin + block_depth_, depth_);
    product.left = [&](int r, const Expr& position) { return left_element(row + r, position); };
    product.right = [&](const Expr& position, int column) {
      return builder_.load(packed, start + position * width_ + column, context_.lanes);
    };
    // The compiler must see that the starts of the rows do not change in the loop.
    for (int r = 0; (run_ > 0 || divides_rows()) && r < height; ++r) left_element(row + r, begin);
    product.result = sums;
    product.accumulates = less(0, begin);
    // While the tiles of this block run, they fetch the next block between them.
    const int64_t tiles = ceil_div(std::min(block_rows_, usual_rows_), tile_.rows);
    const int64_t fetched = round_up(ceil_div(width_, tiles), cache_line / bytes_);
    // Open rows may fill fewer tiles, which then each take more. A very low one fetches nothing.
    const Expr rows = minimum(rows_ - first_row_, block_rows_);
    const Expr running = is_regular_ ? tiles : maximum((rows + tile_.rows / 2) / tile_.rows, 1);
    const Expr share = builder_.let(minimum(ir::ceil_div(width_, running), fetched));
    // One row reads them so fast that the processor's own prefetcher does better.
    if (rows_->high > 1 && !encoded_ &&
        context_.buffers[packed].typical_bytes() > context_.target.cache_bytes / 8) {
      const Expr ahead = builder_.let(start + (begin + block_depth_) * width_ +
                                      (row / tile_.rows * block_depth_ - begin) * share);
      product.each_step = [&, ahead, share](const Expr& position) {
        for (int64_t offset = 0; offset < fetched; offset += cache_line / bytes_)
          builder_.intrinsic(ir::Intrinsic::prefetch, {ahead + position * share + offset}, {packed},
                             {2});
      };
    }
    const Expr is_last = less_equal(depth_, begin + block_depth_);
    builder_.branch(is_last, [&] { prefetch_epilogue(panel, row, height); });
    multiply_rows(product, panel, rows_ - first_row_ - row);
    builder_.branch(is_last, [&] { finish(panel, row, height, sums); });
  }

  /// Tiles go down a panel, in steps too long for the processor's own prefetcher. So the lines of
  /// large buffers that a tile's epilogue reads or writes are fetched while it multiplies.
  void prefetch_epilogue(const Expr& panel, const Expr& row, int height) {
    std::vector<std::pair<int, Expr>> streams;
    for (const ir::Store& store : kernel_.stores) {
      streams.emplace_back(store.buffer, store.indices[0]);
      for (const Expr& load : ir::collect({store.value}, Op::load))
        add_distinct(streams, {load->id, load->args[1]});
    }
    for (const auto& [buffer, offset] : streams) {
      const ir::Buffer& memory = context_.buffers[buffer];
      const auto line = cache_line / static_cast<int64_t>(size_of(memory.dtype));
      if (row_.known() || !context_.given.empty() || panels_->high == 1 ||
          memory.typical_bytes() <= context_.target.cache_bytes ||
          (offset->uses & ~(ir::uses_axes | ir::uses_symbol)) != 0 ||
          !ir::depends_on(offset, row_) || !has_unit_stride(offset, column_))
        continue;
      for (int r = 0; r < height; ++r) {
        Bindings at = outer_;
        at.insert({{row_, first_row_ + row + r}, {column_, panel * width_}});
        for (int64_t column = 0; column < width_; column += line)
          builder_.intrinsic(ir::Intrinsic::prefetch, {ir::substitute(offset, at) + column},
                             {buffer}, {1});
      }
    }
  }

  /// Where the rows vary, a lower tile takes the last few, so that one row costs what one row does.
  void multiply_rows(TileProduct product, const Expr& panel, const Expr& rows_left) {
    const int lower =
        product.shape.rows == tile_.rows ? tile_.rows * 2 / 3 : product.shape.rows / 2;
    if (rows_.known() || lower == 0) return multiply_panels(product, panel);
    builder_.branch(
        less(lower, rows_left), [&] { multiply_panels(product, panel); },
        [&] {
          product.shape.rows = lower;
          // One row reads the right operand so fast that the processor's own prefetcher does
          // better.
          if (lower == 1) product.each_step = nullptr;
          multiply_rows(product, panel, rows_left);
        });
  }

  /// A tile of very few rows would wait for each multiply-add to end before it starts the next. So
  /// at every few panels it takes them all at once, and the later ones find their sums ready.
  void multiply_panels(const TileProduct& product, const Expr& panel) {
    const int rows = product.shape.rows, lanes = context_.lanes;
    const int group =
        static_cast<int>(std::min<int64_t>(sums_in_flight / (rows * tile_.vectors), block_panels_));
    // Only a task's last tile is low, so one place for the sums is enough.
    const bool is_last = rows < tile_.rows || rows_->high <= rows;
    if (group < 2 || encoded_ || !is_last || (rows_.known() && rows_->high > rows))
      return multiply_tile(context_, product);
    const Expr member = builder_.let((panel - first_panel_) % group);
    TileProduct wide = product;
    wide.shape.vectors *= group;
    wide.result = allocate_panel(context_, dtype_, rows, width_ * group);
    wide.each_step = nullptr;
    builder_.branch(equal(member, 0), [&] {
      Exprs starts;
      for (int p = 0; p < group; ++p)
        starts.push_back(start_of(minimum(panel + p, end_panel_ - 1)));
      wide.right = [&](const Expr& position, int column) {
        return builder_.load(kernel_.right()->id,
                             starts[column / width_] + position * width_ + column % width_, lanes);
      };
      multiply_tile(context_, wide);
    });
    for (int r = 0; r < rows; ++r) {
      for (int64_t column = 0; column < width_; column += lanes) {
        builder_.store(
            product.result.memory, product.result.at(r, column),
            builder_.load(wide.result.memory, wide.result.at(r, member * width_ + column), lanes));
      }
    }
  }

  void finish(const Expr& panel, const Expr& row, int height, const Panel& sums) {
    const Expr rows =
        rows_.known() ? height : builder_.let(minimum(rows_ - first_row_ - row, height));
    finish_tile(context_, {height, tile_.vectors},
                {outer_, row_, column_, first_row_ + row, panel * width_, rows}, sums);
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  DType dtype_;
  int64_t bytes_;
  ContractionSchedule schedule_;
  TileShape tile_;
  int64_t width_;  ///< of a panel
  Exprs batch_;
  Expr column_, row_ = 0;
  Expr rows_, panels_, depth_;
  bool is_regular_ = false;  ///< whether the rows are always a multiple of usual_rows_
  int64_t usual_rows_ = 1;
  Expr left_;  ///< over inner_, which merges what it can of the kernel's inner axes
  Exprs inner_;
  std::vector<int64_t> shuffled_;  ///< its shuffled_vectors
  bool copies_left_ = false;
  bool copies_columns_ = false;   ///< instead, for a transposed one
  Expr row_start_, along_depth_;  ///< the parts of its offset, unless it is copied
  Expr step_;                     ///< from one element of a row to the next
  int64_t run_ = 0;               ///< the elements for which that holds, or 0 for all
  int run_starts_ = 0;
  int64_t block_rows_ = 1, block_panels_ = 1, block_depth_ = 1;
  Bindings outer_;
  Expr first_row_, first_panel_, end_panel_;  ///< of the task
  Panel sums_, left_copy_;
  std::optional<EncodedPanels> encoded_;
  Panel decoded_;
};

}  // namespace

void contraction_skeleton(Context& context) { ContractionSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
