#pragma once

#include "schedule/common/selector.hpp"
#include "schedule/cpu/context.hpp"

/// Contractions of bytes or of bf16, whose instructions take a word of several terms from each
/// operand.
namespace frit::schedule::cpu {

/// The side of an AMX tile, in words.
constexpr int matrix_words = 16;

/// The kernel's outer axes are as for a ContractionSchedule. Its right operand is read from panels
/// of i32 words, in the order [panel, word of the depth, column].
struct DotSchedule {
  TileShape tile;
  bool has_rows = true;
  DType left = u8, right = i8;  ///< the elements of the operands' words
  enum class Unit : std::uint8_t {
    words,    ///< an instruction multiplies the words of two vectors
    halves,   ///< it multiplies pairs of i16, so even and odd bytes take turns
    matrices  ///< AMX
  } unit = Unit::words;

  [[nodiscard]] int64_t terms_in_word() const { return 4 / static_cast<int64_t>(size_of(left)); }
  /// The words of a row of the left operand, with its padding.
  [[nodiscard]] int64_t words_for(int64_t depth) const;
  friend bool operator==(const DotSchedule&, const DotSchedule&) = default;
  [[nodiscard]] std::string describe() const;
};

/// Appends a contraction that suits dot products, after the map that packs its right operand. For
/// any other it appends nothing and returns false.
bool append_dot_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels,
                            ir::Kernel kernel, const Target& target, Selector& selector);

void dots_skeleton(Context& context);

}  // namespace frit::schedule::cpu
