// Statements, intrinsics and the grid.
#include <spirv/unified1/GLSL.std.450.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "backends/vulkan/arithmetic.hpp"
#include "backends/vulkan/memories.hpp"
#include "backends/vulkan/translate.hpp"
#include "support/error.hpp"

namespace frit::codegen::spirv {
namespace {

using ir::Action;
using ir::Expr;
using ir::Intrinsic;
using ir::Op;
using Statements = std::vector<ir::Statement>;

// SPV_KHR_cooperative_matrix is newer than the headers of Debian 12.
constexpr auto capability_matrix = static_cast<spv::Capability>(6022);
constexpr auto op_type_matrix = static_cast<spv::Op>(4456);
constexpr auto op_matrix_load = static_cast<spv::Op>(4457);
constexpr auto op_matrix_store = static_cast<spv::Op>(4458);
constexpr auto op_matrix_multiply_add = static_cast<spv::Op>(4459);
constexpr int64_t use_left = 0, use_right = 1, use_accumulator = 2;
constexpr int64_t row_major = 0;

bool uses(const Statements& block, Intrinsic which) {
  return std::ranges::any_of(block, [&](const ir::Statement& statement) {
    return (statement.action == Action::intrinsic && statement.intrinsic == which) ||
           uses(statement.body, which) || uses(statement.otherwise, which);
  });
}

class Translator {
 public:
  Translator(const ir::Function& function, const Target& target, bool approximates)
      : function_(function),
        target_(target),
        refines_(!approximates && !target.exact_division),
        has_matrices_(uses(function.body, Intrinsic::matrix_multiply)),
        has_subgroups_(has_matrices_ || uses(function.body, Intrinsic::shuffle_xor)),
        memories_(writer_, function, has_matrices_) {}

  spirv_bundle::Shader run() {
    if (memories_.shared_bytes() > target_.shared_bytes) {
      refuse("the kernel {} needs {} bytes of shared memory, and {} has {}", function_.name,
             memories_.shared_bytes(), target_.name, target_.shared_bytes);
    }
    for (int i = 0; i < count(function_.symbols); ++i)
      symbols_.push_back(memories_.argument(memories_.addresses() + i));
    // The lavapipe that cuts loops short also takes any product with a literal zero for zero.
    if (target_.loop_trips > 0) zero_ = memories_.argument(-1);
    walk_grid();
    declare_modes();
    return {function_.name, static_cast<std::uint32_t>(memories_.addresses()),
            static_cast<std::uint32_t>(has_subgroups_ ? target_.subgroup : 0),
            writer_.float_bytes(),
            writer_.finish(has_matrices_ ? spv::MemoryModelVulkan : spv::MemoryModelGLSL450)};
  }

 private:
  Id on_words(spv::Op op, const Words& operands) {
    return writer_.compute(op, writer_.type(u32), operands);
  }

  void walk_grid() {
    const auto& grid = function_.grid;
    const bool is_flat = grid[1].known() == 1 && grid[2].known() == 1;
    block_index_ = {writer_.built_in(spv::BuiltInWorkgroupId, 0), writer_.word(0), writer_.word(0)};
    if (is_flat && grid[0]->high <= spirv_bundle::widest_dispatch) return block(function_.body);
    const Id above = on_words(spv::OpIMul, {writer_.built_in(spv::BuiltInWorkgroupId, 1),
                                            writer_.built_in(spv::BuiltInNumWorkgroups, 0)});
    Id rest = on_words(spv::OpIAdd, {above, block_index_[0]});
    for (int d = 0;; ++d) {
      const int position = memories_.addresses() + count(symbols_) + d;
      const Id size = grid[d].known() ? writer_.word(std::max<int64_t>(grid[d]->low, 1))
                                      : convert(writer_, memories_.argument(position), u64, u32);
      if (is_flat || d + 1 == count(grid)) {
        block_index_[d] = rest;
        return writer_.branch(
            writer_.compute(spv::OpULessThan, writer_.type(boolean), {rest, size}),
            [&] { block(function_.body); });
      }
      block_index_[d] = on_words(spv::OpUMod, {rest, size});
      rest = on_words(spv::OpUDiv, {rest, size});
    }
  }

  void declare_modes() {
    const auto [x, y, z] = function_.block;
    writer_.execution_mode({spv::ExecutionModeLocalSize, Id(x), Id(y), Id(z)});
    for (const Id bytes : {2, 4, 8}) {
      const auto ask = [&](spv::Capability capability, spv::ExecutionMode mode) {
        writer_.require(capability);
        writer_.execution_mode({mode, 8 * bytes});
      };
      if ((writer_.float_bytes() & bytes) == 0) continue;
      ask(spv::CapabilitySignedZeroInfNanPreserve, spv::ExecutionModeSignedZeroInfNanPreserve);
      ask(spv::CapabilityRoundingModeRTE, spv::ExecutionModeRoundingModeRTE);
      if ((target_.subnormal_bytes & bytes) != 0)
        ask(spv::CapabilityDenormPreserve, spv::ExecutionModeDenormPreserve);
    }
    if (has_subgroups_) writer_.require(spv::CapabilityGroupNonUniform);
    if (uses(function_.body, Intrinsic::dot)) {
      writer_.require(spv::CapabilityDotProduct);
      writer_.require(spv::CapabilityDotProductInput4x8BitPacked);
      writer_.require_extension("SPV_KHR_integer_dot_product");
    }
    if (!has_matrices_) return;
    writer_.require(capability_matrix);
    writer_.require(spv::CapabilityVulkanMemoryModel);
    writer_.require_extension("SPV_KHR_cooperative_matrix");
  }

  Id operand(const Expr& leaf) {
    if (leaf->op == Op::constant && zero_ != 0 && (leaf->dtype == f32 || leaf->dtype == f64) &&
        leaf->scalar.integer == 0) {
      return writer_.compute(spv::OpBitcast, writer_.type(leaf->dtype),
                             {convert(writer_, zero_, u64, unsigned_type(size_of(leaf->dtype)))});
    }
    if (leaf->op == Op::constant) return writer_.constant(leaf->dtype, leaf->scalar);
    if (leaf->op == Op::symbol)
      return symbols_.at(std::ranges::find(function_.symbols, leaf) - function_.symbols.begin());
    const Id id = scalars_.at(leaf->id);
    return leaf->op == Op::value ? id
                                 : writer_.compute(spv::OpLoad, writer_.type(leaf->dtype), {id});
  }

  Offset offset(const Expr& leaf) { return {operand(leaf), leaf->dtype}; }

  Bits bits_of(const ir::Exprs& scalars) {
    Bits bits(writer_);
    for (const Expr& scalar : scalars) bits.append_element(operand(scalar), scalar->dtype);
    return bits;
  }

  void let(const Expr& result, const Expr& operation) {
    const ir::Exprs& args = operation->args;
    const int id = result->id;
    if (is_leaf(operation->op)) {
      scalars_[id] = operand(operation);
    } else if (operation->op == Op::load) {
      const int bytes = result->lanes * static_cast<int>(size_of(result->dtype));
      const Bits bits = memories_.load(operation->id, offset(args[1]), bytes,
                                       args[0].is_true() ? 0 : operand(args[0]));
      if (result->lanes == 1) scalars_[id] = bits.element(0, result->dtype);
      if (result->lanes > 1) vectors_.emplace(id, bits);
    } else if (operation->op == Op::vector) {
      vectors_.emplace(id, bits_of(args));
    } else if (operation->op == Op::extract) {
      scalars_[id] = vectors_.at(args[0]->id).element(operation->id, result->dtype);
    } else {
      Words operands;
      for (const Expr& arg : args) operands.push_back(operand(arg));
      scalars_[id] = operate(writer_, operation, operands, refines_);
    }
  }

  void store(const ir::Statement& statement) {
    const Expr& value = statement.args[1];
    const auto write = [&] {
      memories_.store(statement.memories[0], offset(statement.args[0]),
                      value->lanes > 1 ? vectors_.at(value->id) : bits_of({value}));
    };
    if (statement.args[2].is_true()) return write();
    writer_.branch(operand(statement.args[2]), write);
  }

  /// The rows and the columns that the instruction has for a matrix with this use.
  [[nodiscard]] std::pair<int, int> piece_for(int64_t use) const {
    const auto [rows, columns, depth] = target_.matrix_piece;
    if (rows == 0) return {target_.matrix_side, target_.matrix_side};
    return {use == use_right ? depth : rows, use == use_left ? depth : columns};
  }

  Id matrix_type(int64_t use) {
    const auto [rows, columns] = piece_for(use);
    return writer_.declare(op_type_matrix, {writer_.float_type(use == use_accumulator ? 4 : 2),
                                            writer_.word(spv::ScopeSubgroup), writer_.word(rows),
                                            writer_.word(columns), writer_.word(use)});
  }

  /// A matrix is kept in pieces. Those of a sum are variables, and those of an operand the values
  /// that were loaded last.
  void matrix(const ir::Statement& statement) {
    const bool is_operand = statement.intrinsic == Intrinsic::matrix_load;
    const auto [rows, columns] =
        piece_for(is_operand ? statement.attributes.at(2) : use_accumulator);
    for (int row = 0; row < target_.matrix_side; row += rows) {
      for (int column = 0; column < target_.matrix_side; column += columns)
        matrix_piece(statement, row, column);
    }
  }

  void matrix_piece(const ir::Statement& statement, int64_t row, int64_t column) {
    const std::vector<int64_t>& attributes = statement.attributes;
    const Id sum_type = matrix_type(use_accumulator);
    Id& own = matrices_[{attributes.at(0), row, column}];
    if (statement.intrinsic == Intrinsic::matrix_clear) {
      own = writer_.variable(spv::StorageClassFunction, sum_type);
      const Id zeros =
          writer_.compute(spv::OpCompositeConstruct, sum_type, {writer_.number(f32, 0)});
      return writer_.effect(spv::OpStore, {own, zeros});
    }
    const auto sum = [&] { return writer_.compute(spv::OpLoad, sum_type, {own}); };
    if (statement.intrinsic == Intrinsic::matrix_multiply) {
      Id total = sum();
      for (int64_t depth = 0; depth < target_.matrix_side; depth += piece_for(use_left).second) {
        total = writer_.compute(op_matrix_multiply_add, sum_type,
                                {matrices_.at({attributes[1], row, depth}),
                                 matrices_.at({attributes[2], depth, column}), total});
      }
      return writer_.effect(spv::OpStore, {own, total});
    }
    const bool stores = statement.intrinsic == Intrinsic::matrix_store;
    const int64_t pitch = attributes[1], layout = stores ? row_major : attributes[3];
    const auto [pointer, stride] = memories_.matrix_place(
        statement.memories.at(0), offset(statement.args.at(0)),
        layout == row_major ? row * pitch + column : column * pitch + row, pitch);
    if (stores) {
      return writer_.effect(op_matrix_store,
                            memories_.with_flags({pointer, sum(), writer_.word(layout), stride}));
    }
    own = writer_.compute(op_matrix_load, matrix_type(attributes[2]),
                          memories_.with_flags({pointer, writer_.word(layout), stride}));
  }

  /// Vulkan does not say which threads share a subgroup, so where that matters it numbers them.
  Id thread_index() {
    if (!has_subgroups_) return writer_.built_in(spv::BuiltInLocalInvocationIndex);
    const Id first = on_words(
        spv::OpIMul, {writer_.built_in(spv::BuiltInSubgroupId), writer_.word(target_.subgroup)});
    return on_words(spv::OpIAdd, {first, writer_.built_in(spv::BuiltInSubgroupLocalInvocationId)});
  }

  void barrier() {
    int64_t semantics =
        spv::MemorySemanticsAcquireReleaseMask | spv::MemorySemanticsWorkgroupMemoryMask;
    if (has_matrices_)
      semantics |= spv::MemorySemanticsMakeAvailableMask | spv::MemorySemanticsMakeVisibleMask;
    const Id scope = writer_.word(spv::ScopeWorkgroup);
    writer_.effect(spv::OpControlBarrier, {scope, scope, writer_.word(semantics)});
  }

  /// An index may come in a narrower type than it leaves in.
  Id shuffle(const Expr& value, int64_t mask, DType result) {
    writer_.require(spv::CapabilityGroupNonUniformShuffle);
    Bits bits = bits_of({value});
    for (Id& word : bits.words()) {
      word = on_words(spv::OpGroupNonUniformShuffleXor,
                      {writer_.word(spv::ScopeSubgroup), word, writer_.word(mask)});
    }
    return convert(writer_, bits.element(0, value->dtype), value->dtype, result);
  }

  /// Of mixed operands, the instruction takes the signed one first.
  Id dot(const ir::Statement& statement) {
    const bool left_signed = static_cast<DType>(statement.attributes.at(0)) == i8;
    const bool right_signed = static_cast<DType>(statement.attributes.at(1)) == i8;
    const spv::Op alike = left_signed ? spv::OpSDot : spv::OpUDot;
    const Id left = operand(statement.args.at(1)), right = operand(statement.args.at(2));
    const Id products = on_words(left_signed == right_signed ? alike : spv::OpSUDot,
                                 {left_signed ? left : right, left_signed ? right : left,
                                  spv::PackedVectorFormatPackedVectorFormat4x8Bit});
    return on_words(spv::OpIAdd, {operand(statement.args[0]), products});
  }

  void intrinsic(const ir::Statement& statement) {
    const auto define = [&](Id id) { scalars_[statement.result->id] = id; };
    const auto define_index = [&](Id id) {
      define(convert(writer_, id, u32, statement.result->dtype));
    };
    switch (statement.intrinsic) {
      case Intrinsic::block_index: return define_index(block_index_.at(statement.attributes.at(0)));
      case Intrinsic::thread_index: return define_index(thread_index());
      case Intrinsic::dot: return define(dot(statement));
      case Intrinsic::barrier: return barrier();
      case Intrinsic::shuffle_xor:
        return define(
            shuffle(statement.args.at(0), statement.attributes.at(0), statement.result->dtype));
      case Intrinsic::fast_exp2:
        return define(
            writer_.extended(GLSLstd450Exp2, writer_.type(f32), {operand(statement.args.at(0))}));
      case Intrinsic::matrix_clear:
      case Intrinsic::matrix_load:
      case Intrinsic::matrix_multiply:
      case Intrinsic::matrix_store: return matrix(statement);
      default: FRIT_ASSERT(statement.intrinsic == Intrinsic::prefetch);
    }
  }

  void loop(const ir::Statement& statement) {
    const ir::Exprs& bounds = statement.args;
    const int64_t unroll = statement.attributes.at(0);
    const bool is_short = bounds[0].known() && bounds[1].known() &&
                          bounds[1]->low - bounds[0]->low <= unroll * bounds[2]->low;
    writer_.loop(statement.result->dtype,
                 {operand(bounds[0]), operand(bounds[1]), operand(bounds[2])},
                 unroll == 1 ? spv::LoopControlDontUnrollMask
                 : is_short  ? spv::LoopControlUnrollMask
                             : spv::LoopControlMaskNone,
                 [&](Id counter) {
                   scalars_[statement.result->id] = counter;
                   block(statement.body);
                 });
  }

  void block(const Statements& statements) {
    for (const ir::Statement& statement : statements) {
      const Expr& result = statement.result;
      switch (statement.action) {
        case Action::let: let(result, statement.args[0]); break;
        case Action::declare:
          scalars_[result->id] =
              writer_.variable(spv::StorageClassFunction, writer_.type(result->dtype));
          [[fallthrough]];
        case Action::assign:
          writer_.effect(spv::OpStore, {scalars_.at(result->id), operand(statement.args[0])});
          break;
        case Action::store: store(statement); break;
        case Action::loop: loop(statement); break;
        case Action::intrinsic: intrinsic(statement); break;
        case Action::branch:
          writer_.branch(
              operand(statement.args[0]), [&] { block(statement.body); },
              [&] { block(statement.otherwise); });
      }
    }
  }

  const ir::Function& function_;
  const Target& target_;
  bool refines_, has_matrices_, has_subgroups_;
  Writer writer_;
  Memories memories_;
  Words symbols_;
  Id zero_ = 0;  ///< a u64 that the driver cannot know to be 0
  std::array<Id, 3> block_index_{};
  std::unordered_map<int, Id> scalars_;  ///< values, and pointers to variables
  std::unordered_map<int, Bits> vectors_;
  std::map<std::array<int64_t, 3>, Id> matrices_;  ///< by number, first row and first column
};

}  // namespace

spirv_bundle::Shader translate(const ir::Function& function, const Target& target,
                               bool approximates) {
  return Translator(function, target, approximates).run();
}

}  // namespace frit::codegen::spirv
