#pragma once

#include <unordered_map>

#include "backends/cuda/scalar.hpp"
#include "ir/loop.hpp"

namespace frit::codegen::cuda {

class Writer;

/// Where HIP C++ differs from CUDA C. Its prelude defines the names that the two do not share.
struct Dialect {
  void (*write_intrinsic)(Writer& writer, const ir::Statement& statement);
  /// Declares what the function's intrinsics need.
  void (*begin_function)(Writer& writer);
  bool has_ptx;
};

/// The text of one function, and of the values in it. A GPU thread has no vector registers, so a
/// vector is one scalar per lane, and rearranging lanes writes no code.
class Writer {
 public:
  Writer(const ir::Function& function, const Dialect& dialect, bool approximates)
      : function_(function), dialect_(dialect), approximates_(approximates) {}

  [[nodiscard]] const Dialect& dialect() const { return dialect_; }
  [[nodiscard]] const ir::Function& function() const { return function_; }
  [[nodiscard]] bool approximates() const { return approximates_; }
  void line(std::string_view text);
  void open(std::string_view heading);
  void close();
  std::string take_text() { return std::move(text_); }

  /// One lane of an operand; a scalar has the same in all.
  [[nodiscard]] std::string lane(const ir::Expr& operand, int lane = 0) const;
  [[nodiscard]] Texts lanes(const ir::Expr& operand) const;
  /// The operand's bits as u32 words, or as u64 for an 8-byte type.
  [[nodiscard]] Texts words(const ir::Expr& operand) const;

  /// Makes `result` stand for these texts, which must not change while it is in use.
  void alias(const ir::Expr& result, Texts lanes);
  void alias_words(const ir::Expr& result, Texts words);
  /// Declares a register for each lane or word of `result`.
  void define(const ir::Expr& result, const Texts& lanes);
  void define_words(const ir::Expr& result, const Texts& words);
  /// Whether values of this kind are held as words, several lanes to each.
  static bool is_packed(const ir::Expr& value);
  /// The registers of a defined value: its words if it is packed, else its lanes.
  [[nodiscard]] Texts registers(const ir::Expr& value) const;

  std::string temporary();
  [[nodiscard]] static std::string pointer(int memory, const std::string& offset);
  /// The 32-bit address that PTX takes for shared memory.
  [[nodiscard]] std::string shared_address(int memory, const ir::Expr& offset) const;

 private:
  struct Value {
    Texts lanes, words;
  };
  Texts declare(const ir::Expr& result, std::string_view type, const Texts& values);

  const ir::Function& function_;
  const Dialect& dialect_;
  bool approximates_;
  std::string text_;
  int depth_ = 0;
  int temporaries_ = 0;
  std::unordered_map<int, Value> values_;
};

/// Builds one `asm volatile` statement. Add the outputs before the inputs.
class Assembly {
 public:
  /// Each returns the operand's placeholder, or for a list "{%0, %1}".
  std::string output(std::string_view constraint, const std::string& name);
  std::string outputs(std::string_view constraint, const Texts& names);
  std::string input(std::string_view constraint, const std::string& value);
  std::string inputs(std::string_view constraint, const Texts& values);

  /// With `orders_memory` the compiler moves no access across it.
  void write(Writer& writer, std::string_view code, bool orders_memory = true) const;
  /// `code` with a predicate `p` that holds where `condition` does.
  std::string with_predicate(const std::string& condition, std::string_view code);

 private:
  Texts outputs_, inputs_;
};

std::string print(const ir::Function& function, const Dialect& dialect, bool approximates);
void write_load(Writer& writer, const ir::Expr& result, const ir::Expr& load);
void write_store(Writer& writer, const ir::Statement& store);
void write_intrinsic(Writer& writer, const ir::Statement& statement);

}  // namespace frit::codegen::cuda
