#include "codegen/c_printer.hpp"

#include <algorithm>

#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::codegen {

using ir::Action;
using ir::Op;

std::string CPrinter::print(const std::vector<const ir::Function*>& functions) {
  for (const ir::Function* function : functions) {
    function_ = function;
    line("");
    begin_function();
    block(function->body);
    line("}");
  }
  return prelude_ + text_;
}

std::string CPrinter::operand(const ir::Expr& leaf) {
  if (leaf->op == Op::constant) return literal(leaf);
  if (leaf->op != Op::symbol)
    return fmt::format("{}{}", leaf->op == Op::variable ? 'r' : 'v', leaf->id);
  const ir::Exprs& symbols = function_->symbols;
  return fmt::format("s{}", std::find(symbols.begin(), symbols.end(), leaf) - symbols.begin());
}

std::string CPrinter::memory(int id) { return fmt::format("b{}", id); }

void CPrinter::line(std::string_view text) {
  text_.append(std::size_t{2} * depth_, ' ');
  text_ += text;
  text_ += '\n';
}

void CPrinter::define_value(const ir::Expr& result, const std::string& text) {
  line(fmt::format("const {} {} = {};", type_of(result), operand(result), text));
}

void CPrinter::let(const ir::Expr& result, const ir::Expr& expr) {
  define_value(result, is_leaf(expr->op) ? operand(expr) : operation(expr, result));
}

void CPrinter::declare(const ir::Expr& variable, const ir::Expr& initial) {
  line(fmt::format("{} {} = {};", type_of(variable), operand(variable), operand(initial)));
}

void CPrinter::assign(const ir::Expr& variable, const ir::Expr& value) {
  line(fmt::format("{} = {};", operand(variable), operand(value)));
}

void CPrinter::block(const std::vector<ir::Statement>& statements) {
  ++depth_;
  for (const ir::Statement& each : statements) statement(each);
  --depth_;
}

void CPrinter::statement(const ir::Statement& statement) {
  const ir::Exprs& args = statement.args;
  const ir::Expr& result = statement.result;
  switch (statement.action) {
    case Action::let: return let(result, args[0]);
    case Action::declare: return declare(result, args[0]);
    case Action::assign: return assign(result, args[0]);
    case Action::store: return store(statement);
    case Action::intrinsic: return intrinsic(statement);
    case Action::loop:
      if (statement.attributes.at(0) != 0) line(unroll_pragma(statement.attributes[0]));
      line(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", type_of(result),
                       operand(result), operand(args[0]), operand(args[1]), operand(args[2])));
      break;
    case Action::branch: line(fmt::format("if ({}) {{", operand(args[0]))); break;
  }
  block(statement.body);
  if (!statement.otherwise.empty()) line("} else {");
  block(statement.otherwise);
  line("}");
}

std::string join(const Texts& texts) {
  std::string result;
  for (const std::string& text : texts) result.append(result.empty() ? "" : ", ").append(text);
  return result;
}

const char* c_operator(Op op) {
  switch (op) {
    case Op::add: return "+";
    case Op::subtract: return "-";
    case Op::multiply: return "*";
    case Op::divide: return "/";
    case Op::fmod: return "%";
    case Op::bit_and: return "&";
    case Op::bit_or: return "|";
    case Op::bit_xor: return "^";
    case Op::shift_left: return "<<";
    case Op::shift_right: return ">>";
    case Op::less: return "<";
    case Op::less_equal: return "<=";
    case Op::equal: return "==";
    case Op::not_equal: return "!=";
    default: return nullptr;
  }
}

std::string infix(Op op, const std::string& a, const std::string& b) {
  FRIT_ASSERT(c_operator(op) != nullptr);
  return fmt::format("{} {} {}", a, c_operator(op), b);
}

std::string integer_operation(const ir::Expr& operation, const ir::Expr& result,
                              const Texts& args) {
  const DType dtype = operation->args[0]->dtype;
  const std::string& a = args[0];
  const std::string& b = args.back();
  const char* to_unsigned = size_of(dtype) == size_of(u64) ? "(u64)" : "(u32)";
  // Signed arithmetic lets the compiler fold constants into addresses, but it must not overflow.
  const bool is_safe =
      is_signed(dtype) && result->low > ir::lowest(dtype) && result->high < ir::highest(dtype);
  switch (const Op op = operation->op) {
    case Op::negate: return fmt::format("0 - {}{}", to_unsigned, a);
    case Op::absolute: return fmt::format("{1} < 0 ? 0 - {0}{1} : {0}{1}", to_unsigned, a);
    case Op::bit_not: return (dtype == boolean ? "!" : "~") + a;
    case Op::minimum: return fmt::format("{0} < {1} ? {0} : {1}", a, b);
    case Op::maximum: return fmt::format("{0} < {1} ? {1} : {0}", a, b);
    case Op::add:
    case Op::subtract:
    case Op::multiply:
      return is_safe ? infix(op, a, b) : infix(op, to_unsigned + a, to_unsigned + b);
    case Op::shift_left: return infix(op, to_unsigned + a, b);
    case Op::divide:
    case Op::fmod:
      if (is_signed(dtype) && operation->args[0]->low >= 0 && operation->args[1]->low >= 0) {
        return infix(op, to_unsigned + a, to_unsigned + b);
      }
      return infix(op, a, b);
    default: return infix(op, a, b);
  }
}

}  // namespace frit::codegen
