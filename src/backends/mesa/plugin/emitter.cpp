// Statements and intrinsics, for a function whose arithmetic is on scalars.
#include "backends/mesa/plugin/emitter.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "backends/mesa/plugin/arithmetic.hpp"

namespace frit::mesa {
namespace {

using ir::Action;
using ir::Expr;
using ir::Intrinsic;
using ir::Op;
using Statements = std::vector<ir::Statement>;

class Emitter {
 public:
  Emitter(Shader& shader, const ir::Function& function, const Target& target, bool approximates,
          const Dialect& dialect)
      : shader_(shader),
        function_(function),
        target_(target),
        dialect_(dialect),
        refinement_(approximates ? Refinement::none : dialect.refinement),
        memories_(shader, function, dialect),
        matrices_(shader, memories_) {
    for (int i = 0; i < count(function.symbols); ++i)
      symbols_.push_back(dialect.argument(memories_.arguments() + i));
  }

  void block(const Statements& statements) {
    for (const ir::Statement& statement : statements) {
      const Expr& result = statement.result;
      if (result && result->dtype == f64 && !target_.has_f64)
        refuse("{} has no f64, which the kernel {} needs", target_.name, function_.name);
      switch (statement.action) {
        case Action::let: let(result, statement.args[0]); break;
        case Action::declare:
          values_[result->id] = shader_.declare(1, bits_of(result->dtype), true);
          varying_.insert(result->id);
          [[fallthrough]];
        case Action::assign:
          shader_.write(values_.at(result->id), operand(statement.args[0]));
          break;
        case Action::store: store(statement); break;
        case Action::loop: loop(statement); break;
        case Action::intrinsic: intrinsic(statement); break;
        case Action::branch:
          shader_.branch(
              operand(statement.args[0]), [&] { arm(statement.body); },
              [&] { arm(statement.otherwise); });
      }
    }
  }

 private:
  [[nodiscard]] bool on_lanes() const { return dialect_.scratch != nullptr; }
  /// Whether it may differ between threads.
  [[nodiscard]] bool varies(const Expr& leaf) const {
    return leaf->op != Op::constant && leaf->op != Op::symbol && varying_.contains(leaf->id);
  }

  /// gallivm runs an arm of under 8 instructions even if no lane takes it, and a load that all
  /// lanes share ignores the mask. Dead constants make it jump instead.
  void arm(const Statements& statements) {
    constexpr int shortest_skipped = 8;
    for (int i = 0; on_lanes() && !statements.empty() && i < shortest_skipped; ++i)
      shader_.integer(0);
    block(statements);
  }

  Value operand(const Expr& leaf) {
    if (leaf->op == Op::constant) return shader_.constant(leaf);
    if (leaf->op == Op::symbol)
      return symbols_.at(std::ranges::find(function_.symbols, leaf) - function_.symbols.begin());
    return leaf->op == Op::value ? values_.at(leaf->id) : shader_.read(values_.at(leaf->id));
  }

  Value load(const Expr& access) {
    const Expr &valid = access->args[0], &offset = access->args[1];
    if (valid.is_true()) return memories_.load(access->id, operand(offset), access->lanes);
    if (!on_lanes() || !varies(offset))
      return memories_.load(access->id, operand(offset), access->lanes, operand(valid));
    // Under a mask the lanes' addresses stay adjacent.
    Value variable = shader_.declare(1, bits_of(access->dtype), true);
    shader_.write(variable, shader_.number(access->dtype, 0));
    Value place = operand(offset);
    shader_.branch(operand(valid),
                   [&] { shader_.write(variable, memories_.load(access->id, place, 1)); });
    return shader_.read(variable);
  }

  void let(const Expr& result, const Expr& operation) {
    if (is_leaf(operation->op)
            ? varies(operation)
            : std::ranges::any_of(operation->args, [&](const Expr& arg) { return varies(arg); }))
      varying_.insert(result->id);
    Value& value = values_[result->id];
    if (is_leaf(operation->op) || operation->op == Op::load) {
      value = operation->op == Op::load ? load(operation) : operand(operation);
      return;
    }
    Values operands;
    for (const Expr& arg : operation->args) operands.push_back(operand(arg));
    if (dialect_.flushes_f16 && operation->op == Op::cast && operation->dtype == f16 &&
        operation->args[0]->dtype == f32) {
      value = narrow_gradually(shader_, operands[0]);
      return;
    }
    value = operation->op == Op::vector    ? shader_.vector(operands)
            : operation->op == Op::extract ? shader_.component(operands[0], operation->id)
                                           : operate(shader_, operation, operands, refinement_);
  }

  void store(const ir::Statement& statement) {
    const auto write = [&] {
      memories_.store(statement.memories[0], operand(statement.args[0]),
                      operand(statement.args[1]));
    };
    if (statement.args[2].is_true()) return write();
    shader_.branch(operand(statement.args[2]), write);
  }

  /// The test is at the end, where gallivm needs it to run no trip under an empty mask.
  void loop(const ir::Statement& statement) {
    const ir::Exprs& bounds = statement.args;
    const bool diverges = varies(bounds[0]) || varies(bounds[1]);
    if (diverges) varying_.insert(statement.result->id);
    Value end = operand(bounds[1]);
    Value counter = shader_.declare(1, bits_of(end), diverges);
    shader_.write(counter, operand(bounds[0]));
    const auto goes_on = [&] { return shader_.alu("ilt", {shader_.read(counter), end}); };
    const auto trip = [&] {
      Value now = values_[statement.result->id] = shader_.read(counter);
      block(statement.body);
      shader_.write(counter, shader_.alu("iadd", {now, operand(bounds[2])}));
    };
    const auto all_trips = [&] {
      shader_.repeat([&] {
        if (!on_lanes() || !diverges) return trip(), goes_on();
        shader_.branch(goes_on(), trip);
        return shader_.intrinsic("vote_any", {goes_on()}, {0, 1});
      });
    };
    if (bounds[0]->high < bounds[1]->low || (on_lanes() && diverges)) return all_trips();
    shader_.branch(goes_on(), all_trips);
  }

  /// Threads exchange whole words.
  Value exchange(const char* how, const ir::Statement& statement) {
    const DType dtype = statement.args.at(0)->dtype;
    const DType carrier = dtype == boolean ? u32 : dtype;
    Value value = convert(shader_, operand(statement.args[0]), dtype, carrier);
    value = shader_.resized(value, std::max(bits_of(value), 32));
    value = shader_.intrinsic(how, {value, shader_.integer(statement.attributes.at(0))},
                              {1, bits_of(value)});
    return convert(shader_, shader_.resized(value, bits_of(carrier)), carrier,
                   statement.result->dtype);
  }

  void intrinsic(const ir::Statement& statement) {
    const auto define = [&](Value value, bool is_varying) {
      values_[statement.result->id] = shader_.resized(value, bits_of(statement.result->dtype));
      if (is_varying) varying_.insert(statement.result->id);
    };
    const auto coordinate = [&](const char* name, int64_t dimension) {
      return shader_.component(shader_.intrinsic(name, {}, {0, 32}), static_cast<int>(dimension));
    };
    switch (statement.intrinsic) {
      case Intrinsic::block_index:
        if (dialect_.block_index != nullptr) return define(dialect_.block_index, false);
        return define(coordinate("load_workgroup_id", statement.attributes.at(0)), false);
      case Intrinsic::thread_index:
        return define(on_lanes() ? shader_.intrinsic("load_subgroup_invocation", {}, {0, 32})
                                 : coordinate("load_local_invocation_id", 0),
                      true);
      case Intrinsic::shuffle_xor: return define(exchange("shuffle_xor", statement), true);
      case Intrinsic::read_lane: return define(exchange("read_invocation", statement), false);
      case Intrinsic::fast_exp2:
        return define(shader_.alu("fexp2", {operand(statement.args.at(0))}), true);
      case Intrinsic::barrier:
        shader_.intrinsic("barrier", {}, {},
                          {{index_execution_scope, scope_workgroup},
                           {index_memory_scope, scope_workgroup},
                           {index_memory_semantics, acquire_release},
                           {index_memory_modes, mode_shared}});
        return;
      case Intrinsic::prefetch: return;
      default:
        matrices_.emit(statement, statement.args.empty() ? nullptr : operand(statement.args[0]));
    }
  }

  Shader& shader_;
  const ir::Function& function_;
  const Target& target_;
  const Dialect& dialect_;
  Refinement refinement_;
  Memories memories_;
  Matrices matrices_;
  Values symbols_;
  std::unordered_map<int, Value> values_;  ///< and variables
  std::unordered_set<int> varying_;
};

}  // namespace

void emit(Shader& shader, const ir::Function& function, const Target& target, bool fast_math,
          const Dialect& dialect) {
  const bool approximates = fast_math || function.narrow_results;
  for (int d = 0; d < count(function.block); ++d)
    (&field<std::uint16_t>(shader.get(), shader_block))[d] = function.block.at(d);
  if (!dialect.scratch && function.shared_bytes > 0)
    field<std::uint32_t>(shader.get(), shader_shared_bytes) =
        dialect.first_shared_byte + function.shared_bytes;
  Emitter(shader, function, target, approximates, dialect).block(function.body);
}

}  // namespace frit::mesa
