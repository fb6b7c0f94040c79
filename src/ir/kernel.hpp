#pragma once

#include <array>

#include "ir/node.hpp"
#include "ir/schedule.hpp"
#include "ir/traverse.hpp"

/// The Kernel level: a list of fused kernels over buffers. Arithmetic is in compute types: a load
/// widens from its buffer's dtype and a store rounds to it.
namespace frit::ir {

/// Where the memory of a buffer comes from.
enum class Role : std::uint8_t {
  input,
  output,
  constant,   ///< has `data`
  temporary,  ///< lives in the arena, or among the weights if it depends on constants alone
};

/// A tensor in memory, which kernels load and store by its position in Program::buffers.
struct Buffer {
  Role role = Role::temporary;
  DType dtype = f32;
  Shape shape;
  Exprs strides;          ///< in elements, one for each dimension
  int position = 0;       ///< of an input or output: its number among the graph's
  int alignment = 64;     ///< bytes that the address is known to be a multiple of
  bool constant = false;  ///< known at compile time: has `data` or is computed from such buffers
  Array data;
  /// Whether a launch may read the buffer while earlier launches of the plan still run.
  bool settled = false;
  bool fixed = false;    ///< a user's kernel relies on these strides
  bool aliased = false;  ///< an output in the memory of an input: written after all earlier reads
  bool scratch = false;  ///< a skeleton's working memory, which a store of its kernel only names
  Value node;            ///< the node of the graph that the buffer holds, if any
  int64_t image_width = 0;  ///< pixels in a row if the buffer is a GPU image, else 0
  /// The rule of fusion that had this value stored instead of inlined, if one did. For printing.
  std::string_view stored_by;

  /// The position of an element, counted in elements from the first.
  [[nodiscard]] Expr offset(const Exprs& indices) const;
  /// The bytes that it spans.
  [[nodiscard]] Expr bytes() const;
  /// The same with every size at its typical value, and so exact for a buffer of a known size.
  [[nodiscard]] int64_t typical_bytes() const;
};

/// Dense strides, with the dimensions from outermost to innermost in `order` (default: row-major).
Exprs dense_strides(const Shape& shape, const std::vector<int>& order = {});

/// Combines `body` over the kernel's inner axes. Later reductions and stores use `result`.
struct Reduction {
  Op op = Op::add;
  Expr body;
  Expr result;  ///< an Op::value
};

/// Writes one element of a buffer. It runs once per point of the outer axes or, if it mentions an
/// inner axis, of all axes.
struct Store {
  int buffer = 0;
  Exprs indices;
  Expr value;
  Expr valid = truth(true);   ///< whether to store; loads in `value` have their own guards
  Op combine = Op::constant;  ///< joins `value` with the old element; `constant` overwrites

  /// What `update` makes of the old element.
  [[nodiscard]] Expr combined(const Expr& old, const Expr& update) const {
    return combine == Op::constant ? update : apply(combine, {old, update});
  }
};

/// result = sum over the inner axis of softmax(score) * value, where score is a function of
/// product = sum over `depth` of query * key. The query does not depend on the inner axis.
struct Attention {
  Exprs depth;
  Expr query, key;
  Expr product;  ///< an Op::value
  Expr score;
  Expr value;
  Expr result;  ///< an Op::value
  /// The rows whose probabilities count as 0: those with no finite score, or all that are NaN.
  enum class Zeroed : std::uint8_t { none, masked, undefined } zeroed = Zeroed::none;

  /// A query sees the keys in [first, end), and the others have a score of -inf. Both lie between 0
  /// and the number of keys, and may depend on the outer axes and load from buffers.
  Expr first = 0, end = 0;
  /// If set, the values from this key on count as zeros and must not be read, since the unused
  /// slots of a cache may hold NaN. No query's `end` is later.
  Expr filled;

  /// If set, this is a gradient of attention, and has no softmax: the result is the sum of
  /// weight * value, where the weight is a multiple of `exponential()`, which is exp(score). For
  /// the gradients by keys and values, queries and keys have swapped their roles.
  Expr weight;
  /// A second product, which the weight may use.
  struct Slope {
    Exprs depth;
    Expr query, key;
  };
  std::optional<Slope> slope;
  [[nodiscard]] Expr exponential() const { return ir::value(4, result->dtype); }
  [[nodiscard]] Expr slope_product() const { return ir::value(5, result->dtype); }

  /// Two more results for each query, which a store may have as its whole value: the largest score,
  /// and the sum of the exponentials of the scores less that.
  [[nodiscard]] Expr peak() const { return ir::value(2, result->dtype); }
  [[nodiscard]] Expr total() const { return ir::value(3, result->dtype); }
  [[nodiscard]] bool is_per_query(const Store& store) const {
    return store.value == peak() || store.value == total();
  }
  /// The axes that the products sum over.
  [[nodiscard]] Exprs depths() const;
  /// Whether a row counts, given its total, which is 0 for a masked row, and the axis of the keys.
  [[nodiscard]] Expr counts(const Expr& sum, const Expr& keys) const;
  /// Whether the weights of the values change along an outer axis.
  [[nodiscard]] bool weighs_along(const Expr& axis) const;
  /// Puts the test for `filled` back into `value`.
  void guard_value(const Expr& keys);
};

/// At point j of the inner axis, the results belong to the key that a stable sort puts at j.
struct Sort {
  Expr place;  ///< the axis of the keys, which is neither an outer nor an inner one
  Expr key;    ///< i32 or i64

  /// If set, the kernel only merges pairs of runs of 2^level places. The first `kept` keys of each
  /// run are sorted and the rest must not be read, and so it is afterwards with the merged runs.
  Expr level, kept;
  Expr origin;  ///< of a merge: the position that the key had before all sorting

  [[nodiscard]] static Expr position() { return ir::value(0, u32); }
  [[nodiscard]] Expr sorted_key() const { return ir::value(1, key->dtype); }
};

/// The inner axes are a frequency and then its real or imaginary part; see ir::fourier.
struct Fourier {
  Expr place;            ///< the axis of the signal, which is neither an outer nor an inner one
  Expr real, imaginary;  ///< a real signal has only the first
  Expr root_real, root_imaginary;

  [[nodiscard]] static Expr result() { return ir::value(0, f64); }
};

/// A distance or a size in a stencil's plane: rows, then columns.
using Offset = std::array<int64_t, 2>;

/// Values that a stencil computes once per point of a plane that is `halo` larger than its own.
struct Stage {
  Offset halo{};
  Exprs axes;  ///< the row and the column, with the ids of the kernel's
  Exprs values;
  bool fetches = false;  ///< whether the values load from buffers instead of tapping stages
};

/// A read of `stages[stage].values[value]` at the reader's own coordinates plus `shift`.
struct Tap {
  Expr result;  ///< an Op::value
  int stage = 0;
  int value = 0;
  Offset shift{};
};

/// The form of a kernel's computation, which decides the skeletons that can run it.
enum class Pattern : std::uint8_t {
  map,          ///< no inner axes
  reduce,       ///< any number of reductions, in order, then the stores
  contraction,  ///< one sum whose body is a multiply of two operands; it is a valid `reduce` too
  attention,
  ordered,  ///< a scan or scatter: the stores run in the inner loop, in order, on running results
  foreign,  ///< a user's kernel; its stores only name the buffers that it writes
  strips,   ///< a `reduce` whose feeder stores each row just before it is read
  blocks,   ///< a `map` that runs after its feeders at each point of their common first axis
  stencil,  ///< the inner axes are a plane: stages, then stores and reductions that tap them
  /// The inner axis counts the trips of a loop. The feeders that mention it run in each trip, and
  /// the others once before. Its own stores only name the outputs that they write.
  recurrence,
  sort,  ///< it has one inner axis, or none for the first key alone
  fourier,
};
std::string_view name_of(Pattern pattern);

/// One launch: for each point of the outer axes, reductions over the inner axes and then stores.
struct Kernel {
  Pattern pattern = Pattern::map;
  Exprs outer;  ///< independent axes, outermost first; none has an extent of 1
  Exprs inner;  ///< reduced axes
  std::vector<Reduction> reductions;
  std::optional<Attention> attention;
  std::optional<Sort> sort;
  std::optional<Fourier> fourier;
  std::vector<Stage> stages;
  std::vector<Tap> taps;
  std::vector<Store> stores;
  /// What contraction and attention may round their operands to. It is i8 for a sum of i32 whose
  /// operands are each a cast of an i8 or a u8.
  DType operand_type = f32;
  /// Set by a back end's scheduling passes. It stays empty where a skeleton has nothing to choose.
  Schedule schedule;
  std::vector<std::string>
      origins;  ///< the names of the model's operators that the kernel computes
  /// While tuning, the digest of the kernel before it was scheduled. The kernels that scheduling
  /// makes of it keep the key, so that they are timed together.
  Digest tuning_key;
  /// For a map that mixes constants, as Winograd's filter transform does: each element that it
  /// reads, and how to compute that back from what it stores.
  std::vector<std::pair<Expr, Expr>> inverse;
  std::shared_ptr<const ForeignCall> foreign;  ///< the user's kernel, for Pattern::foreign
  std::vector<int> foreign_buffers;            ///< one for each tensor of that call
  /// Kernels that run inside this one, in order. But in a recurrence, each writes one buffer, a
  /// part at a time, that only this kernel and later feeders use.
  std::vector<Kernel> feeders;
  /// If set, a test that is seldom true and does not depend on the last outer axis. The kernel does
  /// nothing where it is false. Only the CPU's map skeleton runs such a kernel.
  Expr rare_case;
  /// If set, a scatter makes only so many steps along its inner axis, all on the same element.
  Expr steps;

  /// The operands of a contraction. A constant one is on the right.
  [[nodiscard]] const Expr& left() const { return reductions.at(0).body->args.at(0); }
  [[nodiscard]] const Expr& right() const { return reductions.at(0).body->args.at(1); }
  /// Every expression in the kernel.
  [[nodiscard]] Exprs expressions() const;
  /// The same kernel with `change` applied to each of expressions().
  [[nodiscard]] Kernel transformed(const Rule& change) const;
  /// The buffers that the kernel loads from, and those that it stores to, each listed once.
  [[nodiscard]] std::vector<int> reads() const;
  [[nodiscard]] std::vector<int> writes() const;
  /// Whether a store runs at every point of the inner axes.
  [[nodiscard]] bool spans_inner(const Store& store) const;
  /// Whether the kernel walks its inner axes again after a reduction, as a softmax does.
  [[nodiscard]] bool revisits_row() const;
  /// An axis id that the kernel does not use.
  [[nodiscard]] int free_axis() const;
};

using Buffers = std::vector<Buffer>;

/// Kernels in the order in which they run. Each reads only inputs, constants and what earlier
/// kernels wrote.
struct Program {
  Buffers buffers;
  std::vector<Kernel> kernels;

  /// Adds a row-major temporary.
  int add_buffer(DType dtype, const Shape& shape, bool constant = false);
};

/// The outer axes of a contraction by the operands that depend on them, in the kernel's order.
struct ContractionAxes {
  Exprs batch;    ///< both operands depend on these, or neither does
  Exprs rows;     ///< only the left operand depends on these
  Exprs columns;  ///< only the right operand depends on these
};
ContractionAxes contraction_axes(const Kernel& kernel);

/// Whether `expr` reads constant buffers alone and no symbol or result.
bool is_constant(const Expr& expr, const Buffers& buffers);

/// Appends to `kernels` a map that stores `element` in a new row-major buffer with one dimension
/// per axis, and returns the buffer. Weight packing is such a map, which constant folding runs.
int materialize(Program& program, std::vector<Kernel>& kernels, const Exprs& axes,
                const Expr& element, DType dtype);

/// A kernel with its own buffer table, so that equal kernels compare equal and share their code.
struct LocalKernel {
  Kernel kernel;
  Buffers buffers;
  std::vector<int> global;  ///< the program's number for each buffer
  /// For each of its open symbols, which are numbered, the program's.
  Bindings symbols;
  Digest digest;  ///< equal for kernels that lower to the same code
};
LocalKernel localize(const Kernel& kernel, const Buffers& buffers);

std::string to_string(const Kernel& kernel);
std::string to_string(const Program& program);
/// Throws if a kernel is malformed, or reads a buffer that nothing has written.
void verify(const Program& program);

}  // namespace frit::ir
