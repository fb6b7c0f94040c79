#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/construct.hpp"
#include "ir/traverse.hpp"
#include "passes/loop/passes.hpp"

namespace frit::passes {
namespace {

using ir::Action;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Statement;
using Statements = std::vector<Statement>;

constexpr int vector_bytes = 16;  ///< the widest access of one thread

class Scalarizer {
 public:
  explicit Scalarizer(const ir::Function& function) : function_(function) {}

  Statements block(const Statements& statements) {
    Statements outer = std::exchange(current_, {});
    for (const Statement& statement : statements) translate(statement);
    return std::exchange(current_, std::move(outer));
  }

 private:
  /// A new name with the type and the bounds of `like`.
  Expr fresh(const Expr& like, int lanes = 1, Op op = Op::value) {
    return ir::make_node({.op = op,
                          .dtype = like->dtype,
                          .lanes = lanes,
                          .id = next_id_++,
                          .low = like->low,
                          .high = like->high,
                          .divisor = like->divisor});
  }

  Expr let(const Expr& operation, const Expr& like) {
    current_.push_back({Action::let, fresh(like, operation->lanes), {operation}});
    return current_.back().result;
  }

  Expr declare(const Expr& initial, const Expr& like) {
    current_.push_back({Action::declare, fresh(like, 1, Op::variable), {initial}});
    return current_.back().result;
  }

  /// A leaf that keeps its present value, which a variable would not.
  Expr pinned(const Expr& leaf) { return leaf->op == Op::variable ? let(leaf, leaf) : leaf; }

  [[nodiscard]] Expr lane(const Expr& operand, int index = 0) const {
    if (operand->op == Op::constant || operand->op == Op::symbol) return operand;
    return lanes_.at(operand->id).at(operand->lanes == 1 ? 0 : index);
  }

  Expr lane_of(const Expr& operation, const Expr& result, int index) {
    const Exprs& args = operation->args;
    switch (operation->op) {
      case Op::splat: return pinned(lane(args[0]));
      case Op::ramp: return ir::constant(operation->dtype, {index});
      case Op::extract: return pinned(lane(args[0], operation->id));
      case Op::vector: return pinned(lane(args[index]));
      case Op::shuffle: {
        const auto from = static_cast<int>(args[2 + index]->low);
        return pinned(lane(args[from / args[0]->lanes], from % args[0]->lanes));
      }
      default: break;
    }
    if (is_leaf(operation->op)) return pinned(lane(operation, index));
    ir::ExprNode node = *operation;
    node.lanes = 1;
    for (Expr& arg : node.args) arg = lane(arg, index);
    return let(ir::make_node(std::move(node)), result);
  }

  /// The lanes that one instruction can move.
  [[nodiscard]] int width_of(int id, const Expr& offset, const Expr& valid, int lanes) const {
    if (offset->lanes > 1 || valid->lanes > 1) return 1;
    const ir::Memory& memory = function_.memories.at(id);
    const int64_t aligned = std::gcd(offset.known().value_or(offset->divisor), lanes);
    if (memory.image_width > 0) return aligned % ir::pixel_lanes == 0 ? ir::pixel_lanes : 1;
    const auto size = static_cast<int64_t>(size_of(memory.dtype));
    const int64_t bytes = std::gcd(std::gcd(aligned * size, memory.alignment), vector_bytes);
    return static_cast<int>(std::max<int64_t>(bytes / size, 1));
  }

  Expr offset_at(const Expr& offset, int index) {
    Expr start = lane(offset, index);
    if (offset->lanes > 1 || index == 0) return start;
    const Expr step = ir::constant(start->dtype, {index});
    if (start->op == Op::constant) return start + step;
    const Expr sum = ir::make_operation(Op::add, start->dtype, {start, step});
    return let(sum, sum);
  }

  Exprs load(const Expr& access) {
    const Expr& valid = access->args[0];
    const Expr& offset = access->args[1];
    const int width = width_of(access->id, offset, valid, access->lanes);
    Exprs elements;
    for (int first = 0; first < access->lanes; first += width) {
      const Expr part = let(ir::make_node({.op = Op::load,
                                           .dtype = access->dtype,
                                           .lanes = width,
                                           .id = access->id,
                                           .args = {lane(valid, first), offset_at(offset, first)}}),
                            access);
      for (int i = 0; i < width; ++i)
        elements.push_back(width == 1 ? part : let(ir::extract(part, i), access));
      if (width > 1) loaded_[ir::make_vector({elements.end() - width, elements.end()})] = part;
    }
    return elements;
  }

  void store(const Statement& statement) {
    const Expr& offset = statement.args[0];
    const Expr& value = statement.args[1];
    const Expr& valid = statement.args[2];
    const int width = width_of(statement.memories[0], offset, valid, value->lanes);
    for (int first = 0; first < value->lanes; first += width) {
      Exprs elements;
      for (int i = 0; i < width; ++i) elements.push_back(lane(value, first + i));
      Expr part = elements[0];
      if (width > 1) {
        const Expr vector = ir::make_node(
            {.op = Op::vector, .dtype = value->dtype, .lanes = width, .args = elements});
        // What was loaded as a whole and is stored as a whole need not be taken apart.
        part = loaded_.contains(vector) ? loaded_.at(vector) : let(vector, value);
      }
      Exprs args{offset_at(offset, first), part, lane(valid, first)};
      current_.push_back({Action::store, {}, std::move(args), statement.memories});
    }
  }

  /// One copy of a loop, a branch or an intrinsic, on one lane of its operands.
  void repeat(const Statement& statement, int index) {
    Statement copy{statement.action,    {}, {}, statement.memories, statement.intrinsic,
                   statement.attributes};
    for (const Expr& arg : statement.args) copy.args.push_back(lane(arg, index));
    if (statement.result)
      copy.result = lanes_[statement.result->id].emplace_back(fresh(statement.result));
    copy.body = block(statement.body);
    copy.otherwise = block(statement.otherwise);
    current_.push_back(std::move(copy));
  }

  void translate(const Statement& statement) {
    const Expr& result = statement.result;
    if (statement.action == Action::store) return store(statement);
    if (statement.action == Action::let && statement.args[0]->op == Op::load) {
      lanes_[result->id] = load(statement.args[0]);
      return;
    }
    for (int index = 0; index < (result ? result->lanes : 1); ++index) {
      switch (statement.action) {
        case Action::let:
          lanes_[result->id].push_back(lane_of(statement.args[0], result, index));
          break;
        case Action::declare:
          lanes_[result->id].push_back(declare(lane(statement.args[0], index), result));
          break;
        case Action::assign:
          current_.push_back(
              {Action::assign, lane(result, index), {lane(statement.args[0], index)}});
          break;
        default: repeat(statement, index);
      }
    }
  }

  const ir::Function& function_;
  Statements current_;
  std::unordered_map<int, Exprs> lanes_;  ///< by the id of a value or variable of the original
  ir::Bindings loaded_;                   ///< from the lanes of a load, as a vector, to the load
  int next_id_ = 0;
};

}  // namespace

LoopPass scalarize() {
  const auto run = [](ir::Function& function) {
    function.body = Scalarizer(function).block(function.body);
    return true;
  };
  return {"scalarize", run};
}

}  // namespace frit::passes
