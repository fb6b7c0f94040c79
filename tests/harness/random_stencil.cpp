#include <random>

#include "ops/ops.hpp"
#include "tests/harness/random_graph.hpp"

namespace frit::test {
namespace {

using namespace ops;

/// Keeps a few fields of one shape, and moves them all on by one step at a time.
class Generator {
 public:
  Generator(unsigned seed, bool symbolic) : engine_(seed) {
    Shape shape;
    if (below(4) == 0) shape.emplace_back(2 + below(2));
    if (below(6) != 0) shape.emplace_back(below(3) == 0 ? 20 + below(90) : 10 + below(10));
    shape.emplace_back(below(3) == 0 ? 200 + below(400) : 16 + below(40));
    if (symbolic) {
      Expr& size = shape[below(count(shape))];
      size = size + ir::symbol(graph_symbol, 1, largest_graph_symbol);
    }
    for (int field = 1 + below(3); field > 0; --field) fields_.push_back(input(shape));
  }

  ir::Graph run() {
    for (int steps = 2 + below(4); steps > 0; --steps) step();
    graph_.outputs.insert(graph_.outputs.end(), fields_.begin(), fields_.end());
    if (below(2) == 0) graph_.outputs.push_back(over_plane(Op::maximum) * 0.5);
    if (below(3) == 0) graph_.outputs.push_back(over_plane(Op::add) / 1000);
    return graph_;
  }

 private:
  int below(int limit) { return static_cast<int>(engine_() % limit); }
  Value input(const Shape& shape) { return graph_.inputs.emplace_back(ir::input(f32, shape)); }
  Value any_field() { return fields_[below(count(fields_))]; }
  [[nodiscard]] int rank() const { return fields_[0]->rank(); }

  Value over_plane(Op op) {
    const Value field = any_field();
    return ir::reduce(op, field * field, axis_range(std::max(rank() - 2, 0), rank()));
  }

  Value blend(const Value& a, const Value& b) {
    switch (below(5)) {
      case 0: return maximum(a, b) * 0.75 - a * 0.25;
      case 1: return where(less(a, b), a, b * 0.5 + a * 0.5);
      case 2: return (a - b) / (b * b + 2);
      case 3: return unary(Op::tanh, a * b) + b * 0.25;
      default: return a * 0.5 + b * 0.5;
    }
  }

  Value padded(const Value& field, int axis, int before, int after, Border border) {
    Exprs befores(rank(), 0), afters(rank(), 0);
    befores[axis] = before;
    afters[axis] = after;
    return pad(field, befores, afters, border, ir::number(f32, 0.25));
  }

  void step() {
    const int axis = rank() - 1 - below(std::min(rank(), 2));
    const Expr size = fields_[0]->shape[axis];
    const int width = 1 + below(2);
    const int kind = below(9);
    const auto border = static_cast<Border>(below(4));
    const Value scale = kind == 8 ? over_plane(Op::maximum) : nullptr;
    Values next;
    for (const Value& field : fields_) {
      if (kind < 3 && size->low > 2 * width + 1) {
        next.push_back(blend(narrow(field, axis, 0, size - width),
                             narrow(any_field(), axis, width, size - width)));
      } else if (kind < 5) {
        const int shift = below(2) == 0 ? width : -width;
        next.push_back(blend(field, padded(any_field(), axis, shift, -shift, Border::wrap)));
      } else if (kind < 7) {
        const Value wide = padded(field, axis, width, width, border);
        next.push_back(blend(narrow(wide, axis, 0, size), narrow(wide, axis, 2 * width, size)));
      } else if (kind == 7) {
        const Value ghost = -flip(narrow(field, axis, 0, width), axis);
        const Value wide = concatenate({ghost, field}, axis);
        next.push_back(blend(narrow(wide, axis, 0, size), narrow(wide, axis, width, size)));
      } else {
        next.push_back(field / (expand_dims(scale, axis_range(scale->rank(), rank())) + 1) +
                       along(input({size}), axis, rank()) * 0.25);
      }
    }
    if (below(6) == 0) graph_.outputs.push_back(any_field());
    fields_ = next;
  }

  std::mt19937 engine_;
  ir::Graph graph_;
  Values fields_;
};

}  // namespace

ir::Graph random_stencil(unsigned seed, bool symbolic) { return Generator(seed, symbolic).run(); }

}  // namespace frit::test
