#pragma once

#include <unordered_map>

#include "codegen/simt_scalar.hpp"
#include "target/target.hpp"

namespace frit::codegen {

/// Defines the C type of each dtype, under its name. A unit of SimtDialect must start with it.
std::string_view simt_type_definitions();

/// What CUDA C and HIP C++ spell alike; a subclass adds the prelude and the intrinsics. A GPU
/// thread has no vector registers, so a vector is held as one variable per lane, or per pair of
/// 16-bit floats. Rearranging lanes then writes no code.
class SimtDialect : public CPrinter {
 public:
  /// One lane of an operand; a scalar has the same in all.
  [[nodiscard]] std::string lane(const ir::Expr& leaf, int lane = 0);
  [[nodiscard]] Texts lanes(const ir::Expr& leaf);
  /// The variables that hold a value: pairs of lanes if those are packed, else its lanes.
  [[nodiscard]] Texts registers(const ir::Expr& value);

  /// Declares a variable for each lane of `result`, with these initial values.
  void define(const ir::Expr& result, const Texts& lanes);
  /// Declares a u32 for each word of the bits of `result`, with these initial values.
  void define_words(const ir::Expr& result, const Texts& words);
  /// A name that nothing else in the function has.
  std::string temporary();
  /// The address of an element of a memory.
  [[nodiscard]] static std::string pointer(int id, const std::string& offset);

 protected:
  /// The part of a load or store that one instruction moves.
  struct Piece {
    std::string address;
    std::string guard;  ///< empty if the access always happens
    int registers = 1;
    int64_t register_bytes = 0;
    std::string type;  ///< of all the registers together
  };

  /// A 16-bit lane, as one half of a u32.
  struct Half {
    std::string word;
    bool is_high = false;
  };

  /// With `fast_math`, exp, erf and division in f32 keep about five digits.
  SimtDialect(const Target& target, bool fast_math) : target_(target), fast_math_(fast_math) {}

  [[nodiscard]] const Target& target() const { return target_; }

  /// Declares what the intrinsics of the function need, before its first statement.
  virtual void begin_body() = 0;
  /// The u32 with these halves.
  virtual std::string pair(const Half& low, const Half& high);
  /// Writes a load from a memory, which gives zeros where the guard fails. Returns the registers.
  virtual Texts load_piece(const ir::Memory& from, const Piece& piece);

 private:
  /// The texts that stand for a value. `words` is empty unless they are what really holds it.
  struct Held {
    Texts lanes, words;
  };
  class Pieces;

  void begin_function() final;
  std::string type(DType dtype, int lanes) final;
  std::string literal(const ir::Expr& constant) final;
  std::string operation(const ir::Expr& expr, const ir::Expr& result) final;
  void store(const ir::Statement& statement) final;
  std::string operand(const ir::Expr& leaf) final { return lane(leaf, lane_); }
  void let(const ir::Expr& result, const ir::Expr& expr) final;
  void declare(const ir::Expr& variable, const ir::Expr& initial) final;
  void assign(const ir::Expr& variable, const ir::Expr& value) final;

  void load(const ir::Expr& result, const ir::Expr& access);
  /// The lanes of an operation that only picks among those of its operands.
  Texts rearranged(const ir::Expr& expr);
  /// The operand's bits as u32 words, or as u64 for an 8-byte type.
  Texts words(const ir::Expr& leaf);
  /// Makes `result` stand for these texts, which must not change while it is in use.
  void alias(const ir::Expr& result, Texts lanes);
  void alias_words(const ir::Expr& result, Texts words);
  Texts declare_registers(const ir::Expr& result, std::string_view type, const Texts& values);

  const Target& target_;
  bool fast_math_;
  int lane_ = 0;  ///< the lane that `operation` is spelling
  int temporaries_ = 0;
  std::unordered_map<int, Held> values_;          ///< by the id of a value or variable
  std::unordered_map<std::string, Half> halves_;  ///< by the text of a lane that lies in a word
};

}  // namespace frit::codegen
