#pragma once

#include "ir/array.hpp"
#include "ir/check.hpp"
#include "ir/expr.hpp"
#include "ir/foreign.hpp"

/// The Tensor level: an immutable graph of a few primitives. Nothing here broadcasts or promotes;
/// src/ops/ composes the operators and checks what users pass.
namespace frit::ir {

enum class Primitive : std::uint8_t {
  input,
  constant,
  formula,
  pointwise,
  view,
  concat,
  reduce,
  contract,
  scan,
  sort,
  fourier,
  gather,
  scatter,
  foreign,         ///< a launch of a user's kernel; it has no elements of its own
  foreign_result,  ///< what such a launch leaves in its tensor number axes[0]
  check,           ///< its input, which must keep a rule; the compiler lowers it before all else
  // The next four have a Control, and no elements of their own.
  loop,     ///< inputs: the first values of what it carries, then what its body reads besides
  branch,   ///< inputs: a bool scalar, then what its bodies read
  measure,  ///< binds a symbol to its input, an i64 scalar
  require,  ///< a run in which a test of symbols fails is an InputError
  result,   ///< output number axes[0] of a loop, a branch or a collective
  /// Communication among all ranks; see ir/collective.hpp. It has an empty Control.
  collective,
};

using Shape = Exprs;
struct Node;
using Value = std::shared_ptr<const Node>;
using Values = std::vector<Value>;

/// Element `c` of a view is source[indices(c)] where valid(c), and `fill` elsewhere. The
/// expressions are over axes_of(the view's shape).
struct ViewMap {
  Exprs indices;
  Expr valid = truth(true);
  Expr fill;
  /// For a view that only rearranges: its coordinates, over axes_of(the source's shape).
  std::optional<Exprs> inverse;
};

/// A whole program, or a body. Every input node that the rest depends on is listed.
struct Graph {
  Values inputs;
  Values outputs;
  /// The nodes that bind symbols, test them or communicate, in an order in which they can run. No
  /// edge leads to them from the nodes that use the symbols.
  Values effects;
};

/// The details of a node that the host carries out. A body has an input for each of the node's,
/// but for the condition of a branch, and sees all symbols.
struct Control {
  /// One for a loop, whose outputs are the carried values for the next trip and then rows to stack.
  /// Two for a branch: for true, and for false.
  std::vector<Graph> bodies;
  /// Those that the node binds. A loop gives them `first` before its first trip and `second` after
  /// each. A branch gives them `first` after its first body, or `second` after the other.
  Exprs symbols, first, second;
  Expr test = truth(true);  ///< of a requirement
  std::string subject;      ///< what a message about a requirement or a measure begins with

  // Of a loop.
  int carried = 0;
  Expr trips = 0;
  Expr trip = 0;         ///< the symbol that numbers them
  bool reverse = false;  ///< whether `trip` counts down; a stacked row goes where it says
  /// Whether the first carried value is a bool scalar that ends the loop once it is false.
  bool conditional = false;
  Expr trips_made = 0;  ///< a symbol, if a conditional loop stacks rows
};

struct Node {
  Primitive primitive = Primitive::input;
  DType dtype = f32;
  Shape shape;
  Values inputs;
  Op op = Op::constant;   ///< of pointwise, reduce, scan and scatter; `constant` means overwrite
  std::vector<int> axes;  ///< of reduce and contract (ascending), concat and scan
  ViewMap view;
  Expr formula;
  Array data;                     ///< of a constant
  bool unique = false;            ///< a scatter whose indices never repeat
  std::shared_ptr<void> binding;  ///< of an input: whatever its maker attaches, such as memory
  std::shared_ptr<const ForeignCall> foreign;
  std::shared_ptr<const Check> check;
  std::shared_ptr<const Control> control;
  mutable std::shared_ptr<const std::string> origin;  ///< the source operator, for reports
  std::uint64_t serial = next_serial();  ///< rises with the time at which a node was made

  static std::uint64_t next_serial();
  Node() = default;
  Node(const Node&) = default;
  Node& operator=(const Node&) = delete;
  ~Node();  ///< iterative, so that a long chain does not overflow the stack
  [[nodiscard]] int rank() const { return count(shape); }
};

Value input(DType dtype, Shape shape, std::shared_ptr<void> binding = nullptr);
Value constant(Array data);
/// Elements computed from axes_of(shape) and symbols: a fill, a range, a size.
Value formula(Shape shape, const Expr& element);
/// Operands have one shape. See Op for dtypes.
Value pointwise(Op op, Values operands);
Value cast(const Value& source, DType dtype);
Value bitcast(const Value& source, DType dtype);

/// Any view: a slice, a pad, a sliding window. Indices must be in range wherever `valid` holds.
Value view(const Value& source, Shape shape, ViewMap map);
Value reshape(const Value& source, const Shape& shape);
/// Dimension d of the result is dimension order[d] of the source.
Value permute(const Value& source, const std::vector<int>& order);
/// NumPy's broadcast_to.
Value broadcast(const Value& source, const Shape& shape);
Value concat(Values parts, int axis);

/// What a view that changes nothing tells gradients and fusion. It is kept in `axes`.
enum class Mark : std::uint8_t {
  none,
  saved,     ///< for a backward pass: what follows is computed late, apart from the forward pass
  gradient,  ///< what follows belongs to a backward pass, and is no epilogue of the source
  recomputed_from,  ///< what lies between these two is computed again for a backward pass
  recomputed_to,
};
Value marked(const Value& source, Mark mark);
Mark mark_of(const Node& node);

/// Combines along `axes`, which the result lacks. `op` is one that `identity` knows.
Value reduce(Op op, const Value& source, std::vector<int> axes);
/// The sum of a * b along `axes`. Both have the joint shape, being broadcast or window views: a
/// matrix product has [m, n, k], a convolution [n, out, y, x, in, ky, kx]. With a `wide`
/// type, the operands may differ in theirs, and are converted to it: bytes to i32, or fp8 to f32.
Value contract(const Value& a, const Value& b, std::vector<int> axes,
               std::optional<DType> wide = {});
/// The inclusive running form of `reduce` along one axis.
Value scan(Op op, const Value& source, int axis);
/// Along the last axis of i32 or i64 keys: the u32 positions of the `kept` smallest, in rising
/// order. Equal keys stay in their order. The axis has from `kept` to `longest_sort` elements.
Value sort(const Value& keys, const Expr& kept);
constexpr int64_t longest_sort = (int64_t{1} << 31) - 1;
/// The first `kept` frequencies, [..., kept, 2], of f64[..., length, 1 or 2], which has real or
/// complex numbers. `roots` is f64[length, 2], and holds exp(-2 pi i n / length).
Value fourier(const Value& signal, const Value& roots, int64_t kept);
/// Such a transform keeps at least two frequencies, and its length has only small factors.
bool is_short_transform(int64_t length);

/// result[c] = source[indices[0][c], indices[1][c], ...], with one i64 tensor per dimension of the
/// source, all of one shape; use a formula for a dimension that passes through. A negative index
/// counts from the end, and one out of range reads zero.
Value gather(const Value& source, Values indices);
/// `base` with updates[c] combined into base[indices[0][c], ...] in row-major order of c. Indices
/// are as for gather and have the shape of `updates`; one out of range is dropped.
Value scatter(const Value& base, const Value& updates, Values indices, Op combine = Op::constant,
              bool unique = false);

/// The same integers. A run in which one of them breaks the rule is an IndexError.
Value checked(const Value& numbers, Check check);

/// The tensors after a user's kernel has run on them. Those that it only reads stay as they are.
Values call_foreign(std::shared_ptr<const ForeignCall> call, const Values& tensors);

/// A loop, branch, measure or require node.
Value control_node(Primitive primitive, Control control, Values inputs);
Value result_of(const Value& node, int output, DType dtype, Shape shape);
/// Whether a node stands for a tensor, and not for a launch or for the host's work.
inline bool has_elements(const Node& node) { return !node.foreign && !node.control; }

/// The same operation on other inputs of the same shapes and dtypes.
Value with_inputs(const Value& node, Values inputs);
/// Every node that `roots` depend on, inputs before users. It does not recurse.
Values topological_order(const Values& roots);
/// Gives `origin` to the nodes under `roots` that have none, stopping at those that have one.
void label(const Values& roots, const std::string& origin);
/// The sizes of a shape without symbols.
std::optional<std::vector<int64_t>> known_shape(const Shape& shape);
Shape to_shape(const std::vector<int64_t>& sizes);

/// The inputs, the effects and the outputs.
Values roots_of(const Graph& graph);
/// Whether running a graph takes decisions on the host.
bool has_control(const Graph& graph);
/// Calls `visitor` on every node of a graph and of its bodies.
void visit_nodes(const Graph& graph, const std::function<void(const Node&)>& visitor);
/// Every expression in a node, but for those in its bodies.
Exprs expressions_of(const Node& node);

/// The graph with other nodes in the place of some, and all that depends on them rebuilt.
Graph replaced(const Graph& graph, const std::function<Value(const Value&)>& replacement_or_null);
/// The graph with `rule` applied to each node, which it gets with its inputs already rewritten.
Graph rewritten(const Graph& graph, const std::function<Value(const Value&)>& rule);
/// A copy with `rule` applied to each symbol. The nodes in `given` are replaced, and not copied.
Graph with_symbols(const Graph& graph, const std::function<Expr(const Expr&)>& rule,
                   const std::map<Value, Value>& given = {});
Exprs symbols_of(const Graph& graph);
/// By output: whether its shape depends on a symbol that the graph itself binds.
std::vector<bool> late_outputs(const Graph& graph);
/// The input that an output is after scatters and users' kernels have changed it, or null.
Value updated_input(Value output);

std::string_view name_of(Primitive primitive);
std::string to_string(const Graph& graph);
/// Throws if a node breaks the rules above.
void verify(const Graph& graph);
/// Equal for graphs that compute the same function with the same constants.
Digest digest_of(const Graph& graph);

}  // namespace frit::ir
