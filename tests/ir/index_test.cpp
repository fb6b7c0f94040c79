// The index simplifier against brute force.
#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "ir/traverse.hpp"

namespace frit::test {
namespace {

using ir::Expr;

struct Values {
  int64_t a, b, c, n;
};

/// A simplified expression, and what it was asked to mean.
struct Pair {
  Expr expr;
  std::function<int64_t(const Values&)> meaning;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : engine_(seed) {}

  const Expr n = ir::symbol("n", 1, 5);
  const Expr a = ir::axis(0, 7);
  const Expr b = ir::axis(1, 4);
  const Expr c = ir::axis(2, n);

  Pair make(int depth) {
    if (depth == 0) return leaf();
    const auto [x, f] = make(depth - 1);
    const auto [y, g] = make(between(0, depth - 1));
    const int64_t k = between(1, 12);
    switch (between(0, 11)) {
      case 0: return {x + y, [f = f, g = g](const Values& v) { return f(v) + g(v); }};
      case 1: return {x - y, [f = f, g = g](const Values& v) { return f(v) - g(v); }};
      case 2: return {x * k + y, [k, f = f, g = g](const Values& v) { return f(v) * k + g(v); }};
      case 3: return {x / k, [k, f = f](const Values& v) { return floor_div(f(v), k); }};
      case 4: return {x % k, [k, f = f](const Values& v) { return floor_mod(f(v), k); }};
      case 5: return {x * n + y, [f = f, g = g](const Values& v) { return f(v) * v.n + g(v); }};
      case 6: return {x / n, [f = f](const Values& v) { return floor_div(f(v), v.n); }};
      case 7:
        return {x % (n + k % 2),
                [k, f = f](const Values& v) { return floor_mod(f(v), v.n + k % 2); }};
      case 8:
        return {minimum(x, y), [f = f, g = g](const Values& v) { return std::min(f(v), g(v)); }};
      case 9:
        return {maximum(x, y), [f = f, g = g](const Values& v) { return std::max(f(v), g(v)); }};
      case 10:
        return {select(less(x, y), x * -2, k),
                [k, f = f, g = g](const Values& v) { return f(v) < g(v) ? f(v) * -2 : k; }};
      default:
        return {x / k % 3 * k + x % k + y,
                [k, f = f, g = g](const Values& v) { return floor_mod(f(v), 3 * k) + g(v); }};
    }
  }

 private:
  int between(int low, int high) { return low + static_cast<int>(engine_() % (high - low + 1)); }

  Pair leaf() {
    const int64_t k = between(-9, 9);
    const std::vector<Pair> leaves{
        {a, &Values::a}, {b, &Values::b}, {c, &Values::c}, {n, &Values::n}, {k, [k](const Values&) {
                                                                               return k;
                                                                             }}};
    return leaves[between(0, 4)];
  }

  std::mt19937 engine_;
};

/// The value of the form as it stands, with no help from the simplifier.
int64_t evaluate(const Expr& expr, const Values& values) {
  const auto arg = [&](int i) { return evaluate(expr->args[i], values); };
  switch (expr->op) {
    case ir::Op::constant: return expr->low;
    case ir::Op::symbol: return values.n;
    case ir::Op::axis: return expr->id == 0 ? values.a : expr->id == 1 ? values.b : values.c;
    case ir::Op::add: return arg(0) + arg(1);
    case ir::Op::multiply: return arg(0) * arg(1);
    case ir::Op::floor_divide: return floor_div(arg(0), arg(1));
    case ir::Op::remainder: return floor_mod(arg(0), arg(1));
    case ir::Op::minimum: return std::min(arg(0), arg(1));
    case ir::Op::maximum: return std::max(arg(0), arg(1));
    case ir::Op::less: return arg(0) < arg(1) ? 1 : 0;
    case ir::Op::select: return arg(arg(0) != 0 ? 1 : 2);
    default: throw std::logic_error("unexpected operation in " + to_string(expr));
  }
}

TEST(IndexSimplifier, KeepsEveryValueWithinItsBoundsAndDivisor) {
  for (unsigned seed = 0; seed < 1500; ++seed) {
    const auto [expr, meaning] = Generator(seed).make(1 + static_cast<int>(seed % 4));
    for (int64_t point = 0; point < 7 * 4 * 5 * 5; ++point) {
      const Values values{point % 7, point / 7 % 4, point / 28 % 5, 1 + point / 140};
      if (values.c >= values.n) continue;
      const int64_t wanted = meaning(values);
      if (evaluate(expr, values) == wanted && wanted >= expr->low && wanted <= expr->high &&
          (wanted == 0 || wanted % expr->divisor == 0))
        continue;
      FAIL() << "seed " << seed << ", point " << point << ": " << to_string(expr) << " should be "
             << wanted;
    }
  }
}

TEST(IndexSimplifier, UndoesReshapes) {
  const Expr n = ir::symbol("n", 1, 512);
  for (const ir::Exprs& shape : {ir::Exprs{3, 4, 5}, ir::Exprs{2, n, 64}, ir::Exprs{n, 12, n}}) {
    const ir::Exprs axes = ir::axes_of(shape);
    EXPECT_EQ(to_string(ir::unflatten(ir::flatten(axes, shape), shape)), to_string(axes));
    const Expr position = ir::axis(0, ir::product(shape));
    EXPECT_EQ(to_string(ir::flatten(ir::unflatten(position, shape), shape)), "a0")
        << to_string(shape);
  }
}

TEST(IndexSimplifier, DropsTheLaneFromTestsThatWholeVectorsShare) {
  const Expr vector = ir::axis(0, 8);
  EXPECT_TRUE(less(vector * 16 + ir::lane(16), 64) == less(vector, 4));
  EXPECT_TRUE(ir::depends_on(less(vector * 16 + ir::lane(16), 60), ir::lane(16)));
}

TEST(IndexSimplifier, LeavesWhatMayOverflow) {
  const Expr data = ir::value(0, i64);
  EXPECT_EQ((data * 4 / 4)->op, ir::Op::floor_divide);
  EXPECT_FALSE(less(data, data + 1).known());
}

}  // namespace
}  // namespace frit::test
