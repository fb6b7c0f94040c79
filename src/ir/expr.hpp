#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/op.hpp"
#include "support/hash.hpp"

namespace frit::ir {

struct ExprNode;

/// An immutable scalar expression: a size, an index, a test or a value. The functions that build
/// one simplify it, so equal index expressions usually have equal form. Indices are i64 with known
/// bounds, from which the Loop level picks the narrowest safe type.
class Expr {
 public:
  Expr() = default;
  /// An i64 constant, so that sizes and indices can be written as plain numbers.
  template <std::integral Integer>
  requires(!std::same_as<Integer, bool>) Expr(Integer number)
      : Expr(from_index(static_cast<int64_t>(number))) {}
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  const ExprNode* operator->() const { return node_.get(); }
  const ExprNode& operator*() const { return *node_; }
  explicit operator bool() const { return node_ != nullptr; }
  /// Equality of form. `equal` builds a comparison.
  friend bool operator==(const Expr& a, const Expr& b);

  /// The value of an integer or bool constant.
  [[nodiscard]] std::optional<int64_t> known() const;
  [[nodiscard]] bool is_true() const { return known() == 1; }
  [[nodiscard]] bool is_false() const { return known() == 0; }

 private:
  static Expr from_index(int64_t number);
  std::shared_ptr<const ExprNode> node_;
};

using Exprs = std::vector<Expr>;

constexpr int max_axes = 60;

/// Bits of ExprNode::uses. The bits below max_axes stand for the axes with those ids.
constexpr std::uint64_t uses_axes = (std::uint64_t{1} << max_axes) - 1;
constexpr std::uint64_t uses_lane = std::uint64_t{1} << 60;
constexpr std::uint64_t uses_load = std::uint64_t{1} << 61;
constexpr std::uint64_t uses_value = std::uint64_t{1} << 62;  ///< or a variable
constexpr std::uint64_t uses_symbol = std::uint64_t{1} << 63;

/// A size that has no bound is open, and so is an index that is made of it. Such an index is taken
/// not to overflow: it stays below a ceiling, which a guard checks in each call (see reach.hpp).
constexpr int64_t wide_ceiling = int64_t{1} << 60;
/// No plain bound should equal it, as that of an i32 with a small number added would 2^31 - 1.
constexpr int64_t narrow_ceiling = (int64_t{1} << 31) - 12345677;

struct ExprNode {
  Op op = Op::constant;
  DType dtype = i64;
  int lanes = 1;
  int id = 0;  ///< of an axis, value or variable; the buffer of a load; the lane of an extract
  Scalar scalar{0};  ///< of a constant
  Exprs args;
  Expr extent;       ///< of an axis
  std::string name;  ///< of a symbol
  int64_t low = 0;   ///< inclusive bounds, for bool and every integer type but u64
  int64_t high = 0;
  int64_t divisor = 1;  ///< an i64 expression is a multiple of this; 0 for the constant 0
  int64_t ceiling = 0;  ///< if not 0, a bound that equals this or its negative is open
  /// For cost formulas, never for proofs: `high`, but with each open size at a usual value.
  int64_t typical = 0;
  std::uint64_t uses = 0;  ///< what it depends on
  int order = 0;           ///< sorts the terms of a sum, so that outer loops come first
  Digest digest;

  [[nodiscard]] bool is_open_above() const { return ceiling != 0 && high == ceiling; }
  [[nodiscard]] bool is_open_below() const { return ceiling != 0 && low == -ceiling; }
};

struct ExprHash {
  std::size_t operator()(const Expr& expr) const noexcept { return expr->digest.low; }
};

// Leaves.
Expr constant(DType dtype, Scalar scalar);  ///< rounded or wrapped to `dtype`
Expr number(DType dtype, double number);    ///< as a cast from f64
Expr truth(bool value);
Expr symbol(const std::string& name, int64_t low, int64_t high, int64_t divisor = 1);
/// A size with no bound above. If `low` is negative it has none below either.
Expr open_symbol(const std::string& name, int64_t low, int64_t typical,
                 int64_t ceiling = wide_ceiling);
/// A coordinate in [0, extent). With an extent of 1 it is the constant 0.
Expr axis(int id, const Expr& extent);
Expr lane(int lanes);
Expr value(int id, DType dtype, int lanes = 1);
Expr index_value(int id, int64_t low, int64_t high, int64_t divisor = 1);
/// An index from the lower bound of `first` to the upper bound of `last`.
Expr index_between(int id, const Expr& first, const Expr& last, int64_t divisor = 1);
/// What `op` (add, multiply, minimum, maximum, bit_and, bit_or) starts from when it reduces.
Expr identity(Op op, DType dtype);

/// Any pointwise operation but a cast. Scalar operands beside vector ones are splatted.
Expr apply(Op op, Exprs args);
Expr cast(const Expr& operand, DType dtype);
Expr bitcast(const Expr& operand, DType dtype);
Expr load(int buffer, DType dtype, const Exprs& indices, const Expr& valid = truth(true),
          int lanes = 1);
Expr splat(const Expr& scalar, int lanes);
Expr ramp(int lanes);
Expr extract(const Expr& vector, int lane);
Expr make_vector(Exprs scalars);
Expr shuffle(const Expr& a, const Expr& b, const std::vector<int>& positions);
/// The same operation on other operands, simplified.
Expr rebuild(const Expr& expr, Exprs args);

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr operator/(const Expr& a, const Expr& b);  ///< rounds down on integers
Expr operator%(const Expr& a, const Expr& b);  ///< has the sign of `b`
Expr operator&(const Expr& a, const Expr& b);
Expr operator|(const Expr& a, const Expr& b);
Expr operator~(const Expr& a);
Expr less(const Expr& a, const Expr& b);
Expr less_equal(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr minimum(const Expr& a, const Expr& b);
Expr maximum(const Expr& a, const Expr& b);
Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
Expr fma(const Expr& a, const Expr& b, const Expr& c);
Expr ceil_div(const Expr& a, const Expr& b);
Expr in_range(const Expr& index, const Expr& extent);  ///< 0 <= index < extent
Expr product(const Exprs& factors);

std::string to_string(const Expr& expr);
std::string to_string(const Exprs& exprs);  ///< "[2, batch, 3]"

}  // namespace frit::ir
