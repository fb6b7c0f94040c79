#include "backends/amd/dialect.hpp"

#include <algorithm>
#include <numeric>

#include "backends/amd/prelude.hpp"
#include "codegen/simt_dialect.hpp"
#include "support/error.hpp"

namespace frit::codegen::hip {
namespace {

using ir::Intrinsic;
using ir::Statement;

/// How many matrices a function has, and the type of those that it loads.
struct Matrices {
  explicit Matrices(const ir::Function& function) { find(function, function.body); }

  void find(const ir::Function& function, const std::vector<Statement>& block) {
    for (const Statement& statement : block) {
      find(function, statement.body);
      find(function, statement.otherwise);
      if (statement.action != ir::Action::intrinsic) continue;
      const bool loads = statement.intrinsic == Intrinsic::matrix_load;
      if (loads) dtype = function.memories.at(statement.memories.at(0)).dtype;
      if (loads || statement.intrinsic == Intrinsic::matrix_clear)
        number = std::max(number, statement.attributes.at(0) + 1);
    }
  }

  int64_t number = 0;
  DType dtype = f16;
};

/// Every index is a constant, so the arrays become registers.
void declare_matrices(SimtDialect& printer) {
  const Matrices matrices(printer.function());
  if (matrices.number == 0) return;
  printer.line(fmt::format("  Sum sums[{0}]; Operand operands[{0}];", matrices.number));
  printer.line(fmt::format("  constexpr auto multiply = multiply_{};", name_of(matrices.dtype)));
}

std::string tile_of(SimtDialect& printer, const Statement& statement) {
  return SimtDialect::pointer(statement.memories.at(0), printer.lane(statement.args.at(0)));
}

void write_matrix_load(SimtDialect& printer, const Statement& statement) {
  constexpr int64_t element_bytes = 2, widest_bytes = 16;
  const std::vector<int64_t>& attributes = statement.attributes;
  const int64_t pitch = attributes.at(1);
  const bool lines_run_along_depth = (attributes.at(2) != 0) == (attributes.at(3) != 0);
  const ir::Expr& offset = statement.args.at(0);
  const int64_t elements = std::gcd(offset.known().value_or(offset->divisor), pitch);
  const int64_t start = printer.function().memories.at(statement.memories.at(0)).offset;
  printer.line(fmt::format("operands[{}] = load_operand<{}, {}, {}>({});", attributes[0],
                           lines_run_along_depth ? pitch : 1, lines_run_along_depth ? 1 : pitch,
                           std::gcd(std::gcd(elements * element_bytes, start), widest_bytes),
                           tile_of(printer, statement)));
}

/// ds_swizzle, in the mode that masks a lane's number, works within each 32 lanes.
void write_shuffle(SimtDialect& printer, const Statement& statement) {
  constexpr int keep_all_bits = 0x1f, xor_mask_shift = 10;
  const DType dtype = statement.args.at(0)->dtype;
  const std::string bits = simt::to_bits(printer.lane(statement.args[0]), dtype);
  const auto swizzle = [&](const std::string& word) {
    return fmt::format("(u32)__builtin_amdgcn_ds_swizzle({}, {:#x})", word,
                       keep_all_bits | statement.attributes.at(0) << xor_mask_shift);
  };
  const std::string moved =
      size_of(dtype) < size_of(u64)
          ? swizzle(bits)
          : fmt::format("((u64){} << 32 | {})", swizzle(bits + " >> 32"), swizzle(bits));
  printer.define(statement.result, {simt::from_bits(moved, dtype)});
}

/// From RDNA3 on, one instruction takes any signs.
void write_dot(SimtDialect& printer, const Statement& statement, const Target& target) {
  const auto has_sign = [&](int i) { return static_cast<DType>(statement.attributes.at(i)) == i8; };
  const auto arg = [&](int i) { return printer.lane(statement.args.at(i)); };
  const std::string call =
      target.byte_dots == ByteDots::any
          ? fmt::format("sudot4({}, {}, {}, {}", has_sign(0), arg(1), has_sign(1), arg(2))
          : fmt::format("{}dot4({}, {}", has_sign(0) ? 's' : 'u', arg(1), arg(2));
  printer.define(statement.result, {fmt::format("__builtin_amdgcn_{}, {}, false)", call, arg(0))});
}

void write_intrinsic(SimtDialect& printer, const Statement& statement, const Target& target) {
  const std::vector<int64_t>& attributes = statement.attributes;
  switch (statement.intrinsic) {
    case Intrinsic::block_index:
      return printer.define(statement.result, {fmt::format("__builtin_amdgcn_workgroup_id_{}()",
                                                           "xyz"[attributes.at(0)])});
    case Intrinsic::thread_index:
      return printer.define(statement.result, {"__builtin_amdgcn_workitem_id_x()"});
    case Intrinsic::prefetch: return;  // no vector instruction does that
    case Intrinsic::dot: return write_dot(printer, statement, target);
    case Intrinsic::barrier: return printer.line("__syncthreads();");
    case Intrinsic::shuffle_xor: return write_shuffle(printer, statement);
    case Intrinsic::fast_exp2:
      return printer.define(statement.result, {fmt::format("__builtin_amdgcn_exp2f({})",
                                                           printer.lane(statement.args.at(0)))});
    case Intrinsic::matrix_clear:
      return printer.line(fmt::format("sums[{}] = 0;", attributes.at(0)));
    case Intrinsic::matrix_load: return write_matrix_load(printer, statement);
    case Intrinsic::matrix_multiply:
      return printer.line(
          fmt::format("sums[{0}] = multiply(operands[{1}], operands[{2}], sums[{0}]);",
                      attributes.at(0), attributes.at(1), attributes.at(2)));
    case Intrinsic::matrix_store:
      return printer.line(fmt::format("store_sum({}, {}, sums[{}]);", tile_of(printer, statement),
                                      attributes.at(1), attributes.at(0)));
    default: fail("internal error: HIP has no intrinsic {}", static_cast<int>(statement.intrinsic));
  }
}

class HipDialect final : public SimtDialect {
 public:
  HipDialect(const Target& target, bool fast_math) : SimtDialect(target, fast_math) {
    add_to_prelude(prelude(target));
  }

 private:
  void begin_body() override { declare_matrices(*this); }
  void intrinsic(const Statement& statement) override {
    write_intrinsic(*this, statement, target());
  }
};

}  // namespace

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  return HipDialect(target, fast_math).print(functions);
}

}  // namespace frit::codegen::hip
