#pragma once

#include "schedule/common/access.hpp"
#include "schedule/cpu/schedules.hpp"
#include "target/target.hpp"

/// What the CPU skeletons share.
namespace frit::schedule::cpu {

/// The function that a skeleton is writing, and the kernel that it writes it for.
struct Context {
  Context(const ir::LocalKernel& local, const Target& target);

  /// Covers [begin, end) with vectors. The body gets the first position and which lanes are valid.
  void for_vectors(const ir::Expr& begin, const ir::Expr& end,
                   const std::function<void(const ir::Expr&, const ir::Expr&)>& body);
  /// Runs the body once per task: on any core, or in a loop if all this is a part of one task.
  void for_tasks(const ir::Expr& tasks, const Builder::Body& body);
  /// Makes tasks of runs of `items`, each of which costs about `cycles`, and runs the
  /// body on each item of the current task.
  void for_share(const ir::Expr& items, int64_t cycles, const Builder::Body& body);
  /// Binds `axes` to the digits of `position`, in addition to the axes in `given`.
  ir::Bindings bind_position(const ir::Exprs& axes, const ir::Expr& position);
  /// Runs `body` on spans that cover [0, extent), while it adds to `totals`. If the extent is open,
  /// the spans are short and are summed apart, which bounds the rounding error of a long sum.
  void in_spans(const ir::Expr& extent, const ir::Exprs& totals, int64_t span,
                const std::function<void(const ir::Expr& begin, const ir::Expr& end)>& body);
  /// Builder::loops, with each axis in such spans.
  void reducing_loops(const ir::Exprs& axes, const ir::Bindings& bindings, const ir::Exprs& sums,
                      const std::function<void(const ir::Bindings&)>& body);
  /// Combines the two halves of a vector.
  ir::Expr halved(ir::Op op, ir::Expr vector);
  /// Combines the lanes of a vector.
  ir::Expr across_lanes(ir::Op op, ir::Expr vector);
  /// Combines each lane of a vector with those before it.
  ir::Expr running(ir::Op op, ir::Expr vector);
  [[nodiscard]] ir::Expr lane() const { return ir::lane(lanes); }

  const Target& target;
  ir::Buffers buffers;  ///< numbered as the function's memories are
  ir::Kernel kernel;    ///< with flat accesses
  Builder builder;
  Access access;
  int lanes;           ///< of a vector
  int cores;           ///< the cores that share the work; 1 inside a task of another skeleton
  ir::Bindings given;  ///< the axes that an enclosing skeleton runs over, if there is one
};

/// The lanes that fill one register with the widest type that a kernel computes with.
int lane_count(const ir::Kernel& kernel, const Target& target);
/// Roughly the cycles that one vector of these expressions takes.
int64_t cycle_estimate(const ir::Exprs& exprs);
/// Whether the stores take so many dependent steps that a processor cannot overlap one vector's
/// with the next one's, unless they are written in step.
bool has_long_chains(const std::vector<ir::Store>& stores);
/// The vectors that are written in step where has_long_chains holds.
constexpr int chains_at_once = 4;
/// Whether some load in `expr` steps by one element along `axis` and none steps further.
bool is_contiguous(const ir::Exprs& exprs, const ir::Expr& axis);
/// total = combine(total, term), as one multiply-add where it is a sum of products.
ir::Expr accumulate(ir::Op op, const ir::Expr& total, const ir::Expr& term);
/// The totals of a reduction if it is a sum of floats, and otherwise none.
ir::Exprs float_sums(ir::Op op, const ir::Exprs& totals);
/// Replaces some outer or inner axes by one, in the place of the last; gives 0 for none.
ir::Expr merge_axes(ir::Kernel& kernel, const ir::Exprs& axes);

/// An axis that an enclosing skeleton runs over. It has an id that no part would choose.
ir::Expr enclosing_axis(int number, const ir::Expr& extent);

/// A kernel whose outer axes `merged` are the digits of such an axis, which goes first.
ir::Kernel within_block(ir::Kernel kernel, const ir::Expr& block, const ir::Exprs& merged);

/// Writes a flattened kernel with the skeleton that suits it.
void emit_kernel(Context& context, const ir::Kernel& kernel);
/// Vectorises along an outer axis: maps, stencils, reductions of columns, scans and scatters.
void map_skeleton(Context& context);
/// Vectorises along an inner axis.
void row_skeleton(Context& context);
/// Whether column_skeleton should run the context's kernel.
bool suits_columns(const Context& context);
/// Streams the rows of a large matrix past the totals of its columns.
void column_skeleton(Context& context);
/// Whether transpose_skeleton should run the context's kernel.
bool suits_transposes(const Context& context);
/// Runs a map whose loads and stores go along different axes, or whose last axis is very short.
void transpose_skeleton(Context& context);
/// Where the vectors begin, if `axis` is short and some loads are irregular along it, but need no
/// gather once it is written out. Otherwise there are none.
std::vector<int64_t> shuffled_vectors(const Context& context, const ir::Exprs& exprs,
                                      const ir::Expr& axis);
/// Whether shuffle_skeleton should run the context's kernel, whose axes are not yet simplified.
bool suits_shuffles(const Context& context);
/// Runs a map whose last axis has shuffled_vectors.
void shuffle_skeleton(Context& context);
/// Whether word_skeleton should run the context's kernel.
bool suits_words(const Context& context);
/// Runs a map that only copies small elements or combines their bits, with several in a lane.
void word_skeleton(Context& context);
/// Whether scan_skeleton should run the context's kernel.
bool suits_scans(const Context& context);
/// Runs a scan or scatter in the order of its memory.
void scan_skeleton(Context& context);
/// Whether scatter_skeleton should run the context's kernel.
bool suits_scatters(const Context& context);
/// Runs a scatter with vectors along the updates that may meet.
void scatter_skeleton(Context& context);
/// Runs a contraction whose schedule rounds.
void rounded_skeleton(Context& context);
/// Runs a kernel with a LongSortSchedule.
void long_sort_skeleton(Context& context);
// Each of these runs the kernels of the ir::Pattern of its name.
void stencil_skeleton(Context& context);
void contraction_skeleton(Context& context);
void attention_skeleton(Context& context);
void sort_skeleton(Context& context);
void fourier_skeleton(Context& context);
void strips_skeleton(Context& context);
void blocks_skeleton(Context& context);

}  // namespace frit::schedule::cpu
