#pragma once

#include "schedule/common/access.hpp"

/// Products with encoded weights, for every device. Whatever its format, a weight is taken apart
/// into a code of a few bits for each element, and tables that groups of elements share. Each is
/// packed at its own size, in panels of columns: a vector then holds the same part of several
/// columns, and one skeleton serves all formats.
///
/// A column's codes follow each other, from the low bits up, in 32-bit words. Codes of 8 or 16 bits
/// may instead be plain elements.
namespace frit::schedule {

/// The depth is padded to a multiple of this many codes, which fill whole words.
constexpr int codes_per_run = 32;
constexpr int word_bits = 32;

/// The mark of a buffer of codes, in Buffer::stored_by.
constexpr std::string_view packed_codes = "packed_codes";

/// Codes in pairs are for dot products of i16. The low halves of a column's words hold the first
/// eight of every sixteen codes, one after another, and the high halves the others.
constexpr int codes_per_pairing = 16;
/// The number of a code's pair, and which half of that it is.
ir::Expr pair_of(const ir::Expr& position);
ir::Expr half_of(const ir::Expr& position);

/// But for `plain`, integer codes of 8 bits go into words too.
enum class CodeOrder : std::uint8_t {
  plain,
  pairs,
  warps,  ///< whose panels have 32 columns, and may be in quads
};

struct PackingRules {
  /// The columns of a panel, or 0 to leave a product as it is. The buffer is its encoded_source.
  std::function<int64_t(const ir::Kernel&, const ir::Buffer&, int64_t columns)> width;
  CodeOrder order = CodeOrder::plain;
};

/// Whether a panel for warps is in the order [word / 4, column / 4, word % 4, column % 4], so that
/// adjacent threads load adjacent memory. Otherwise it is [word, column].
constexpr bool is_in_quads(int code_bits) { return code_bits == 4 || code_bits == 8; }

/// A contraction whose right operand reads the packed weight.
struct PackedProduct {
  ir::Kernel kernel;
  /// An axis along which a run-time index picks the weight, as it does an expert, is a batch axis.
  ir::ContractionAxes axes;
  int code_bits = 0;  ///< or 0 if the codes are plain elements
};

/// Puts the maps that pack its weight before each contraction with an encoded right operand, and
/// has `append` add the contraction. Kernels that look up rows of such a weight then read the same
/// copy.
void pack_encoded_weights(
    ir::Program& program, const PackingRules& rules,
    const std::function<void(PackedProduct, std::vector<ir::Kernel>&)>& append);

/// How many steps along `axis` an expression stays the same for, from each multiple of that number
/// on; 0 if it never changes.
int64_t period_along(const ir::Expr& expr, const ir::Expr& axis);

/// The flattened right operand of a PackedProduct, as (level + zero) * scale + offset. Only the
/// level changes within a group, so the others can be applied to a group's sum.
class EncodedOperand {
 public:
  /// A group has a multiple of `finest_group` elements. What changes faster stays in the level.
  EncodedOperand(const ir::Expr& right, const ir::Exprs& columns, const ir::Exprs& inner,
                 const ir::Buffers& buffers, int finest_group);

  /// `batch` with the position among the columns and along the depth. That may lie in the padding.
  [[nodiscard]] Point at(Point batch, const ir::Expr& column, const ir::Expr& depth) const;
  /// Where the codes of the panel with this first column start in `memory`.
  [[nodiscard]] ir::Expr start(const Access& access, const Point& batch,
                               const ir::Expr& column) const;
  /// The level at a point. `code` is its u32 code, or null if the codes are plain elements.
  [[nodiscard]] ir::Expr level(const Access& access, Point point, const ir::Expr& code) const;

  int memory = 0;
  ir::Expr zero, scale, offset;  ///< null if there is none
  int64_t group = 0;             ///< or 0 if it is the whole depth
  bool level_is_code = false;

 private:
  void factor(const ir::Expr& expr);
  bool take_group_constant(const ir::Expr& expr);
  [[nodiscard]] bool reads_code(const ir::Expr& expr) const;

  int finest_group_;
  ir::Expr column_, depth_;  ///< axes
  ir::Expr code_, first_offset_, level_;
};

}  // namespace frit::schedule
