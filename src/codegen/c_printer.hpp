#pragma once

#include <set>
#include <string>

#include "ir/loop.hpp"

namespace frit::codegen {

using Texts = std::vector<std::string>;

/// The printer of Loop functions for C, CUDA C, HIP C++ and OpenCL C. It walks the statements and
/// writes the control flow; a subclass is a dialect, which spells types, operations and memory
/// access. Nothing from a model file, not even the name of a symbol, reaches the text.
class CPrinter {
 public:
  virtual ~CPrinter() = default;
  /// One translation unit with all the functions.
  std::string print(const std::vector<const ir::Function*>& functions);

  /// The function that is being printed.
  [[nodiscard]] const ir::Function& function() const { return *function_; }
  /// Adds a line to that function, indented for the current block.
  void line(std::string_view text);
  /// The name of a memory: b0 for the function's first.
  static std::string memory(int id);

 protected:
  // What each dialect spells.

  /// Writes everything up to the first statement, with the opening brace.
  virtual void begin_function() = 0;
  virtual std::string type(DType dtype, int lanes) = 0;
  virtual std::string literal(const ir::Expr& constant) = 0;
  /// The text of one operation on leaves. `result` is the value that it defines.
  virtual std::string operation(const ir::Expr& expr, const ir::Expr& result) = 0;
  virtual void store(const ir::Statement& statement) = 0;
  virtual void intrinsic(const ir::Statement& statement) = 0;
  virtual std::string unroll_pragma(int64_t factor) {
    return "#pragma unroll " + std::to_string(factor);
  }

  // How values are held. By default each is one variable of the language.

  /// A constant, v12 for a value, r12 for a variable, or s0 for the function's first symbol.
  virtual std::string operand(const ir::Expr& leaf);
  virtual void let(const ir::Expr& result, const ir::Expr& expr);
  virtual void declare(const ir::Expr& variable, const ir::Expr& initial);
  virtual void assign(const ir::Expr& variable, const ir::Expr& value);

  std::string type_of(const ir::Expr& expr) { return type(expr->dtype, expr->lanes); }
  /// Writes the definition of a value as `text`.
  void define_value(const ir::Expr& result, const std::string& text);
  /// Whether a definition of this name is still missing from the unit; it then counts as present.
  bool first_use(const std::string& name) { return defined_.insert(name).second; }
  /// Adds a line of text before all functions of the unit.
  void add_to_prelude(std::string_view text) { prelude_.append(text).push_back('\n'); }

 private:
  void block(const std::vector<ir::Statement>& statements);
  void statement(const ir::Statement& statement);

  const ir::Function* function_ = nullptr;
  std::set<std::string> defined_;
  std::string prelude_, text_;
  int depth_ = 0;
};

/// The texts with commas between them.
std::string join(const Texts& texts);
/// The C operator for an operation that has one, else null.
const char* c_operator(ir::Op op);
/// `a` and `b` with the C operator of `op` between them.
std::string infix(ir::Op op, const std::string& a, const std::string& b);
/// An operation on scalar integers or bools, in a dialect that has the types u32 and u64. The
/// bounds of `result`, the value that it defines, tell whether it may wrap.
std::string integer_operation(const ir::Expr& operation, const ir::Expr& result, const Texts& args);

}  // namespace frit::codegen
