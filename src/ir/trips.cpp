#include "ir/trips.hpp"

#include <algorithm>

#include "ir/traverse.hpp"

namespace frit::ir {
namespace {

/// More than any driver's limit, and small enough to multiply.
constexpr int64_t countless = int64_t{1} << 20;
/// A bound that is not worth replacing by an expression.
constexpr int64_t small = 256;

class TripCounter {
 public:
  explicit TripCounter(const Function& function) : function_(function) {}

  Expr count_in(const std::vector<Statement>& block) {
    Expr total = 0;
    for (const Statement& statement : block) {
      const Exprs& args = statement.args;
      if (statement.action == Action::let && is_index(statement.result))
        derive(statement.result, args[0]);
      if (statement.action == Action::intrinsic && statement.intrinsic == Intrinsic::block_index)
        note(statement.result, {0, function_.grid.at(statement.attributes.at(0))});
      Expr trips;
      if (statement.action == Action::loop) {
        const Range range{range_of(args[0]).low, range_of(args[1]).high};
        note(statement.result, range);
        const Expr span = maximum(range.high - range.low, 0);
        trips = minimum(ceil_div(span, std::max<int64_t>(args[2]->low, 1)), countless) + 1;
      }
      const Expr inside = count_in(statement.body) + count_in(statement.otherwise);
      total = minimum(total + (trips ? trips * (inside + 1) : inside), countless);
    }
    return total;
  }

 private:
  struct Range {
    Expr low, high;
  };

  static bool is_index(const Expr& value) {
    return value->lanes == 1 && (value->dtype == i32 || value->dtype == i64);
  }

  static Range plain_range(const Expr& value) {
    return {std::max(value->low, -narrow_ceiling), std::min(value->high, narrow_ceiling)};
  }

  [[nodiscard]] Range range_of(const Expr& value) const {
    if (value->op == Op::symbol) return {value, value};
    const auto found = ranges_.find(value);
    return found != ranges_.end() ? found->second : plain_range(value);
  }

  void note(const Expr& value, const Range& range) {
    const Range plain = plain_range(value);
    ranges_[value] = {value->low < -small ? range.low : plain.low,
                      value->high > small ? range.high : plain.high};
  }

  void derive(const Expr& value, const Expr& operation) {
    if (std::max(value->high, -std::max(value->low, -countless)) <= small ||
        operation->args.empty() || operation->op == Op::load)
      return;
    const Exprs& args = operation->args;
    const Expr& first = args[operation->op == Op::select ? 1 : 0];
    if (!is_index(first)) return;
    const Range a = range_of(first), b = range_of(args.back());
    const auto magnitude = [](const Range& range) { return maximum(range.high, -range.low); };
    const std::optional<int64_t> by = args.back().known();
    const auto divided = [&](int64_t divisor) {
      note(value, {a.low / divisor, ceil_div(a.high, divisor)});
    };
    switch (operation->op) {
      case Op::cast: return note(value, a);
      case Op::add: return note(value, {a.low + b.low, a.high + b.high});
      case Op::subtract: return note(value, {a.low - b.high, a.high - b.low});
      case Op::minimum: return note(value, {minimum(a.low, b.low), minimum(a.high, b.high)});
      case Op::maximum: return note(value, {maximum(a.low, b.low), maximum(a.high, b.high)});
      case Op::select: return note(value, {minimum(a.low, b.low), maximum(a.high, b.high)});
      case Op::multiply: {
        if (by && *by < 0) return note(value, {a.high * *by, a.low * *by});
        if (by) return note(value, {a.low * *by, a.high * *by});
        const Expr most = magnitude(a) * magnitude(b);
        return note(value, {-most, most});
      }
      case Op::divide:
        return by && *by > 0 ? divided(*by) : note(value, {-magnitude(a), magnitude(a)});
      case Op::fmod: return note(value, {-magnitude(b), magnitude(b)});
      case Op::shift_right:
        if (by) divided(int64_t{1} << *by);
        return;
      default: return;
    }
  }

  const Function& function_;
  std::unordered_map<Expr, Range, ExprHash> ranges_;
};

}  // namespace

Expr most_trips(const Function& function) { return TripCounter(function).count_in(function.body); }

}  // namespace frit::ir
