// The printer and the verifier of the Loop level.
#include "ir/loop.hpp"

#include <unordered_set>

#include "support/error.hpp"

namespace frit::ir {
namespace {

std::string typed(const Expr& name) {
  return fmt::format("{}: {}{}", to_string(name), name_of(name->dtype),
                     name->lanes == 1 ? "" : fmt::format("x{}", name->lanes));
}

std::string heading(const Statement& statement) {
  const Exprs& args = statement.args;
  switch (statement.action) {
    case Action::let: return fmt::format("{} = {}", typed(statement.result), to_string(args[0]));
    case Action::declare:
      return fmt::format("var {} = {}", typed(statement.result), to_string(args[0]));
    case Action::assign:
      return fmt::format("{} = {}", to_string(statement.result), to_string(args[0]));
    case Action::store:
      return fmt::format("b{}[{}] = {}{}", statement.memories[0], to_string(args[0]),
                         to_string(args[1]), args[2].is_true() ? "" : " if " + to_string(args[2]));
    case Action::loop: return fmt::format("for {} in {}", typed(statement.result), to_string(args));
    case Action::branch: return "if " + to_string(args[0]);
    default:
      return fmt::format(
          "{}intrinsic {} {} memories {} attributes {}",
          statement.result ? typed(statement.result) + " = " : "",
          static_cast<int>(statement.intrinsic), to_string(args),
          to_string(Exprs(statement.memories.begin(), statement.memories.end())),
          to_string(Exprs(statement.attributes.begin(), statement.attributes.end())));
  }
}

void print(const std::vector<Statement>& block, const std::string& indent, std::string& text) {
  for (const Statement& statement : block) {
    text += indent + heading(statement) + '\n';
    print(statement.body, indent + "  ", text);
    if (!statement.otherwise.empty()) text += indent + "else\n";
    print(statement.otherwise, indent + "  ", text);
  }
}

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function) {}

  void block(const std::vector<Statement>& statements) {
    for (const Statement& statement : statements) check(statement);
    for (const Statement& statement : statements) {
      if (statement.result && statement.action != Action::assign)
        visible_.erase(statement.result->id);
    }
  }

 private:
  void operand(const Expr& expr) const {
    FRIT_ASSERT(
        expr->op == Op::constant || expr->op == Op::symbol ||
        ((expr->op == Op::value || expr->op == Op::variable) && visible_.contains(expr->id)));
  }

  void check(const Statement& statement) {
    const bool operation = statement.action == Action::let && !is_leaf(statement.args.at(0)->op);
    for (const Expr& arg : operation ? statement.args[0]->args : statement.args) operand(arg);
    for (const int memory : statement.memories) FRIT_ASSERT(memory < count(function_.memories));
    if (statement.action <= Action::assign) {
      FRIT_ASSERT(statement.result->dtype == statement.args[0]->dtype &&
                  statement.result->lanes == statement.args[0]->lanes);
    }
    if (statement.action == Action::store) {
      const Memory& memory = function_.memories[statement.memories.at(0)];
      FRIT_ASSERT(memory.writable && memory.dtype == statement.args[1]->dtype);
    }
    if (statement.action == Action::assign) {
      operand(statement.result);
    } else if (statement.result) {
      FRIT_ASSERT(visible_.insert(statement.result->id).second);
    }
    block(statement.body);
    block(statement.otherwise);
    if (statement.action == Action::loop) visible_.erase(statement.result->id);
  }

  const Function& function_;
  std::unordered_set<int> visible_;
};

}  // namespace

std::string to_string(const Function& function) {
  static constexpr std::array spaces{"global", "shared", "local"};
  std::string text = fmt::format("function {} grid {}\n", function.name,
                                 to_string(Exprs(function.grid.begin(), function.grid.end())));
  for (int id = 0; id < count(function.memories); ++id) {
    const Memory& memory = function.memories[id];
    text += fmt::format("  b{}: {} {}[{}]\n", id, spaces.at(static_cast<std::size_t>(memory.space)),
                        name_of(memory.dtype),
                        memory.space == Space::global ? "" : std::to_string(memory.size));
  }
  print(function.body, "  ", text);
  return text;
}

void verify(const Function& function) { Verifier(function).block(function.body); }

}  // namespace frit::ir
