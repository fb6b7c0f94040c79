#include "compiler/size_classes.hpp"
#include "ir/construct.hpp"
#include "ir/reach.hpp"

#include <algorithm>
#include <array>

namespace frit {
namespace {

using ir::Expr;

/// Whether an operand of a contraction moves along a dimension of their joint shape.
bool moves_along(const ir::Node& operand, int dimension) {
  return operand.primitive != ir::Primitive::view ||
         (ir::axis_mask(operand.view.indices) >> dimension & 1U) != 0;
}

/// Pages and experts are, and the size of a product with those says little about its best tile.
bool is_looked_up(ir::Value operand) {
  while (operand->primitive == ir::Primitive::view ||
         (operand->primitive == ir::Primitive::pointwise && operand->op == ir::Op::cast))
    operand = operand->inputs[0];
  return operand->primitive == ir::Primitive::gather && operand->inputs[0]->rank() > 2;
}

/// The open factors of the results of the products that take the most work, and their fixed ones.
struct Load {
  Expr items;  ///< null if no product has open sizes
  int64_t rows_per_item = 1;
};

Load load_of(const ir::Graph& graph) {
  std::map<Digest, std::pair<double, Load>> loads;
  ir::visit_nodes(graph, [&](const ir::Node& node) {
    if (node.primitive != ir::Primitive::contract || is_looked_up(node.inputs[1])) return;
    const ir::Shape& joint = node.inputs[0]->shape;
    Load load{1};
    for (int d = 0; d < count(joint); ++d) {
      if (!joint[d].known()) {
        load.items = load.items * joint[d];
      } else if (!moves_along(*node.inputs[1], d)) {
        load.rows_per_item *= std::max<int64_t>(joint[d]->high, 1);
      }
    }
    // One class does for a narrow range.
    constexpr int64_t most_of_one_class = 384;
    if (load.items.known() || load.items->high <= most_of_one_class / load.rows_per_item) return;
    auto& [work, best] = loads.try_emplace(load.items->digest, 0, load).first->second;
    work += static_cast<double>(ir::product(joint)->typical);
    best.rows_per_item = std::min(best.rows_per_item, load.rows_per_item);
  });
  if (loads.empty()) return {};
  return std::ranges::max_element(loads, {}, [](const auto& entry) { return entry.second.first; })
      ->second.second;
}

/// The same size with another least and another typical value.
Expr restated(const Expr& symbol, int64_t low, int64_t typical) {
  ir::ExprNode node = *symbol;
  node.low = low;
  node.typical = std::clamp<int64_t>(typical, std::max<int64_t>(low, 1), node.high);
  return ir::make_node(std::move(node));
}

/// The symbols to take as positive, so that no product has an empty sum, which tensor cores cannot.
/// Those of `items` come first, since they are seldom zero.
ir::Exprs needed_positive(const ir::Graph& graph, const Expr& items) {
  ir::Exprs positive;
  const auto raised = [&](const Expr& size) {
    return ir::SymbolChange([&](const Expr& symbol) {
      return std::ranges::count(positive, symbol) == 0 ? symbol : restated(symbol, 1, 1);
    })(size);
  };
  const auto raise = [&](const Expr& size) {
    for (const Expr& symbol : ir::collect({size}, ir::Op::symbol)) {
      if (symbol->high < 2 || symbol->low > 0 || std::ranges::count(positive, symbol) > 0 ||
          raised(size)->low > 0)
        continue;
      positive.push_back(symbol);
    }
  };
  for (const Expr& symbol : ir::collect({items}, ir::Op::symbol)) {
    if (ir::substitute(items, {{symbol, 0}}).known() == 0) raise(symbol);
  }
  ir::visit_nodes(graph, [&](const ir::Node& node) {
    if (node.primitive != ir::Primitive::contract) return;
    for (const int axis : node.axes) raise(node.inputs[0]->shape[axis]);
  });
  return positive;
}

/// The graph with typical sizes at which `items` is about `wanted`. Up to a point the lengths grow,
/// and the batch then takes the rest.
ir::Graph scaled_to(const ir::Graph& graph, const Expr& items, int64_t wanted,
                    const ir::Exprs& positive) {
  const ir::Exprs symbols = ir::collect({items}, ir::Op::symbol);
  std::map<std::string, int64_t> values;
  const ir::Rule rule = [&](const Expr& symbol) {
    if (symbol->high < 2) return symbol;
    const int64_t low = std::ranges::count(positive, symbol) > 0 ? 1 : symbol->low;
    const int64_t typical =
        values.contains(symbol->name) ? values.at(symbol->name) : symbol->typical;
    return restated(symbol, low, typical);
  };
  for (const Expr& symbol : symbols) values[symbol->name] = 1;
  constexpr int most_doublings = 64;
  for (int step = 0; step < most_doublings && ir::SymbolChange(rule)(items)->typical < wanted;
       ++step) {
    const auto growth = [&](const Expr& symbol) {
      const int64_t value = values.at(symbol->name);
      const bool is_short = value < 2 * symbol->typical;
      return std::tuple(value >= symbol->high, !is_short,
                        is_short ? -symbol->typical : symbol->typical, value);
    };
    int64_t& value = values.at(std::ranges::min(symbols, {}, growth)->name);
    value = std::min(2 * value, ir::narrow_reach);
  }
  return ir::with_symbols(graph, rule);
}

/// A class is compiled for `rows`, and serves up to `most`.
struct SizeClass {
  int64_t rows, most;
};
constexpr std::array size_classes{SizeClass{2, 2}, SizeClass{32, 64}, SizeClass{256, 384},
                                  SizeClass{1024, 2048}, SizeClass{8192, ir::wide_ceiling}};

void add_classes(plan::Staged& staged, plan::Step& run) {
  const plan::Staged::Part part = staged.parts[run.part];
  const Load load = load_of(part.graph);
  if (!load.items || part.loop) return;
  const plan::Step original = run;
  plan::Step* step = &run;
  int64_t covered = 0;
  // The first class serves any sizes, and so takes the calls in which one of these is zero.
  const ir::Exprs positive = needed_positive(part.graph, load.items);
  Expr is_degenerate = ir::truth(false);
  for (const Expr& symbol : positive) is_degenerate = is_degenerate | ir::less(symbol, 1);
  for (const auto& [rows, most] : size_classes) {
    // Where an item has many rows, as an image does, even the smallest class has one item.
    const int64_t items = std::max(rows / load.rows_per_item, covered + 1);
    const int64_t limit = most / load.rows_per_item;
    if (limit < std::max(items, load.items->low)) continue;
    const bool is_last =
        most == size_classes.back().most || (limit >= load.items->high && covered > 0);
    const bool is_first = covered == 0;
    plan::Step variant = original;
    if (!is_first) {
      variant.part = count(staged.parts);
      staged.parts.push_back(part);
    }
    staged.parts[variant.part].graph =
        scaled_to(part.graph, load.items, items, is_first ? ir::Exprs() : positive);
    covered = limit;
    if (is_last) {
      *step = variant;
      return;
    }
    *step = {.kind = plan::Step::Kind::branch,
             .sizes = {ir::less_equal(load.items, limit) |
                       (is_first ? is_degenerate : ir::truth(false))},
             .body = {variant},
             .otherwise = {original}};
    step = step->otherwise.data();
  }
}

void add_classes(plan::Staged& staged, plan::Steps& steps) {
  for (plan::Step& step : steps) {
    add_classes(staged, step.body);
    add_classes(staged, step.otherwise);
    if (step.kind == plan::Step::Kind::run) add_classes(staged, step);
  }
}

}  // namespace

bool has_size_classes(const ir::Graph& graph, const Target& target) {
  return !target.is_cpu && load_of(graph).items;
}

void add_size_classes(plan::Staged& staged) { add_classes(staged, staged.steps); }

}  // namespace frit
