#include "interpret/reference.hpp"

#include <algorithm>
#include <complex>

#include "interpret/control.hpp"
#include "interpret/machine.hpp"
#include "ir/arithmetic.hpp"
#include "ir/element.hpp"
#include "support/error.hpp"

namespace frit::interpret {
namespace {

using ir::Array;
using ir::Expr;
using ir::Exprs;
using ir::Node;
using ir::Primitive;

/// An array in memory, or views of arrays: the joint shape of a contraction is never stored.
struct Result {
  Expr element;                  ///< over axes_of(the node's shape)
  std::map<int, Array> sources;  ///< by the buffer numbers in `element`
  int depth = 0;                 ///< views since the last array
};

DType wide_type(DType dtype) { return is_float(dtype) ? f64 : dtype; }
/// The type in which a computed node is kept.
DType kept_type(DType dtype) { return is_half(dtype) ? f32 : dtype; }

using Spectrum = std::vector<std::complex<double>>;

/// The transform of every `step`-th sample from `first` on, by those of its interleaved parts.
Spectrum transform(const Spectrum& signal, const Spectrum& roots, int first, int step) {
  const int length = count(signal) / step;
  if (length == 1) return {signal[first]};
  int parts = 2;
  while (length % parts != 0) ++parts;
  Spectrum sum(length);
  for (int part = 0; part < parts; ++part) {
    const Spectrum some = transform(signal, roots, first + part * step, step * parts);
    for (int k = 0; k < length; ++k)
      sum[k] += some[k % some.size()] * roots[part * k * step % count(roots)];
  }
  return sum;
}

/// Row `row` of [..., length, 1 or 2].
Spectrum complex_row(const Array& array, int64_t row) {
  const int64_t parts = array.shape.back(), length = array.shape[array.shape.size() - 2];
  Spectrum numbers;
  for (int64_t i = row * length * parts; count(numbers) < length; i += parts)
    numbers.emplace_back(array.get(i).real, parts == 2 ? array.get(i + 1).real : 0);
  return numbers;
}

class Interpreter {
 public:
  explicit Interpreter(ir::SymbolValues& symbols) : symbols_(symbols) {}

  void define(const Node& node, const Array& array) {
    FRIT_ASSERT(kept_type(array.dtype) == kept_type(node.dtype) &&
                array.shape == sizes(node.shape));
    const int id = next_buffer_++;
    results_[&node] = {ir::load(id, wide_type(node.dtype), ir::axes_of(node.shape)), {{id, array}}};
  }

  void compute(const Node& node) {
    constexpr int deepest_view = 32;
    if (node.control) {
      std::vector<Array> inputs;
      for (const ir::Value& input : node.inputs) inputs.push_back(array_of(*input));
      outputs_[&node] = run_control(node, std::move(inputs), symbols_);
      return;
    }
    switch (node.primitive) {
      case Primitive::input: return;
      case Primitive::result:
        return define(node, outputs_.at(node.inputs[0].get()).at(node.axes[0]));
      case Primitive::constant: return define(node, node.data);
      case Primitive::reduce:
      case Primitive::contract: return define(node, reduce(node));
      case Primitive::scan: return define(node, scan(node));
      case Primitive::sort: return define(node, sort(node));
      case Primitive::fourier: return define(node, fourier(node));
      case Primitive::scatter: return define(node, scatter(node));
      case Primitive::foreign:
        refuse("the reference interpreter cannot run the kernel '{}'", node.foreign->name);
      case Primitive::check: return define(node, checked(node));
      default: break;
    }
    Result result{ir::element_of(node, wide_type(node.dtype), reader(node)), sources(node)};
    const bool is_view = node.primitive == Primitive::view;
    if (is_view) result.depth = results_.at(node.inputs[0].get()).depth + 1;
    results_[&node] = result;
    if (node.primitive != Primitive::formula && (!is_view || result.depth > deepest_view))
      define(node, fill(kept_type(node.dtype), node.shape, result.element, result.sources));
  }

  Array array_of(const Node& node) {
    const Result& result = results_.at(&node);
    if (result.depth == 0 && !result.sources.empty() && node.primitive <= Primitive::constant)
      return result.sources.begin()->second;
    if (node.primitive == Primitive::result && result.sources.begin()->second.dtype == node.dtype)
      return result.sources.begin()->second;
    return fill(node.dtype, node.shape, result.element, result.sources);
  }

  void forget(const Node& node) {
    results_.erase(&node);
    outputs_.erase(&node);
  }

 private:
  [[nodiscard]] std::vector<int64_t> sizes(const ir::Shape& shape) const {
    return ir::evaluate_shape(shape, symbols_);
  }

  ir::Reader reader(const Node& node) {
    return [this, &node](int input, const Exprs& indices) {
      const Node& source = *node.inputs[input];
      return ir::substitute(results_.at(&source).element,
                            ir::bind(ir::axes_of(source.shape), indices));
    };
  }

  std::map<int, Array> sources(const Node& node) {
    std::map<int, Array> all;
    for (const ir::Value& input : node.inputs) {
      const auto& some = results_.at(input.get()).sources;
      all.insert(some.begin(), some.end());
    }
    return all;
  }

  /// Runs `store` into `target` at every point of `shape`, with the symbols at their values.
  void run(const ir::Shape& shape, const ir::Store& store, const Array& target,
           const std::map<int, Array>& arrays, bool in_order = false) {
    const std::vector<int64_t> extents = sizes(shape);
    if (target.size() == 0 || std::count(extents.begin(), extents.end(), 0) > 0) return;
    const Exprs axes = ir::axes_of(ir::to_shape(extents));
    ir::Program program;
    std::vector<std::byte*> addresses;
    std::map<int, int> numbers;
    const auto add = [&](const Array& array) {
      addresses.push_back(array.writable());
      return program.add_buffer(array.dtype, ir::to_shape(array.shape));
    };
    ir::Kernel kernel{.stores = {store}};
    kernel.stores[0].buffer = add(target);
    for (const auto& [id, array] : arrays) numbers[id] = add(array);
    const ir::Rule concrete = [&](const Expr& expr) -> Expr {
      if (expr->op == ir::Op::symbol) return ir::evaluate_size(expr, symbols_);
      return expr->op == ir::Op::axis ? axes.at(expr->id) : expr;
    };
    // A pass of its own, since a select that folds to its load shows that load to a rule twice.
    const ir::Rule renumber = [&](const Expr& expr) -> Expr {
      if (expr->op != ir::Op::load) return expr;
      return ir::load(numbers.at(expr->id), expr->dtype, {expr->args.begin() + 1, expr->args.end()},
                      expr->args[0]);
    };
    kernel = kernel.transformed(
        [&](const Expr& expr) { return ir::rewrite(ir::rewrite(expr, concrete), renumber); });
    std::copy_if(axes.begin(), axes.end(), std::back_inserter(kernel.outer),
                 [](const Expr& axis) { return !axis.known(); });
    run_map(kernel, program.buffers, addresses, in_order);
  }

  Array fill(DType dtype, const ir::Shape& shape, const Expr& element,
             const std::map<int, Array>& arrays = {}) {
    Array array = Array::allocate(dtype, sizes(shape));
    run(shape, {0, ir::axes_of(shape), element}, array, arrays);
    return array;
  }

  Array narrowed(const Node& node, const Array& wide) {
    if (wide.dtype == node.dtype) return wide;
    return fill(kept_type(node.dtype), node.shape, ir::load(0, wide.dtype, ir::axes_of(node.shape)),
                {{0, wide}});
  }

  Array reduce(const Node& node) {
    const ir::Shape& joint = node.inputs[0]->shape;
    const Exprs axes = ir::axes_of(joint);
    ir::Store store{.value = reader(node)(0, axes), .combine = node.op};
    const DType wide = wide_type(node.dtype);
    if (node.primitive == Primitive::contract)
      store.value = cast(store.value, wide) * cast(reader(node)(1, axes), wide);
    for (int d = 0; d < count(axes); ++d) {
      if (!std::binary_search(node.axes.begin(), node.axes.end(), d))
        store.indices.push_back(axes[d]);
    }
    const Array totals = fill(wide, node.shape, ir::identity(node.op, wide));
    run(joint, store, totals, sources(node));
    return narrowed(node, totals);
  }

  Array scan(const Node& node) {
    const Array running = fill(wide_type(node.dtype), node.shape,
                               reader(node)(0, ir::axes_of(node.shape)), sources(node));
    int64_t stride = 1;
    for (int d = node.axes[0] + 1; d < node.rank(); ++d) stride *= running.shape[d];
    const int64_t total = running.size();
    for (int64_t i = 0; i < total; ++i) {
      if (i / stride % running.shape[node.axes[0]] == 0) continue;
      running.set(i, ir::compute(node.op, running.dtype, running.get(i - stride), running.get(i)));
    }
    return narrowed(node, running);
  }

  Array sort(const Node& node) {
    const Array keys = array_of(*node.inputs[0]);
    const Array positions = Array::allocate(node.dtype, sizes(node.shape));
    const int64_t length = keys.shape.back(), kept = positions.shape.back();
    FRIT_ASSERT(kept <= length);
    std::vector<std::pair<int64_t, int64_t>> items(length);
    for (int64_t row = 0; row * kept < positions.size(); ++row) {
      for (int64_t i = 0; i < length; ++i) items[i] = {keys.get(row * length + i).integer, i};
      std::ranges::sort(items);
      for (int64_t j = 0; j < kept; ++j) positions.set(row * kept + j, {items[j].second});
    }
    return positions;
  }

  Array fourier(const Node& node) {
    const Array signal = array_of(*node.inputs[0]);
    const Spectrum roots = complex_row(array_of(*node.inputs[1]), 0);
    const Array result = Array::allocate(f64, sizes(node.shape));
    const int64_t kept = result.shape[node.rank() - 2];
    for (int64_t row = 0, next = 0; next < result.size(); ++row) {
      const Spectrum spectrum = transform(complex_row(signal, row), roots, 0, 1);
      for (int64_t k = 0; k < kept; ++k) {
        result.set(next++, {.real = spectrum[k].real()});
        result.set(next++, {.real = spectrum[k].imag()});
      }
    }
    return result;
  }

  Array scatter(const Node& node) {
    const ir::Reader read = reader(node);
    const Array result =
        fill(wide_type(node.dtype), node.shape, read(0, ir::axes_of(node.shape)), sources(node));
    const Exprs axes = ir::axes_of(node.inputs[1]->shape);
    ir::Store store{.value = read(1, axes), .combine = node.op};
    for (int d = 0; d < node.rank(); ++d) {
      const ir::CheckedIndex checked = ir::check_index(read(2 + d, axes), node.shape[d]);
      store.indices.push_back(checked.index);
      store.valid = store.valid & checked.valid;
    }
    run(node.inputs[1]->shape, store, result, sources(node), true);
    return narrowed(node, result);
  }

  Array checked(const Node& node) {
    Array numbers = array_of(*node.inputs[0]);
    const int64_t size = ir::evaluate_size(node.check->size, symbols_);
    const ir::Check::Kind kind = node.check->kind;
    const int64_t low = kind == ir::Check::Kind::index && node.dtype != u64 ? -size : 0;
    const int64_t high = kind == ir::Check::Kind::length ? size : size - 1;
    for (int64_t position = 0, total = numbers.size(); position < total; ++position) {
      const int64_t number = numbers.get(position).integer;
      if (number >= low && number <= high) continue;
      throw IndexError(node.check->complaint(
          node.dtype == u64 ? std::to_string(static_cast<std::uint64_t>(number))
                            : std::to_string(number),
          symbols_));
    }
    return numbers;
  }

  ir::SymbolValues& symbols_;
  std::unordered_map<const Node*, std::vector<Array>> outputs_;  ///< of loops and branches
  std::unordered_map<const Node*, Result> results_;
  int next_buffer_ = 0;
};

}  // namespace

std::vector<Array> evaluate(const ir::Graph& graph, const std::vector<Array>& inputs,
                            const ir::SymbolValues& symbols) {
  ir::SymbolValues all = symbols;
  return evaluate_and_bind(graph, inputs, all);
}

std::vector<Array> evaluate_and_bind(const ir::Graph& graph, const std::vector<Array>& inputs,
                                     ir::SymbolValues& symbols) {
  FRIT_ASSERT(inputs.size() == graph.inputs.size());
  Interpreter interpreter(symbols);
  for (int i = 0; i < count(inputs); ++i) interpreter.define(*graph.inputs[i], inputs[i]);
  const ir::Values order = ir::topological_order(ir::roots_of(graph));
  std::unordered_map<const Node*, int> uses;
  for (const ir::Value& output : graph.outputs) ++uses[output.get()];
  for (const ir::Value& node : order) {
    for (const ir::Value& input : node->inputs) ++uses[input.get()];
  }
  for (const ir::Value& node : order) {
    interpreter.compute(*node);
    for (const ir::Value& input : node->inputs) {
      if (--uses[input.get()] == 0) interpreter.forget(*input);
    }
  }
  std::vector<Array> outputs;
  for (const ir::Value& output : graph.outputs) outputs.push_back(interpreter.array_of(*output));
  return outputs;
}

Array evaluate(const ir::Value& value) { return evaluate({.outputs = {value}}, {}).at(0); }

}  // namespace frit::interpret
