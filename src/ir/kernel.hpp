#pragma once

#include <array>

#include "ir/node.hpp"
#include "ir/traverse.hpp"

/// The Kernel level: a list of fused kernels over buffers. Arithmetic is in compute types: a load
/// widens from its buffer's dtype and a store rounds to it.
namespace frit::ir {

enum class Role : std::uint8_t {
  input,
  output,
  constant,   ///< has `data`
  temporary,  ///< lives in the arena, or among the weights if it depends on constants alone
};

struct Buffer {
  Role role = Role::temporary;
  DType dtype = f32;
  Shape shape;
  Exprs strides;          ///< in elements: the layout
  int position = 0;       ///< among the graph's inputs or outputs
  int alignment = 64;     ///< bytes that the address is known to be a multiple of
  bool constant = false;  ///< known at compile time: has `data` or is computed from such buffers
  Array data;
  /// A launch may read it while earlier launches of the plan still run.
  bool settled = false;
  bool fixed = false;    ///< a user's kernel relies on these strides
  bool aliased = false;  ///< an output in the memory of an input: written after all earlier reads
  Value node;            ///< what it holds, if that is a node of the graph
  int64_t image_width = 0;  ///< see Memory::image_width

  [[nodiscard]] Expr offset(const Exprs& indices) const;
  [[nodiscard]] int64_t max_bytes() const;
};

/// Dense strides, with the dimensions from outermost to innermost in `order` (default: row-major).
Exprs dense_strides(const Shape& shape, const std::vector<int>& order = {});

/// Combines `body` over the kernel's inner axes. Later reductions and stores use `result`.
struct Reduction {
  Op op = Op::add;
  Expr body;
  Expr result;  ///< an Op::value
};

/// Runs once per point of the outer axes or, if it mentions an inner axis, of all axes.
struct Store {
  int buffer = 0;
  Exprs indices;
  Expr value;
  Expr valid = truth(true);   ///< loads in `value` carry their own guards
  Op combine = Op::constant;  ///< with what the buffer holds; `constant` overwrites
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

  /// Whether a row counts, given the sum of its exponentials, which is 0 for a masked row.
  [[nodiscard]] Expr counts(const Expr& total) const;
};

/// Rows, then columns.
using Offset = std::array<int64_t, 2>;

/// Values that a stencil computes once per point of a plane that is `halo` larger than its own.
struct Stage {
  Offset halo{};
  Exprs axes;  ///< the row and the column, with the ids of the kernel's
  Exprs values;
  bool fetches = false;  ///< its values read memory, and no other stage
};

/// What an earlier stage holds at the reader's own coordinates plus `shift`.
struct Tap {
  Expr result;  ///< an Op::value
  int stage = 0;
  int value = 0;
  Offset shift{};
};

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
};
std::string_view name_of(Pattern pattern);

struct Kernel {
  Pattern pattern = Pattern::map;
  Exprs outer;  ///< independent axes, outermost first; none has an extent of 1
  Exprs inner;  ///< reduced axes
  std::vector<Reduction> reductions;
  std::optional<Attention> attention;
  std::vector<Stage> stages;
  std::vector<Tap> taps;
  std::vector<Store> stores;
  DType operand_type = f32;  ///< what contraction and attention may round their operands to
  /// Choices made for a skeleton when the kernel was prepared, such as the width of packed panels.
  std::map<std::string, int64_t> config;
  std::vector<std::string> origins;
  Digest tuning_key;  ///< shared by the kernels that one choice of config["variant"] affects
  /// For a map of constants that mixes elements: each original, and how to get it from the stores.
  std::vector<std::pair<Expr, Expr>> inverse;
  std::shared_ptr<const ForeignCall> foreign;
  std::vector<int> foreign_buffers;  ///< one per tensor of the call
  /// In order. Each fills one buffer, a part at a time, that only this kernel and its feeders read.
  std::vector<Kernel> feeders;

  /// The operands of a contraction. A constant one is on the right.
  [[nodiscard]] const Expr& left() const { return reductions.at(0).body->args.at(0); }
  [[nodiscard]] const Expr& right() const { return reductions.at(0).body->args.at(1); }
  /// Every expression in the kernel.
  [[nodiscard]] Exprs expressions() const;
  /// The same kernel with `change` applied to each of expressions().
  [[nodiscard]] Kernel transformed(const Rule& change) const;
  [[nodiscard]] std::vector<int> reads() const;
  [[nodiscard]] std::vector<int> writes() const;
  /// Whether a store runs at every point of the inner axes.
  [[nodiscard]] bool spans_inner(const Store& store) const;
  /// An axis id that the kernel does not use.
  [[nodiscard]] int free_axis() const;
};

using Buffers = std::vector<Buffer>;

/// A kernel reads only what earlier kernels wrote.
struct Program {
  Buffers buffers;
  std::vector<Kernel> kernels;

  /// Adds a row-major temporary.
  int add_buffer(DType dtype, const Shape& shape, bool constant = false);
};

/// The outer axes of a contraction by the operands that depend on them, in the kernel's order.
struct ContractionAxes {
  Exprs batch;    ///< both or neither
  Exprs rows;     ///< the left alone
  Exprs columns;  ///< the right alone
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
  Digest digest;
};
LocalKernel localize(const Kernel& kernel, const Buffers& buffers);

std::string to_string(const Kernel& kernel);
std::string to_string(const Program& program);
void verify(const Program& program);

}  // namespace frit::ir
