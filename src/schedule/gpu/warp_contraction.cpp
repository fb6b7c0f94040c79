// A contraction on the tensor cores of sm_80 and later cards, where wgmma cannot run it: all
// threads copy 16-byte chunks into a ring of swizzled tiles, and each warp multiplies its own rows.
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/skeletons.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Intrinsic;

constexpr int warps = 4;
constexpr int threads = warps * warp_size;
constexpr int slots = 3;
constexpr int chunks_per_row = panel / chunk;
constexpr int runs = 8;

/// Chunks change places within their row, so that those of one column lie in different banks.
Expr swizzled(const Expr& row, const Expr& column) {
  const Expr mixed =
      ir::apply(ir::Op::bit_xor, {ir::cast(column, u8), ir::cast(row % chunks_per_row, u8)});
  return row * panel + ir::cast(mixed, i64) * chunk;
}

class WarpContraction {
 public:
  WarpContraction(const ir::LocalKernel& local, const Target& target)
      : local_(local),
        kernel_(flatten_accesses(local.kernel, local.buffers)),
        axes_(ir::contraction_axes(local.kernel)),
        depth_axes_(left_axes(local.kernel, kernel_.schedule.as<WarpSchedule>().taps)),
        rows_(kernel_.schedule.as<WarpSchedule>().rows),
        columns_(kernel_.schedule.as<WarpSchedule>().columns),
        block_(local, target, threads),
        tiles_(block_.allocate(ir::Space::shared, u16, slots * slot_size(), 2 * panel)),
        panels_(ir::ceil_div(cells_of(depth_axes_.channels, kernel_.operand_type), panel)),
        steps_(size_of(depth_axes_.taps) * panels_) {}

  ir::Function build() {
    const Exprs grid{size_of(axes_.batch), ir::ceil_div(size_of(axes_.rows), rows_),
                     ir::ceil_div(size_of(axes_.columns), columns_)};
    const Exprs where = ir::unflatten(block_.block_index(ir::product(grid)), grid);
    batch_.bindings = advance({}, axes_.batch, block_.let(where[0])).bindings;
    first_row_ = block_.let(where[1]) * rows_;
    Fragments fragments{.first_column = block_.let(where[2]) * columns_, .runs = runs};
    first_column_ = fragments.first_column;
    for (int i = 0; i < rows_ / (warps * fragment_rows); ++i) {
      fragments.sums.push_back(new_sums());
      fragments.first_rows.push_back(first_row_ + warp_row(i));
    }
    block_.await_launches();
    block_.loop(
        0, slots - 1, [&](const Expr& step) { copy_slot(step); }, 1, 1);
    const auto step_body = [&](const Expr& step) {
      block_.intrinsic(Intrinsic::async_wait, {}, {}, {slots - 2});
      block_.barrier();
      copy_slot(step + (slots - 1));
      const Expr slot = block_.let(step % slots * slot_size());
      if (kernel_.operand_type == f64) return multiply_doubles(fragments.sums, slot);
      if (!is_fp8(kernel_.operand_type)) return multiply(fragments.sums, slot);
      // See Tiling::promotes.
      Exprs parts;
      while (count(parts) < count(fragments.sums)) parts.push_back(new_sums());
      multiply(parts, slot);
      for (int i = 0; i < count(parts); ++i)
        block_.assign(fragments.sums[i], fragments.sums[i] + parts[i]);
    };
    block_.loop(0, steps_, step_body, 1, 1);
    constexpr int spare_registers = 48;
    const Epilogue epilogue(block_, local_, axes_, batch_);
    FragmentStore(block_, epilogue, fragments, spare_registers).store();
    return block_.finish(fmt::format("mma_{}x{}", rows_, columns_));
  }

 private:
  [[nodiscard]] int64_t slot_size() const { return int64_t{rows_ + columns_} * panel; }
  [[nodiscard]] Expr warp_row(int fragment) const {
    return (fragment * warps + block_.thread() / warp_size) * fragment_rows;
  }

  Expr new_sums() {
    return block_.variable(ir::splat(ir::number(kernel_.left()->dtype, 0), columns_ / 2));
  }

  void copy_chunk(const Expr& operand, const Point& point, const Expr& to) {
    const Expr load = matrix_element(operand, local_);
    const Expr valid = point.valid & ir::substitute(load->args[0], point.bindings);
    const Expr from = ir::select(valid, ir::substitute(load->args[1], point.bindings), 0);
    block_.intrinsic(Intrinsic::async_copy, {to, from, valid}, {tiles_, load->id});
  }

  void copy_slot(const Expr& step) {
    block_.branch(ir::less(step, steps_), [&] {
      const Expr column = block_.thread() % chunks_per_row;
      Point depth{advance(batch_, depth_axes_.taps, block_.let(step / panels_)).bindings};
      const Expr chunks = step % panels_ * chunks_per_row + column;
      depth = advance(depth, depth_axes_.channels,
                      block_.let(chunks * elements_in(chunk, kernel_.operand_type)));
      const Expr slot = step % slots * slot_size();
      for (int first = 0; first < rows_ + columns_; first += threads / chunks_per_row) {
        const Expr row = first + block_.thread() / chunks_per_row;
        const Expr to = slot + swizzled(row, column);
        if (first < rows_) {
          copy_chunk(kernel_.left(), advance(depth, axes_.rows, first_row_ + row), to);
          continue;
        }
        // The order that leaves eight adjacent columns in each thread; see SharedTile.
        const Expr place = row - rows_;
        const Expr source = place / 32 * 32 + place / 2 % 4 * runs + place / 8 % 4 * 2 + place % 2;
        copy_chunk(kernel_.right(),
                   advance(depth, axes_.columns, first_column_ + block_.let(source)), to);
      }
    });
    block_.intrinsic(Intrinsic::async_commit);
  }

  /// Cells of any type travel as f16.
  Expr load_fragments(const Expr& slot, const Expr& row, const Expr& column) {
    return block_.intrinsic(Intrinsic::load_fragments, {slot + swizzled(row, column)}, {tiles_}, {},
                            block_.fresh(f16, chunk));
  }

  void multiply(const Exprs& sums, const Expr& slot) {
    const Expr lane = block_.thread() % warp_size;
    const std::vector<int64_t> types = operand_types(local_);
    for (int column = 0; column < chunks_per_row; column += instruction_depth / chunk) {
      Exprs left;
      for (int i = 0; i < count(sums); ++i) {
        left.push_back(load_fragments(slot, warp_row(i) + lane % 16, column + lane / 16));
      }
      for (int first = 0; first < columns_; first += fragment_rows) {
        const Expr row = rows_ + first + lane / 16 * 8 + lane % 8;
        const Expr right = load_fragments(slot, row, column + lane / 8 % 2);
        for (int i = 0; i < count(sums); ++i) {
          block_.intrinsic(Intrinsic::warp_multiply, {sums[i], left[i], right}, {},
                           {first / 2, types[0], types[1]});
        }
      }
    }
  }

  /// Any order of the depth serves, so a thread takes a chunk for its two places along it.
  void multiply_doubles(const Exprs& sums, const Expr& slot) {
    constexpr int cells = panel / (chunks_per_row * 2), half = fragment_rows / 2;
    const int doubles = block_.allocate(ir::Space::shared, f64, slots * slot_size() / cells,
                                        2 * panel, block_.function().memories[tiles_].offset);
    const Expr lane = block_.thread() % warp_size;
    for (const int odd : {0, 1}) {
      const auto load = [&](const Expr& row) {
        const Expr offset = slot + swizzled(row + lane / quad, lane % quad * 2 + odd);
        return block_.let(block_.load(doubles, offset / cells, 2));
      };
      const auto load_both = [&](const Expr& row, const std::vector<int>& order) {
        return block_.let(ir::shuffle(load(row), load(row + half), order));
      };
      Exprs left;
      for (int i = 0; i < count(sums); ++i) left.push_back(load_both(warp_row(i), {0, 2, 1, 3}));
      for (int first = 0; first < columns_; first += fragment_rows) {
        const Expr right = load_both(rows_ + first, {0, 1, 2, 3});
        for (int i = 0; i < count(sums); ++i) {
          block_.intrinsic(Intrinsic::warp_multiply, {sums[i], left[i], right}, {},
                           {first / 2, static_cast<int64_t>(f64), static_cast<int64_t>(f64)});
        }
      }
    }
  }

  const ir::LocalKernel& local_;
  ir::Kernel kernel_;
  ir::ContractionAxes axes_;
  MatrixAxes depth_axes_;
  int rows_, columns_;
  Block block_;
  int tiles_;
  Expr panels_, steps_;
  Point batch_;
  Expr first_row_, first_column_;
};

}  // namespace

WarpSchedule warp_schedule(const ir::Kernel& kernel, int taps, const Target& target) {
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int64_t rows = size_of(axes.rows)->typical;
  const int64_t columns = size_of(axes.columns)->typical;
  for (const auto& [height, width] : {std::pair(128, 128), {128, 64}, {64, 64}}) {
    // The sums of fp8 and of f64 products take twice the registers.
    if ((is_fp8(kernel.operand_type) || kernel.operand_type == f64) && width == 128) continue;
    const int64_t tiles = ceil_div(rows, height) * ceil_div(columns, width);
    if (size_of(axes.batch)->typical * tiles >= target.cores && 2 * rows > height &&
        2 * columns > width) {
      return {taps, height, width};
    }
  }
  return {taps, 64, 32};
}

ir::Function lower_warp_contraction(const ir::LocalKernel& local, const Target& target) {
  return WarpContraction(local, target).build();
}

}  // namespace frit::schedule::gpu
