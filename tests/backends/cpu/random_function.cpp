#include "tests/backends/cpu/random_function.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "schedule/common/builder.hpp"

namespace frit::test {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

class FunctionMaker {
 public:
  FunctionMaker(unsigned seed, int lanes, bool is_crowded)
      : random_(seed), builder_(make_builder()), is_crowded_(is_crowded) {
    // Few kinds of value make long chains, and fill one bank of registers.
    for (int i = 0; i < 3; ++i) types_.push_back(static_cast<DType>(below(random_types)));
    types_.insert(types_.end(), {one_of<DType>({f32, f64}), one_of<DType>({i32, i64, boolean})});
    widths_ = {1, one_of({lanes, lanes, lanes / 2}), one_of({1, 2, 4, lanes / 2, lanes})};
    indices_ = {size_, builder_.block_index(2)};
  }

  ir::Function make(const std::string& name) {
    block(is_crowded_ ? 70 : 30, 3);
    return builder_.finish(name);
  }

 private:
  static schedule::Builder make_builder() {
    ir::Buffers buffers;
    std::vector<int> outputs;
    for (int id = 0; id < 2 * random_types; ++id) {
      buffers.push_back({.dtype = static_cast<DType>(id % random_types)});
      if (id >= random_types) outputs.push_back(id);
    }
    return {buffers, outputs, false};
  }

  int below(int64_t end) { return static_cast<int>(random_() % end); }
  template <class Item>
  Item one_of(const std::vector<Item>& items) {
    return items[below(count(items))];
  }
  template <class Item>
  Item one_of(std::initializer_list<Item> items) {
    return one_of(std::vector(items));
  }

  /// From 0 to about 100.
  Expr position() {
    const Expr index = one_of(indices_);
    switch (below(4)) {
      case 0: return below(100);
      case 1: return index * one_of({1, 3, 4, 6}) + below(20);
      case 2: return (index * 37 + one_of(indices_) * 11) % one_of({7, 64, 91});
      default: return minimum(index * one_of(indices_), 60) / (size_ + 1) + index;
    }
  }

  Expr guard(int lanes) {
    return below(2) == 0 ? ir::truth(true) : operand(boolean, below(2) == 0 ? 1 : lanes);
  }

  Expr load(DType dtype, int lanes) {
    Expr offset = position();
    if (lanes > 1 && below(4) == 0) {
      const Expr any = cast(operand(one_of<DType>({i32, i64}), lanes), i64);
      offset = below(2) == 0 ? any & ir::splat(127, lanes) : (offset + ir::ramp(lanes) * 5) / 3;
    }
    return builder_.let(builder_.load(static_cast<int>(dtype), offset, lanes, guard(lanes)));
  }

  Expr literal(DType dtype, int lanes) {
    const double number = one_of({0., 1., -1., 2., 3., 7., 10., 0.5, -0.75, 16., 255., 1e3, 7e9});
    return ir::splat(ir::number(dtype, number), lanes);
  }

  Expr operand(DType dtype, int lanes) {
    Exprs fitting;
    for (const Expr& value : values_) {
      if (value->dtype == dtype && value->lanes == lanes) fitting.push_back(value);
    }
    if (!fitting.empty() && below(8) > 0) return one_of(fitting);
    if (dtype == boolean && below(4) > 0) {
      const DType compared = compute_type(one_of(types_));
      if (compared != boolean) {
        const Expr a = operand(compared, lanes);
        return ir::apply(one_of({Op::less, Op::less_equal, Op::equal, Op::not_equal}),
                         {a, below(3) == 0 ? literal(compared, lanes) : operand(compared, lanes)});
      }
    }
    return values_.emplace_back(load(dtype, lanes));
  }

  static Expr without_nan(const Expr& x) {
    if (!is_float(x->dtype)) return x;
    const Expr wide = cast(x, compute_type(x->dtype));
    return select(equal(wide, wide), x, ir::number(x->dtype, 5));
  }

  Expr conversion(DType dtype, int lanes) {
    DType from = one_of(types_);
    if (below(4) == 0 && dtype != boolean) {
      do {
        from = static_cast<DType>(1 + below(random_types - 1));
      } while (size_of(from) != size_of(dtype));
      return bitcast(without_nan(operand(from, lanes)), dtype);
    }
    // A 16-bit float comes from f32 alone, and goes to nothing else.
    const Expr source = operand(from, lanes);
    return cast(is_half(from) || is_half(dtype) ? builder_.let(cast(source, f32)) : source, dtype);
  }

  Expr movement(DType dtype, int lanes) {
    const int other = one_of(widths_);
    if (lanes == 1)
      return other == 1 ? operand(dtype, 1) : extract(operand(dtype, other), below(other));
    if (other == 1) {
      Exprs scalars(below(2) == 0 ? 1 : lanes);
      for (Expr& scalar : scalars) scalar = operand(dtype, 1);
      return count(scalars) == 1 ? ir::splat(scalars[0], lanes) : ir::make_vector(scalars);
    }
    const int kind = below(6), start = below(2);
    std::vector<int> picks;
    for (int i = 0; i < lanes; ++i) {
      const int pick = kind == 0   ? start * lanes + i
                       : kind == 1 ? 2 * i + start
                       : kind == 2 ? start * other / 2 + i / 2 + i % 2 * other
                       : kind == 3 ? i ^ (1 + start)
                                   : below(int64_t{other} << start);
      picks.push_back(pick % (2 * other));
    }
    const Expr a = operand(dtype, other);
    return ir::shuffle(a, operand(dtype, other), picks);
  }

  Expr arithmetic(DType dtype, int lanes) {
    const Expr a = operand(dtype, lanes);
    const Expr b = below(3) == 0 ? literal(dtype, lanes) : operand(dtype, lanes);
    if (is_half(dtype) || below(8) == 0) return select(operand(boolean, lanes), a, b);
    if (is_float(dtype) && below(4) == 0) {
      const Expr c = operand(dtype, lanes);
      return fma(below(3) == 0 ? -a : a, b, below(3) == 0 ? -c : c);
    }
    Op op = one_of({Op::bit_not, Op::bit_and, Op::bit_or, Op::bit_xor});
    if (is_float(dtype)) {
      op = one_of({Op::sqrt, Op::floor, Op::ceil, Op::round, Op::trunc, Op::divide});
      if (below(16) == 0) op = one_of({Op::exp, Op::log, Op::sin, Op::tanh, Op::fmod, Op::power});
    } else if (dtype != boolean && below(3) > 0) {
      op = one_of(
          {Op::divide, Op::floor_divide, Op::remainder, Op::fmod, Op::shift_left, Op::shift_right});
    }
    if (dtype != boolean && below(2) == 0) {
      op = one_of({Op::negate, Op::absolute, Op::add, Op::add, Op::subtract, Op::multiply,
                   Op::minimum, Op::maximum});
    }
    return is_unary(op) ? ir::apply(op, {a})
                        : ir::apply(op, below(4) == 0 ? Exprs{b, a} : Exprs{a, b});
  }

  Expr expression(DType dtype, int lanes) {
    const int kind = below(10);
    return kind == 0   ? load(dtype, lanes)
           : kind == 1 ? movement(dtype, lanes)
           : kind < 4  ? conversion(dtype, lanes)
                       : arithmetic(dtype, lanes);
  }

  void store(const Expr& value) {
    int64_t& used = used_[static_cast<int>(value->dtype)];
    const int lanes = value->lanes;
    const Expr start = used % (random_output_size - 256);
    const bool moves = below(8) == 0;
    const Expr offset = moves ? start + position() : start;
    used += moves ? 128 : lanes;
    const Expr valid = below(4) == 0 ? guard(lanes) : ir::truth(true);
    builder_.store(random_types + static_cast<int>(value->dtype), offset, without_nan(value),
                   valid);
  }

  void loop(int statements, int depth) {
    const Expr begin = below(2) == 0 ? Expr(0) : one_of(indices_) % 3;
    const Expr end = below(2) == 0 ? size_ : begin + below(6);
    const int step = one_of({1, 1, 2, 3}), unroll = one_of({0, 1, 2, 4});
    builder_.loop(
        begin, end,
        [&](const Expr& counter) {
          indices_.push_back(counter);
          block(statements, depth);
          indices_.pop_back();
        },
        step, unroll);
  }

  void statement(int depth) {
    const int kind = below(20), inner = 2 + below(is_crowded_ ? 24 : 8);
    if (kind == 0 && depth > 0) return loop(inner, depth - 1);
    if (kind == 1 && depth > 0) {
      const auto arm = [&] { block(inner, depth - 1); };
      const Expr condition = below(2) == 0 ? operand(boolean, 1) : less(position(), 30);
      return below(2) == 0 ? builder_.branch(condition, arm) : builder_.branch(condition, arm, arm);
    }
    Exprs variables = values_;
    std::erase_if(variables, [](const Expr& value) { return value->op != Op::variable; });
    if (kind < 6 && !variables.empty()) {
      const Expr variable = one_of(variables);
      Expr next = expression(variable->dtype, variable->lanes);
      if (variable->dtype != boolean && !is_half(variable->dtype) && below(2) == 0)
        next = below(2) == 0 ? variable + next : next - variable;
      return builder_.assign(variable, next);
    }
    const DType dtype = one_of(types_);
    const Expr value = expression(dtype, one_of(widths_));
    values_.push_back(kind < 9 ? builder_.variable(value) : builder_.let(value));
    if (!is_crowded_ && below(2) == 0) store(Expr(values_.back()));
  }

  void block(int statements, int depth) {
    const int outer = count(values_);
    for (int i = 0; i < statements; ++i) statement(depth);
    Exprs own(values_.begin() + outer, values_.end());
    std::ranges::shuffle(own, random_);
    for (const Expr& value : own) {
      if (is_crowded_ || value->op == Op::variable) store(value);
    }
    values_.resize(outer);
  }

  std::mt19937 random_;
  schedule::Builder builder_;
  bool is_crowded_;
  std::vector<DType> types_;
  std::vector<int> widths_;
  Expr size_ = ir::symbol("n", 0, largest_random_size);
  Exprs indices_;  ///< each is from 0 to about 10
  Exprs values_;
  std::array<int64_t, random_types> used_{};  ///< of each output
};

}  // namespace

ir::Function random_function(unsigned seed, int lanes, bool is_crowded) {
  return FunctionMaker(seed, lanes, is_crowded).make(fmt::format("random_{}", seed));
}

}  // namespace frit::test
