#include "backends/cpu/dialect.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/helpers.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::codegen {
namespace {

using ir::Expr;
using ir::Op;

bool has_matrices(const std::vector<ir::Statement>& block) {
  return std::ranges::any_of(block, [](const ir::Statement& statement) {
    return statement.intrinsic == ir::Intrinsic::matrix_clear || has_matrices(statement.body) ||
           has_matrices(statement.otherwise);
  });
}

class CpuDialect final : public CpuHelpers {
 public:
  CpuDialect(const Target& target, bool fast_math) : CpuHelpers(target), fast_math_(fast_math) {}

 private:
  void begin_function() override {
    numbers_.clear();
    line(fmt::format("void {}(const long long* arguments, long long task, char* scratch) {{",
                     function().name));
    int argument = 0;
    for (int id = 0; id < count(function().memories); ++id) {
      const ir::Memory& place = function().memories[id];
      const std::string element = (place.writable ? "" : "const ") + stored_type(place.dtype, 1);
      if (place.space == ir::Space::local) {
        line(fmt::format("  {} {}[{}] __attribute__((aligned({})));", element, memory(id),
                         place.size, place.alignment));
      } else {
        const std::string address = place.space == ir::Space::global
                                        ? fmt::format("arguments[{}]", argument++)
                                        : fmt::format("(scratch + {})", place.offset);
        line(fmt::format("  {0}* const {1} = ({0}*){2};", element, memory(id), address));
      }
    }
    if (has_matrices(function().body)) line("  int matrices[8][256] __attribute__((aligned(64)));");
    for (const Expr& symbol : function().symbols)
      line(fmt::format("  const long long {} = arguments[{}];", operand(symbol), argument++));
  }

  std::string unroll_pragma(int64_t factor) override {
    return fmt::format("#pragma GCC unroll {}", factor);
  }

  std::string literal(const Expr& constant) override {
    const DType dtype = constant->dtype;
    if (is_half(dtype))
      return std::to_string(ir::reinterpret(constant->scalar, dtype, u16).integer);
    if (!is_float(dtype)) {
      const int64_t value = constant->scalar.integer;
      if (dtype == i64 && value >= 0 && value <= ir::highest(i32))
        return fmt::format("{}ll", value);
      return fmt::format("({}){}", type(dtype, 1),
                         value == ir::lowest(i64) ? "(1ull << 63)" : std::to_string(value));
    }
    const double value = constant->scalar.real;
    const char* suffix = dtype == f32 ? "f" : "";
    if (std::isfinite(value))
      return fmt::format(fmt::runtime(std::signbit(value) ? "({:a}{})" : "{:a}{}"), value, suffix);
    return fmt::format("({}__builtin_{}{}({}))", std::signbit(value) ? "-" : "",
                       std::isnan(value) ? "nan" : "inf", suffix, std::isnan(value) ? "\"\"" : "");
  }

  std::string list(const ir::Exprs& leaves, const char* prefix = "") {
    std::string text;
    for (const Expr& leaf : leaves) text += (text.empty() ? "" : ", ") + (prefix + operand(leaf));
    return text;
  }

  std::string as(const std::string& vector, DType dtype, int lanes) {
    return fmt::format("__builtin_convertvector({}, {})", vector, type(dtype, lanes));
  }

  std::string load(const Expr& expr) {
    const Expr& valid = expr->args[0];
    const Expr& offset = expr->args[1];
    const std::string base = memory(expr->id);
    const std::string stored = stored_type(expr->dtype, expr->lanes);
    std::string text;
    FRIT_ASSERT(offset->lanes == 1);
    if (valid->lanes > 1) {
      text = fmt::format("{}({} + {}, {})", masked_load(expr->dtype, expr->lanes), base,
                         operand(offset), operand(valid));
    } else {
      text = expr->lanes == 1
                 ? fmt::format("{}[{}]", base, operand(offset))
                 : fmt::format("*(const {}_unaligned*)({} + {})", stored, base, operand(offset));
      if (!valid.is_true())
        text = fmt::format("({} ? {} : ({}){{0}})", operand(valid), text, stored);
    }
    return expr->dtype == boolean && expr->lanes > 1 ? as(text + " != 0", boolean, expr->lanes)
                                                     : text;
  }

  void store(const ir::Statement& statement) override {
    const Expr& offset = statement.args[0];
    const Expr& value = statement.args[1];
    const Expr& valid = statement.args[2];
    const std::string base = memory(statement.memories[0]);
    const int lanes = value->lanes;
    const std::string text =
        value->dtype == boolean && lanes > 1 ? as("-" + operand(value), u8, lanes) : operand(value);
    FRIT_ASSERT(offset->lanes == 1);
    if (valid->lanes > 1)
      return line(fmt::format("{}({} + {}, {}, {});", masked_store(value->dtype, lanes), base,
                              operand(offset), operand(valid), text));
    const std::string place =
        lanes == 1 ? fmt::format("{}[{}]", base, operand(offset))
                   : fmt::format("*({}_unaligned*)({} + {})", stored_type(value->dtype, lanes),
                                 base, operand(offset));
    line(fmt::format("{}{} = {};", valid.is_true() ? "" : fmt::format("if ({}) ", operand(valid)),
                     place, text));
  }

  void intrinsic(const ir::Statement& statement) override {
    using ir::Intrinsic;
    constexpr int nearest_cache = 4, matrix_row_bytes = 64;
    const Expr& result = statement.result;
    const std::vector<int64_t>& attributes = statement.attributes;
    const auto dtype = [&](int which) { return static_cast<DType>(attributes.at(which)); };
    const auto address = [&] {
      return fmt::format("{} + {}", memory(statement.memories.at(0)),
                         operand(statement.args.at(0)));
    };
    const auto matrix = [&](int which) {
      return fmt::format("matrices[{}]", attributes.at(which));
    };
    const auto rows_in_memory = [&] {
      const DType stored = function().memories[statement.memories.at(0)].dtype;
      return fmt::format("{}, {}", address(), attributes.at(1) * size_of(stored));
    };
    switch (statement.intrinsic) {
      case Intrinsic::block_index: return define_value(result, "task");
      case Intrinsic::prefetch:
        return line(fmt::format("__builtin_prefetch({}, 0, {});", address(),
                                nearest_cache - attributes.at(0)));
      case Intrinsic::dot:
        return define_value(result, fmt::format("{}({})", dot(dtype(0), dtype(1), result->lanes),
                                                list(statement.args)));
      case Intrinsic::load_words:
        return define_value(
            result, fmt::format("{}({}({}))",
                                attributes.empty()
                                    ? ""
                                    : alternate_bytes(dtype(0), attributes[1] != 0, result->lanes),
                                load_words(result->lanes), address()));
      case Intrinsic::store_words:
        return line(fmt::format("{}({}, {});", store_words(statement.args[1]->lanes), address(),
                                operand(statement.args[1])));
      case Intrinsic::matrix_clear:
        return line(fmt::format("__builtin_memset({0}, 0, sizeof {0});", matrix(0)));
      case Intrinsic::matrix_load:
        return line(fmt::format("{}({}, {}, {});", copy_matrix(), matrix(0), matrix_row_bytes,
                                rows_in_memory()));
      case Intrinsic::matrix_store:
        return line(fmt::format("{}({}, {}, {});", copy_matrix(), rows_in_memory(), matrix(0),
                                matrix_row_bytes));
      case Intrinsic::matrix_multiply:
        return line(fmt::format("{}({}, {}, {});", multiply_matrices(dtype(3), dtype(4)), matrix(0),
                                matrix(1), matrix(2)));
      default: FRIT_ASSERT(false);
    }
  }

  void let(const Expr& result, const Expr& expr) override {
    if (is_number(expr)) numbers_.insert(result->id);
    CpuHelpers::let(result, expr);
  }

  /// Whether an expression cannot be NaN, being an integer or a literal that is not.
  [[nodiscard]] bool is_number(const Expr& expr) const {
    if (!is_float(expr->dtype)) return true;
    if (expr->op == Op::splat) return is_number(expr->args[0]);
    return expr->op == Op::constant ? !std::isnan(expr->scalar.real)
                                    : expr->op == Op::value && numbers_.contains(expr->id);
  }

  std::string choose(const Expr& like, const std::string& test, const std::string& a,
                     const std::string& b) {
    return like->lanes == 1
               ? fmt::format("{} ? {} : {}", test, a, b)
               : fmt::format("{}({}, {}, {})", select(like->dtype, like->lanes), test, a, b);
  }

  std::string compare(const Expr& a, const char* relation, const std::string& b) {
    const std::string text = fmt::format("{} {} {}", operand(a), relation, b);
    return a->lanes == 1 || size_of(a->dtype) == 4 ? text : as(text, boolean, a->lanes);
  }

  std::string extremum(const Expr& expr) {
    const bool swap = is_number(expr->args[1]);
    const Expr& a = expr->args[swap ? 1 : 0];
    const std::string picked = fmt::format("{}({}, {})", pick(expr->op, expr->dtype, expr->lanes),
                                           operand(a), operand(expr->args[swap ? 0 : 1]));
    if (fast_math_ || is_number(a)) return picked;
    if (expr->lanes == 1) return choose(expr, compare(a, "!=", operand(a)), operand(a), picked);
    // A comparison that holds sets every bit, which is a NaN.
    return fmt::format("({0})(({1}){2} | ({3} != {3}))", type_of(expr),
                       type(signed_type(size_of(expr->dtype)), expr->lanes), picked, operand(a));
  }

  std::string cast(const Expr& expr) {
    const Expr& source = expr->args[0];
    if (is_half(source->dtype) || is_half(expr->dtype))
      return fmt::format("{}({})", convert_f16(source->dtype, expr->dtype, expr->lanes),
                         operand(source));
    if (expr->lanes == 1) return fmt::format("({}){}", type_of(expr), operand(source));
    return as((source->dtype == boolean ? "-" : "") + operand(source), expr->dtype, expr->lanes);
  }

  std::string absolute(const Expr& expr) {
    const std::string x = operand(expr->args[0]);
    if (!is_float(expr->dtype)) return choose(expr, compare(expr->args[0], "<", "0"), "-" + x, x);
    if (expr->lanes == 1) return fmt::format("{}({})", library(Op::absolute, expr->dtype, 1), x);
    const DType bits = signed_type(size_of(expr->dtype));
    return fmt::format("({})(({}){} & {})", type_of(expr), type(bits, expr->lanes), x,
                       ir::highest(bits));
  }

  std::string operation(const Expr& expr, const Expr& /*result*/) override {
    const ir::Exprs& args = expr->args;
    const bool scalar = expr->lanes == 1;
    const char* to_mask = expr->dtype == boolean ? "-" : "";
    switch (expr->op) {
      case Op::load: return load(expr);
      case Op::cast: return cast(expr);
      case Op::bitcast:
        if (!scalar) return fmt::format("({}){}", type_of(expr), operand(args[0]));
        return fmt::format("(union {{ {} from; {} to; }}){{{}}}.to", type_of(args[0]),
                           type_of(expr), operand(args[0]));
      case Op::negate: return "-" + operand(args[0]);
      case Op::bit_not: return (scalar && expr->dtype == boolean ? "!" : "~") + operand(args[0]);
      case Op::absolute: return absolute(expr);
      case Op::minimum:
      case Op::maximum: return extremum(expr);
      case Op::select: return choose(expr, operand(args[0]), operand(args[1]), operand(args[2]));
      case Op::fma: return fmt::format("{}({})", fma(expr->dtype, expr->lanes), list(args));
      case Op::splat:
        return fmt::format("{}({})", splat(expr->dtype, expr->lanes), list(args, to_mask));
      case Op::vector: return fmt::format("{{{}}}", list(args, to_mask));
      case Op::extract: return fmt::format("{}[{}]", operand(args[0]), expr->id);
      case Op::shuffle: return fmt::format("__builtin_shufflevector({})", list(args));
      case Op::ramp: {
        std::string lanes = "{0";
        for (int i = 1; i < expr->lanes; ++i) lanes += fmt::format(", {}", i);
        return lanes + "}";
      }
      default: break;
    }
    const char* symbol = c_operator(expr->op);
    if (is_comparison(expr->op)) return compare(args[0], symbol, operand(args[1]));
    if (symbol == nullptr || (expr->op == Op::fmod && is_float(expr->dtype)))
      return fmt::format("{}({})", library(expr->op, expr->dtype, expr->lanes), list(args));
    // Unsigned division by a constant needs no correction for the sign.
    const bool is_division = expr->op == Op::divide || expr->op == Op::fmod;
    const bool natural =
        scalar && is_division && expr->dtype == i64 && args[0]->low >= 0 && args[1]->low >= 0;
    return fmt::format("{}{} {} {}", natural ? "(unsigned long long)" : "", operand(args[0]),
                       symbol, operand(args[1]));
  }

  bool fast_math_;
  std::set<int> numbers_;  ///< the ids of the values that cannot be NaN
};

}  // namespace

passes::LoopPasses cpu_legalization(const Target& target) {
  passes::LoopPasses list{
      passes::vectorize_scalar_casts(), passes::expand_bf16_casts(passes::NanBits::kept),
      passes::expand_f16_casts(f16_conversion_lanes(target)), passes::saturate_casts(),
      passes::loop_over_masked_lanes(
          [target](DType dtype, int lanes) { return has_masked_access(target, dtype, lanes); })};
  if (target.instruction_set != InstructionSet::portable)
    list.insert(list.begin(), passes::expand_functions_with_fma());
  return list;
}

std::string print_cpu(const std::vector<const ir::Function*>& functions, const Target& target,
                      bool fast_math) {
  return CpuDialect(target, fast_math).print(functions);
}

}  // namespace frit::codegen
