// Text forms of expressions and of the Tensor and Kernel levels.
#include <fmt/core.h>

#include <array>
#include <utility>

#include "ir/kernel.hpp"

namespace frit::ir {
namespace {

std::string_view infix(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::subtract: return "-";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::floor_divide: return "//";
    case Op::remainder: return "%";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    default: return "";
  }
}

/// Prints a set of expressions, naming the subexpressions that they share.
class Printer {
 public:
  explicit Printer(const Exprs& roots) {
    ir::visit(roots, [&](const Expr& expr) {
      for (const Expr& arg : expr->args) ++uses_[arg];
    });
  }

  std::string operator()(const Expr& expr) {
    if (const auto named = names_.find(expr); named != names_.end()) return named->second;
    std::string text = spell(expr);
    constexpr std::size_t short_enough = 48;
    if (uses_[expr] < 2 || text.size() < short_enough) return text;
    std::string name = fmt::format("t{}", names_.size());
    definitions_ += fmt::format("\n      where {} = {}", name, text);
    return names_[expr] = std::move(name);
  }

  std::string list(const Exprs& exprs, std::size_t first = 0) {
    std::string text;
    for (std::size_t i = first; i < exprs.size(); ++i)
      text += (i == first ? "" : ", ") + (*this)(exprs[i]);
    return text;
  }

  std::string take_definitions() { return std::exchange(definitions_, ""); }

 private:
  std::string nested(const Expr& expr, Op parent) {
    const bool sum = parent == Op::add && (expr->op == Op::add || expr->op == Op::multiply) &&
                     !is_float(expr->dtype);
    const std::string text = (*this)(expr);
    return infix(expr->op).empty() || sum || names_.contains(expr) ? text : "(" + text + ")";
  }

  std::string spell(const Expr& expr) {
    const Exprs& args = expr->args;
    switch (expr->op) {
      case Op::constant:
        if (expr->dtype == boolean) return expr.is_true() ? "true" : "false";
        if (expr->dtype == u64)
          return std::to_string(static_cast<std::uint64_t>(expr->scalar.integer));
        return is_float(expr->dtype) ? fmt::format("{:#.9g}", expr->scalar.real)
                                     : std::to_string(expr->scalar.integer);
      case Op::symbol: return expr->name;
      case Op::axis: return fmt::format("a{}", expr->id);
      case Op::lane: return "lane";
      case Op::value: return fmt::format("v{}", expr->id);
      case Op::variable: return fmt::format("r{}", expr->id);
      case Op::cast: return fmt::format("{}({})", name_of(expr->dtype), list(args));
      case Op::extract: return fmt::format("{}.{}", list(args), expr->id);
      case Op::load:
        return fmt::format("b{}[{}{}]", expr->id, list(args, 1),
                           args[0].is_true() ? "" : " if " + (*this)(args[0]));
      default: break;
    }
    if (infix(expr->op).empty()) return fmt::format("{}({})", name_of(expr->op), list(args));
    const std::string left = nested(args[0], expr->op);
    return fmt::format("{} {} {}", left, infix(expr->op), nested(args[1], expr->op));
  }

  std::unordered_map<Expr, int, ExprHash> uses_;
  std::unordered_map<Expr, std::string, ExprHash> names_;
  std::string definitions_;
};

std::string ranges(const Exprs& axes) {
  std::string text;
  for (const Expr& axis : axes) text += fmt::format(" a{}<{}", axis->id, to_string(axis->extent));
  return text;
}

}  // namespace

std::string to_string(const Expr& expr) {
  Printer print({expr});
  const std::string text = print(expr);
  return text + print.take_definitions();
}

std::string to_string(const Exprs& exprs) {
  Printer print(exprs);
  const std::string text = "[" + print.list(exprs) + "]";
  return text + print.take_definitions();
}

std::string_view name_of(Primitive primitive) {
  static constexpr std::array names{
      "input",   "constant", "formula",        "pointwise", "view",    "concat",
      "reduce",  "contract", "scan",           "sort",      "fourier", "gather",
      "scatter", "foreign",  "foreign_result", "check",     "loop",    "branch",
      "measure", "require",  "result",         "collective"};
  return names.at(static_cast<std::size_t>(primitive));
}

std::string_view name_of(Pattern pattern) {
  static constexpr std::array names{"map",     "reduce",     "contraction", "attention",
                                    "ordered", "foreign",    "strips",      "blocks",
                                    "stencil", "recurrence", "sort",        "fourier"};
  return names.at(static_cast<std::size_t>(pattern));
}

static std::string control_text(const Node& node) {
  const Control& control = *node.control;
  std::string text = control.symbols.empty() ? "" : " binds " + to_string(control.symbols);
  if (node.primitive == Primitive::require) text += " " + to_string(control.test);
  if (node.primitive == Primitive::loop) {
    text += fmt::format(" for {} < {}{}{}", to_string(control.trip), to_string(control.trips),
                        control.reverse ? " reversed" : "", control.conditional ? " while" : "");
  }
  for (const Graph& body : control.bodies) text += " {\n" + to_string(body) + "}";
  return text + '\n';
}

std::string to_string(const Graph& graph) {
  std::unordered_map<const Node*, std::size_t> numbers;
  std::string text;
  for (const Value& node : topological_order(roots_of(graph))) {
    text += fmt::format("%{}: {}{} = {}", numbers.size(), name_of(node->dtype),
                        to_string(node->shape), name_of(node->primitive));
    numbers.emplace(node.get(), numbers.size());
    if (node->op != Op::constant) text += fmt::format(" {}", name_of(node->op));
    for (const Value& input : node->inputs) text += fmt::format(" %{}", numbers.at(input.get()));
    if (!node->axes.empty())
      text += " along " + to_string(Exprs(node->axes.begin(), node->axes.end()));
    if (node->primitive == Primitive::formula) text += " " + to_string(node->formula);
    if (node->check) text += " if " + to_string(node->check->admits(value(0, i64)));
    if (node->primitive == Primitive::view) text += to_string(node->view.indices);
    if (!node->view.valid.is_true())
      text +=
          fmt::format(" if {} else {}", to_string(node->view.valid), to_string(node->view.fill));
    text += node->control ? control_text(*node) : "\n";
  }
  text += "return";
  for (const Value& output : graph.outputs) text += fmt::format(" %{}", numbers.at(output.get()));
  return text + '\n';
}

std::string to_string(const Kernel& kernel) {
  std::string text = std::string(name_of(kernel.pattern)) + ranges(kernel.outer);
  if (!kernel.inner.empty()) text += " |" + ranges(kernel.inner);
  if (!kernel.schedule.empty()) text += " as " + kernel.schedule.text();
  Printer print(kernel.expressions());
  const auto line = [&](const std::string& body) {
    text += "\n  " + body + print.take_definitions();
  };
  if (kernel.rare_case) line("only if " + print(kernel.rare_case));
  if (kernel.steps) line("for the first " + print(kernel.steps));
  for (int s = 0; s < count(kernel.stages); ++s) {
    const Stage& stage = kernel.stages[s];
    line(fmt::format("stage {} with a halo of {}x{}", s, stage.halo[0], stage.halo[1]));
    for (int v = 0; v < count(stage.values); ++v)
      line(fmt::format("s{}.{} = {}", s, v, print(stage.values[v])));
    for (const Tap& tap : kernel.taps) {
      if (tap.stage != s) continue;
      line(fmt::format("{} = s{}.{}[+{}, +{}]", print(tap.result), s, tap.value, tap.shift[0],
                       tap.shift[1]));
    }
  }
  for (const Reduction& reduction : kernel.reductions) {
    line(fmt::format("{} = {} of {}", print(reduction.result), name_of(reduction.op),
                     print(reduction.body)));
  }
  if (const auto& sort = kernel.sort) {
    line(fmt::format("{}, {} = {} over{} of {}", print(sort->position()), print(sort->sorted_key()),
                     sort->level ? "merge at level " + print(sort->level) : "sort",
                     ranges({sort->place}), print(sort->key)));
  }
  if (const auto& fourier = kernel.fourier) {
    line(fmt::format("{} = transform over{} of {}{}", print(fourier->result()),
                     ranges({fourier->place}), print(fourier->real),
                     fourier->imaginary ? ", " + print(fourier->imaginary) : ""));
  }
  if (const auto& attention = kernel.attention) {
    line(fmt::format("{} = add over{} of {} * {}", print(attention->product),
                     ranges(attention->depth), print(attention->query), print(attention->key)));
    if (const auto& slope = attention->slope) {
      line(fmt::format("{} = add over{} of {} * {}", print(attention->slope_product()),
                       ranges(slope->depth), print(slope->query), print(slope->key)));
    }
    const std::string score = print(attention->score);
    if (attention->weight)
      line(fmt::format("{} = exp({})", print(attention->exponential()), score));
    line(fmt::format("{} = add of {} * {}", print(attention->result),
                     attention->weight ? print(attention->weight) : "softmax(" + score + ")",
                     print(attention->value)));
    if (attention->first != Expr(0) || attention->end != kernel.inner.at(0)->extent) {
      line(fmt::format("  for keys in [{}, {}){}", print(attention->first), print(attention->end),
                       attention->filled ? " of " + print(attention->filled) + " filled" : ""));
    }
  }
  for (const Store& store : kernel.stores) {
    line(fmt::format("b{}[{}] {}= {}{}", store.buffer, print.list(store.indices),
                     store.combine == Op::constant ? "" : name_of(store.combine),
                     print(store.value), store.valid.is_true() ? "" : " if " + print(store.valid)));
  }
  text += '\n';
  for (const Kernel& feeder : kernel.feeders) text += "  fed by " + to_string(feeder);
  return text;
}

std::string to_string(const Program& program) {
  static constexpr std::array roles{"input", "output", "constant", "temporary"};
  std::string text;
  std::vector<bool> shown(program.buffers.size());
  for (const Kernel& kernel : program.kernels) {
    for (const auto& list : {kernel.reads(), kernel.writes()}) {
      for (const int id : list) {
        if (shown[id]) continue;
        shown[id] = true;
        const Buffer& buffer = program.buffers[id];
        text += fmt::format("b{}: {} {}{} strides {}", id,
                            roles.at(static_cast<std::size_t>(buffer.role)), name_of(buffer.dtype),
                            to_string(buffer.shape), to_string(buffer.strides));
        if (!buffer.stored_by.empty()) text += fmt::format(", stored by {}", buffer.stored_by);
        text += '\n';
      }
    }
    text += to_string(kernel);
  }
  return text;
}

}  // namespace frit::ir
