#pragma once

#include <deque>

#include "ir/kernel.hpp"

/// The bookkeeping of fusion: which kernel computes each node, and how others obtain it.
namespace frit::passes {

/// A kernel's place in the order of execution. An anchor, such as a contraction, takes the next
/// step. A map goes right after the last kernel that it reads, where it blocks no epilogue.
struct Place {
  int step = 0;
  int serial = 0;
  friend auto operator<=>(const Place&, const Place&) = default;
};
constexpr Place at_compile_time{-1, 0};

/// A kernel that fusion is still adding nodes to.
struct Group {
  ir::Kernel kernel;
  Place place;
  int size = 0;           ///< operations so far
  ir::Shape source;       ///< of a reduce kernel: the shape of what it reduces
  std::vector<int> axes;  ///< of a reduce kernel: the dimensions of `source` that it removes
};

/// How a kernel computes a node, one element at each of its points.
struct Membership {
  Group* group = nullptr;
  ir::Expr value;         ///< the element, over the kernel's axes
  ir::Exprs coordinates;  ///< the node's coordinates, over the kernel's axes
  ir::Exprs outer;        ///< the kernel's outer axes, over the node's coordinates
};

/// Where a decoded weight has its narrow numbers; see passes/decoding.hpp.
enum class Encoded : std::uint8_t { no, in_constant, in_input };

/// What fusion knows about one node of the graph.
struct Lowered {
  ir::Expr element;                  ///< how any later kernel obtains it, over axes_of(shape)
  Place ready = at_compile_time;     ///< the last kernel that `element` reads
  std::optional<Membership> member;  ///< if a kernel computes the node
  int work = 0;  ///< arithmetic in `element`; an overestimate where subexpressions are shared
  int uses = 0;  ///< by other nodes, and as an output
  int stencil_uses = 0;     ///< the uses by stencils, which compute a scalar once per tile
  bool stored = false;      ///< it has a temporary of its own
  bool widens = false;      ///< bytes or positions in a wider type, perhaps shifted and scaled
  bool is_reduced = false;  ///< a reduction is its only user
  bool operand = false;   ///< it leads, through views at most, to one contraction and nothing else
  bool narrow = false;    ///< it feeds or follows a contraction, so it is stored in the precision
  bool is_score = false;  ///< pointwise work alone leads from it to the softmax of attention
  bool is_saved = false;  ///< it follows an ir::Mark::saved, with no kernel between
  Place earliest;         ///< at which a kernel for such a node may run
  Encoded encoded = Encoded::no;
  std::vector<std::shared_ptr<const std::string>> origins;  ///< of the nodes inlined in `element`
};

/// The most operations in one kernel, which bounds compile time and the depth of recursion.
constexpr int largest_kernel = 400;

class FusionState {
 public:
  explicit FusionState(std::optional<DType> precision) : precision_(precision) {}

  Lowered& operator[](const ir::Value& node) { return nodes_[node.get()]; }
  /// The type in which kernels compute a value of `dtype`, under the chosen precision.
  [[nodiscard]] DType compute(DType dtype) const;
  /// The type to which a contraction may round an operand of `dtype`.
  [[nodiscard]] DType operand_type(DType dtype) const;
  /// The node's element at `indices`, for a kernel that does not compute it.
  ir::Expr read(const ir::Value& node, const ir::Exprs& indices);

  /// Whether a node, whose element is known, is a decoded weight that storing would widen.
  Encoded encoding_of(const ir::Value& node);

  /// Makes a buffer that exists before any kernel runs the source of a node.
  void add_source(const ir::Value& node, ir::Buffer buffer);
  /// Adds a temporary for the node, which later kernels then load.
  int add_temporary(const ir::Value& node, Place ready);
  /// Starts a kernel that runs after all others so far.
  Group& add_anchor(ir::Pattern pattern, const ir::Exprs& outer, const ir::Exprs& inner);
  Group* last_anchor() { return last_anchor_; }
  /// Records that a kernel computes the node. If `stored`, others load it; else `element` stands.
  void join(const ir::Value& node, Membership member, bool stored = true);
  /// Gives the node a buffer, and a kernel of its own if it has none. `rule` names the reason.
  void materialize(const ir::Value& node, std::string_view rule);
  /// Adds a user's kernel, which works on copies of the tensors that it changes.
  void add_foreign(const ir::Value& node);
  void add_foreign_result(const ir::Value& node);
  void add_output(const ir::Value& node, ir::Buffer buffer);

  /// The kernels in order. They store every member; what nobody loads is for the caller to drop.
  ir::Program finish();

  bool has_backward_pass = false;

 private:
  Membership add_map(const ir::Value& node, Place after);

  std::optional<DType> precision_;
  std::unordered_map<const ir::Node*, Lowered> nodes_;
  std::deque<Group> groups_;
  Group* last_anchor_ = nullptr;
  ir::Program program_;
};

/// Makes a group that sums weights * values at `joint` an attention kernel, if the weights are a
/// softmax of another contraction along the summed axis, or those of that one's gradients.
bool match_attention(FusionState& state, const ir::Value& weights, const ir::Value& values,
                     const ir::Exprs& joint, Group& group);

/// The nodes of `order`, which is topological, with a backward pass last and in the order of its
/// layers. Each gradient is then used up before the next is made.
ir::Values with_backward_pass_in_order(const ir::Values& order);

/// The items whose positions are, or are not, among the sorted `positions`.
ir::Exprs pick(const ir::Exprs& items, const std::vector<int>& positions, bool among);
/// `axes` without the constants that stand for dimensions of size 1.
ir::Exprs real_axes(const ir::Exprs& axes);
/// `strides` as expressions, or the node's row-major strides if it is empty.
ir::Exprs strides_for(const ir::Value& node, const std::vector<int64_t>& strides);
/// The distinct operations in an expression.
int operation_count(const ir::Expr& expr);

}  // namespace frit::passes
