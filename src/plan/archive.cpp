#include "plan/archive.hpp"

#include <algorithm>

#include "ir/construct.hpp"
#include "ir/traverse.hpp"
#include "plan/sections.hpp"
#include "support/error.hpp"

namespace frit::plan {

using ir::Expr;
using ir::Op;

namespace {

constexpr int digit_bits = 7;
constexpr unsigned more_digits = 0x80;
constexpr int deepest_expression = 2048;

Expr build(const ir::ExprNode& node) {
  const ir::Exprs& args = node.args;
  switch (node.op) {
    case Op::constant: return ir::constant(node.dtype, node.scalar);
    case Op::symbol:
      if (node.divisor == 0) {
        Archive::require(node.high == ir::wide_ceiling || node.high == ir::narrow_ceiling);
        Archive::require(node.low <= 1 && node.typical > 0 && node.typical <= ir::narrow_ceiling);
        return ir::open_symbol(node.name, node.low, node.typical, node.high);
      }
      if (node.divisor > 0) return ir::symbol(node.name, node.low, node.high, node.divisor);
      Archive::require(node.low <= node.typical && node.typical <= node.high &&
                       node.divisor > -ir::wide_ceiling);
      return ir::make_node({.op = Op::symbol,
                            .name = node.name,
                            .low = node.low,
                            .high = node.high,
                            .divisor = -node.divisor,
                            .typical = node.typical});
    case Op::axis:
      Archive::require(node.id >= 0 && args.size() == 1 && args[0]->dtype == i64 &&
                       args[0]->high >= 0);
      return ir::axis(node.id, args[0]);
    default: break;
  }
  Archive::require(!args.empty() && !is_leaf(node.op) && node.op <= Op::load);
  if (node.op == Op::cast) return cast(args[0], node.dtype);
  if (node.op == Op::bitcast) return bitcast(args[0], node.dtype);
  if (node.op == Op::load)
    return ir::load(node.id, node.dtype, {args.begin() + 1, args.end()}, args[0]);
  return ir::apply(node.op, args);
}

}  // namespace

Archive::Archive(ir::Array bytes)
    : reading_(true), source_(std::move(bytes)), rest_(view_of(source_)) {}

void Archive::require(bool condition) {
  if (!condition) refuse("its contents are malformed");
}

void Archive::nested(const std::function<void()>& fields) {
  constexpr int deepest = 128;
  require(++depth_ <= deepest);
  fields();
  --depth_;
}

void Archive::unknown(const std::string& name) {
  refuse("it uses '{}', which this release of frit does not know; update frit", name);
}

std::string_view Archive::take(std::size_t bytes) {
  require(bytes <= rest_.size());
  const std::string_view taken = rest_.substr(0, bytes);
  rest_.remove_prefix(bytes);
  return taken;
}

void Archive::number(int64_t& value) {
  if (!reading_) {
    std::uint64_t bits =
        static_cast<std::uint64_t>(value) << 1U ^ static_cast<std::uint64_t>(value >> 63);
    for (; bits >= more_digits; bits >>= digit_bits)
      written_ += static_cast<char>(bits | more_digits);
    written_ += static_cast<char>(bits);
    return;
  }
  std::uint64_t bits = 0;
  for (unsigned shift = 0, digit = more_digits; (digit & more_digits) != 0; shift += digit_bits) {
    require(shift < 64);
    digit = static_cast<unsigned char>(take(1)[0]);
    bits |= std::uint64_t{digit & ~more_digits} << shift;
  }
  value = static_cast<int64_t>(bits >> 1U ^ -(bits & 1U));
}

std::size_t Archive::length(std::size_t size) {
  (*this)(size);
  require(!reading_ || size <= rest_.size());
  return size;
}

void Archive::text(std::string& value) {
  // A text is spelled out where it first occurs, and numbered after that.
  const int64_t fresh = count(texts_);
  int64_t position = reading_ ? 0 : text_numbers_.emplace(value, fresh).first->second;
  number(position);
  require(position >= 0 && position <= fresh);
  if (position == fresh) {
    const std::size_t size = length(value.size());
    if (!reading_) written_ += value;
    texts_.emplace_back(reading_ ? take(size) : std::string_view());
  }
  if (reading_) value = texts_[position];
}

void Archive::node(Expr& expr) {
  ir::ExprNode fields = reading_ ? ir::ExprNode() : *expr;
  if (fields.extent) fields.args = {fields.extent};
  std::vector<int64_t> operands;
  for (const Expr& arg : fields.args) operands.push_back(expr_numbers_.at(arg));
  (*this)(fields.op, fields.dtype, operands);
  if (fields.op == Op::constant) number(fields.scalar.integer);
  if (fields.op == Op::symbol) {
    // A divisor of 0 marks an open size, and a negative one a range with a typical value.
    if (fields.typical != fields.high) fields.divisor = -fields.divisor;
    if (fields.ceiling != 0) fields.divisor = 0;
    (*this)(fields.name, fields.low, fields.high, fields.divisor);
    if (fields.divisor <= 0) (*this)(fields.typical);
  }
  if (fields.op == Op::axis || fields.op == Op::load) (*this)(fields.id);
  if (!reading_) {
    expr_numbers_.emplace(expr, expr_numbers_.size());
    return;
  }
  int depth = 0;
  for (const int64_t operand : operands) {
    require(operand >= 0 && operand < count(exprs_));
    fields.args.push_back(exprs_[operand].first);
    depth = std::max(depth, exprs_[operand].second + 1);
  }
  require(depth <= deepest_expression);
  exprs_.emplace_back(build(fields), depth);
}

void Archive::expression(Expr& expr) {
  // The nodes that are new, operands first, and then the number of the root.
  ir::Exprs fresh;
  const std::function<void(const Expr&)> add = [&](const Expr& part) {
    if (part->extent) ir::visit({part->extent}, add);
    if (!expr_numbers_.contains(part) && std::find(fresh.begin(), fresh.end(), part) == fresh.end())
      fresh.push_back(part);
  };
  if (!reading_ && expr && !expr_numbers_.contains(expr)) ir::visit({expr}, add);
  fresh.resize(length(fresh.size()));
  for (Expr& part : fresh) node(part);
  int64_t root = reading_ || !expr ? -1 : expr_numbers_.at(expr);
  number(root);
  if (!reading_) return;
  require(root >= 0 && root < count(exprs_));
  expr = exprs_[root].first;
}

void Archive::array(ir::Array& value) {
  (*this)(value.dtype, value.shape);
  if (!reading_) {
    written_ += view_of(value);
    return;
  }
  auto bytes = static_cast<int64_t>(size_of(value.dtype));
  for (const int64_t size : value.shape)
    require(size >= 0 && !__builtin_mul_overflow(bytes, size, &bytes));
  value.data = {source_.data, reinterpret_cast<const std::byte*>(take(bytes).data())};
}

}  // namespace frit::plan
