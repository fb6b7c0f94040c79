#include "schedule/gpu/byte_operand.hpp"

#include "ir/arithmetic.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/scheduling.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Op;

bool holds_only(const Expr& operand, DType type, const ir::Buffers& buffers) {
  if (is_byte(type)) {
    return operand->dtype == i32 && operand->low >= ir::lowest(type) &&
           operand->high <= ir::highest(type);
  }
  if (operand->dtype != f32) return false;
  switch (operand->op) {
    case Op::constant: return cast(cast(operand, type), f32) == operand;
    case Op::load: return buffers[operand->id].dtype == type;
    case Op::cast: return operand->args[0]->dtype == type;
    case Op::select:
      return holds_only(operand->args[1], type, buffers) &&
             holds_only(operand->args[2], type, buffers);
    default: return false;
  }
}

/// Undoes the widening where it can, so that a plain load of bytes stays one.
Expr bits_as(const Expr& operand, DType type) {
  if (operand->op == Op::select) {
    const Expr chosen = bits_as(operand->args[1], type);
    return select(operand->args[0], chosen,
                  bitcast(bits_as(operand->args[2], type), chosen->dtype));
  }
  if (operand->op == Op::load && is_fp8(type))
    return ir::load(operand->id, type, indices_of(operand), operand->args[0]);
  const Expr narrow = cast(operand, type);
  return narrow->op == Op::bitcast ? narrow->args[0] : narrow;
}

}  // namespace

Expr ByteOperand::widened(const Expr& bits) const {
  return cast(bitcast(bits, type), is_float(type) ? f32 : i32);
}

std::optional<ByteOperand> as_bytes(const Expr& operand, const ir::Buffers& buffers) {
  for (const DType type : {u8, i8, f8_e4m3, f8_e5m2}) {
    if (holds_only(operand, type, buffers)) return ByteOperand{bits_as(operand, type), type};
  }
  return std::nullopt;
}

Expr matrix_element(const Expr& operand, const ir::LocalKernel& local) {
  if (size_of(local.kernel.operand_type) > 1) return operand;
  return as_bytes(operand, local.buffers).value().element;
}

std::vector<int64_t> operand_types(const ir::LocalKernel& local) {
  const ir::Kernel& kernel = local.kernel;
  const auto type_of = [&](const Expr& operand) {
    return static_cast<int64_t>(size_of(kernel.operand_type) > 1
                                    ? kernel.operand_type
                                    : as_bytes(operand, local.buffers).value().type);
  };
  return {type_of(kernel.left()), type_of(kernel.right())};
}

bool suits_dots(const ir::Kernel& kernel, const Target& target) {
  if (kernel.operand_type != i8 || target.byte_dots == ByteDots::none) return false;
  const bool are_alike = holds_only(kernel.left(), u8, {}) == holds_only(kernel.right(), u8, {});
  return target.byte_dots != (are_alike ? ByteDots::mixed : ByteDots::alike);
}

void settle_operand_types(ir::Program& program, const Target& target) {
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.pattern != ir::Pattern::contraction || size_of(kernel.operand_type) > 1) continue;
    if (!as_bytes(kernel.left(), program.buffers) || !as_bytes(kernel.right(), program.buffers)) {
      kernel.operand_type = kernel.left()->dtype;
    } else if (is_fp8(kernel.operand_type) && !target.has_fp8_matrices) {
      kernel.operand_type = f16;
    }
  }
}

}  // namespace frit::schedule::gpu
