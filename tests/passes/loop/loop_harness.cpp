#include "tests/passes/loop/loop_harness.hpp"

#include <cmath>
#include <map>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"

namespace frit::test {
namespace {

using ir::Action;
using ir::Expr;
using ir::Op;
using ir::Scalar;
using Statements = std::vector<ir::Statement>;

void each_statement(const Statements& block,
                    const std::function<void(const ir::Statement&)>& visit) {
  for (const ir::Statement& statement : block) {
    visit(statement);
    each_statement(statement.body, visit);
    each_statement(statement.otherwise, visit);
  }
}

class LoopInterpreter {
 public:
  LoopInterpreter(Contents& memories, int thread) : memories_(memories), thread_(thread) {}

  void run(const Statements& block) {
    for (const ir::Statement& statement : block) run(statement);
  }

 private:
  void run(const ir::Statement& statement) {
    const ir::Exprs& args = statement.args;
    if (statement.action <= Action::assign) {
      std::vector<Scalar> lanes(statement.result->lanes);
      for (int i = 0; i < count(lanes); ++i) lanes[i] = lane(args[0], i);
      values_[statement.result->id] = lanes;
    } else if (statement.action == Action::store) {
      for (int i = 0; i < args[1]->lanes; ++i) {
        if (lane(args[2], i).integer != 0)
          element(statement.memories[0], args[0], i) = lane(args[1], i);
      }
    } else if (statement.action == Action::loop) {
      for (int64_t i = lane(args[0], 0).integer; i < lane(args[1], 0).integer;
           i += lane(args[2], 0).integer) {
        values_[statement.result->id] = {{i}};
        run(statement.body);
      }
    } else if (statement.action == Action::branch) {
      run(lane(args[0], 0).integer != 0 ? statement.body : statement.otherwise);
    } else {
      ASSERT_EQ(statement.intrinsic, ir::Intrinsic::thread_index);
      values_[statement.result->id] = {{thread_}};
    }
  }

  Scalar& element(int memory, const Expr& offset, int i) {
    return memories_.at(memory).at(lane(offset, i).integer + (offset->lanes == 1 ? i : 0));
  }

  Scalar lane(const Expr& expr, int i) {
    if (expr->lanes == 1) i = 0;
    const auto arg = [&](int position) { return lane(expr->args.at(position), i); };
    switch (expr->op) {
      case Op::constant: return expr->scalar;
      case Op::value:
      case Op::variable: return values_.at(expr->id).at(i);
      case Op::load: return arg(0).integer != 0 ? element(expr->id, expr->args[1], i) : Scalar{0};
      case Op::splat: return arg(0);
      case Op::ramp: return {i};
      case Op::extract: return lane(expr->args[0], expr->id);
      case Op::vector: return arg(i);
      case Op::shuffle: {
        const int from = static_cast<int>(arg(2 + i).integer), width = expr->args[0]->lanes;
        return lane(expr->args[from / width], from % width);
      }
      case Op::cast: return ir::convert(arg(0), expr->args[0]->dtype, expr->dtype);
      case Op::bitcast: return ir::reinterpret(arg(0), expr->args[0]->dtype, expr->dtype);
      case Op::select: return arg(0).integer != 0 ? arg(1) : arg(2);
      case Op::fma:
        if (expr->dtype == f32) {
          const auto single = [&](int position) { return static_cast<float>(arg(position).real); };
          return real_scalar(std::fma(single(0), single(1), single(2)));
        }
        return real_scalar(std::fma(arg(0).real, arg(1).real, arg(2).real));
      default:
        return ir::compute(expr->op, expr->args[0]->dtype, arg(0), arg(count(expr->args) - 1));
    }
  }

  Contents& memories_;
  int thread_;
  std::map<int, std::vector<Scalar>> values_;
};

}  // namespace

int LoopWriter::buffer(DType dtype, int alignment) {
  function.memories.push_back({.dtype = dtype, .writable = true, .alignment = alignment});
  return count(function.memories) - 1;
}

Expr LoopWriter::let(const Expr& operation) {
  Expr result = ir::value(next_id_++, operation->dtype, operation->lanes);
  function.body.push_back({Action::let, result, {operation}});
  return result;
}

Expr LoopWriter::load(int memory, const Expr& offset, int lanes, const Expr& valid) {
  return let(ir::load(memory, function.memories.at(memory).dtype, {offset}, valid, lanes));
}

void LoopWriter::store(int memory, const Expr& offset, const Expr& value, const Expr& valid) {
  function.body.push_back({Action::store, {}, {offset, value, valid}, {memory}});
}

ir::Function one_operation(Op op, const std::vector<DType>& operands, DType result, int lanes) {
  LoopWriter writer;
  ir::Exprs args;
  for (const DType dtype : operands) args.push_back(writer.load(writer.buffer(dtype), 0, lanes));
  writer.store(writer.buffer(result), 0, writer.let(ir::make_operation(op, result, args)));
  return writer.function;
}

ir::Function after(const passes::LoopPass& pass, ir::Function function) {
  ir::verify(function);
  EXPECT_TRUE(pass.run(function)) << pass.name;
  ir::verify(function);
  return function;
}

bool keeps(const passes::LoopPass& pass, ir::Function function) {
  const std::string before = to_string(function);
  return !pass.run(function) && to_string(function) == before;
}

ir::Exprs operations(const ir::Function& function, Op op) {
  ir::Exprs found;
  each_statement(function.body, [&](const ir::Statement& statement) {
    if (statement.action == Action::let && statement.args[0]->op == op)
      found.push_back(statement.args[0]);
  });
  return found;
}

int count_statements(const ir::Function& function, Action action) {
  int total = 0;
  each_statement(function.body, [&](const ir::Statement& statement) {
    total += statement.action == action ? 1 : 0;
  });
  return total;
}

Contents interpret_loop(const ir::Function& function, Contents contents, int thread) {
  const std::size_t globals = contents.size();
  for (std::size_t id = globals; id < function.memories.size(); ++id)
    contents.emplace_back(function.memories[id].size);
  LoopInterpreter(contents, thread).run(function.body);
  contents.resize(globals);
  return contents;
}

Scalar result_of(const ir::Function& function, const std::vector<double>& operands) {
  constexpr int most_lanes = 16;
  Contents contents;
  for (const double operand : operands) {
    const DType dtype = function.memories.at(contents.size()).dtype;
    contents.emplace_back(most_lanes, ir::convert(real_scalar(operand), f64, dtype));
  }
  contents.emplace_back(most_lanes);
  return interpret_loop(function, contents).back()[0];
}

Scalar real_scalar(double value) { return {.real = value}; }

testing::AssertionResult same_float(double actual, double expected) {
  if (std::isnan(expected) ? std::isnan(actual)
                           : actual == expected && std::signbit(actual) == std::signbit(expected))
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << actual << " is not " << expected;
}

std::vector<Scalar> integer_scalars(const std::vector<int64_t>& values) {
  std::vector<Scalar> scalars;
  scalars.reserve(values.size());
  for (const int64_t value : values) scalars.push_back({value});
  return scalars;
}

std::vector<int64_t> integers_of(const std::vector<Scalar>& scalars) {
  std::vector<int64_t> values;
  values.reserve(scalars.size());
  for (const Scalar& scalar : scalars) values.push_back(scalar.integer);
  return values;
}

}  // namespace frit::test
