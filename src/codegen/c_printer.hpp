#pragma once

#include <set>
#include <string>

#include "ir/loop.hpp"

namespace frit::codegen {

/// Prints Loop functions in a language of the C family. It knows the statements; a dialect supplies
/// types, operations and memory access. Nothing from a model file, not even the name of a symbol,
/// reaches the text.
class CPrinter {
 public:
  virtual ~CPrinter() = default;
  /// One translation unit with all the functions.
  std::string print(const std::vector<const ir::Function*>& functions);

 protected:
  /// Everything up to the first statement, with the opening brace.
  virtual void begin_function() = 0;
  virtual std::string type(DType dtype, int lanes) = 0;
  virtual std::string literal(const ir::Expr& constant) = 0;
  /// The right side of a `let`.
  virtual std::string operation(const ir::Expr& expr) = 0;
  virtual void store(const ir::Statement& statement) = 0;
  virtual void intrinsic(const ir::Statement& statement) = 0;
  virtual std::string unroll_pragma(int64_t factor) = 0;
  virtual void statement(const ir::Statement& statement);

  [[nodiscard]] const ir::Function& function() const { return *function_; }
  /// A constant, v12 for a value, r12 for a variable, or s0 for the function's first symbol.
  std::string operand(const ir::Expr& leaf);
  /// b0 for the function's first memory.
  static std::string memory(int id);
  std::string type_of(const ir::Expr& expr) { return type(expr->dtype, expr->lanes); }
  void line(const std::string& text);
  /// Whether a definition of this name is still missing from the unit; it then counts as present.
  bool first_use(const std::string& name) { return defined_.insert(name).second; }
  /// Adds text before the functions.
  void define(const std::string& text) { prelude_ += text + '\n'; }

 private:
  void block(const std::vector<ir::Statement>& statements);

  const ir::Function* function_ = nullptr;
  std::set<std::string> defined_;
  std::string prelude_, text_;
  int depth_ = 0;
};

/// The C operator for an operation that has one, else null.
const char* c_operator(ir::Op op);
std::string infix(ir::Op op, const std::string& a, const std::string& b);
/// An operation on scalar integers or bools, in a dialect that has the types u32 and u64. The
/// bounds of `result`, the value that it defines, tell whether it may wrap.
std::string integer_operation(const ir::Expr& operation, const ir::Expr& result,
                              const std::vector<std::string>& args);

}  // namespace frit::codegen
