#include "backends/opencl/dialect.hpp"

#include <cmath>
#include <unordered_map>

#include "backends/opencl/opencl_format.hpp"
#include "codegen/c_printer.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::codegen::opencl {
namespace {

using ir::Expr;
using ir::Op;
using opencl_format::Kind;

// The 16-bit floats are held as their bits. Converting through a pointer needs no cl_khr_fp16.
// Multiply-adds are fused in the IR; a device that would emulate fma defines FUSED as mad.
// Clang would warn of each loop that it cannot unroll, even under -w.
constexpr std::string_view prelude = R"(#pragma OPENCL FP_CONTRACT OFF
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed"
#endif
#ifndef FUSED
#define FUSED fma
#endif
typedef uint u32;
typedef ulong u64;
float from_f16(ushort bits) { return vload_half(0, (const half*)&bits); }
ushort to_f16(float value) { ushort bits; vstore_half_rte(value, 0, (half*)&bits); return bits; }
)";

// Outside the image it reads zeros.
constexpr std::string_view image_prelude =
    R"(__constant sampler_t pixels = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
float lane_of(float4 p, uint lane) { return lane < 2 ? (lane == 0 ? p.x : p.y) : (lane == 2 ? p.z : p.w); }
)";

// One source serves every driver, since plans hold it.
constexpr std::string_view dot_prelude =
    R"(#ifdef __opencl_c_integer_dot_product_input_4x8bit_packed
#define DOT(a, b, packed) return packed(x, y);
#else
#define DOT(a, b, packed) \
  const int4 p = convert_int4(as_##a(x)) * convert_int4(as_##b(y)); return p.x + p.y + p.z + p.w;
#endif
uint dot_i8_i8(uint x, uint y) { DOT(char4, char4, dot_4x8packed_ss_int) }
uint dot_i8_u8(uint x, uint y) { DOT(char4, uchar4, dot_4x8packed_su_int) }
uint dot_u8_i8(uint x, uint y) { DOT(uchar4, char4, dot_4x8packed_us_int) }
uint dot_u8_u8(uint x, uint y) { DOT(uchar4, uchar4, dot_4x8packed_uu_uint) }
)";

class OpenclDialect final : public CPrinter {
 public:
  explicit OpenclDialect(bool fast_math) : fast_math_(fast_math) { add_to_prelude(prelude); }

 private:
  /// As in memory, where a bool is a byte.
  std::string stored_type(DType dtype, int lanes) {
    static constexpr std::array names{"uchar",  "char",   "short", "int",   "long",
                                      "uchar",  "ushort", "uint",  "ulong", "ushort",
                                      "ushort", "float",  "double"};
    if (dtype == f64 && first_use("f64")) add_to_prelude(opencl_format::f64_mark);
    return names.at(static_cast<std::size_t>(dtype)) + (lanes > 1 ? std::to_string(lanes) : "");
  }

  std::string type(DType dtype, int lanes) override {
    return dtype == boolean && lanes == 1 ? "bool" : stored_type(dtype, lanes);
  }

  void begin_function() override {
    wide_.clear();
    opencl_format::Entry entry{function().name};
    std::string parameters = "__global const void* zeros";
    Texts declarations;
    for (int id = 0; id < count(function().memories); ++id) {
      const ir::Memory& place = function().memories[id];
      const std::string element = stored_type(place.dtype, 1);
      if (place.space != ir::Space::global) {
        declarations.push_back(fmt::format("{}{} {}[{}] __attribute__((aligned(16)));",
                                           place.space == ir::Space::shared ? "__local " : "",
                                           element, memory(id), std::max<int64_t>(place.size, 1)));
      } else if (place.image_width > 0) {
        if (first_use("pixels")) add_to_prelude(image_prelude);
        entry.parameters.push_back(
            {Kind::image, 0, {place.image_width, place.image_height, place.dtype}, place.constant});
        parameters +=
            fmt::format(", __{}_only image2d_t {}", place.writable ? "write" : "read", memory(id));
      } else {
        entry.parameters.push_back({Kind::span});
        const char* qualifier = place.writable ? "__global" : "__global const";
        parameters += fmt::format(", {0} char* m{1}, ulong o{1}", qualifier, id);
        declarations.push_back(fmt::format("{0} {1}* const {2} = ({0} {1}*)(m{3} + o{3});",
                                           qualifier, element, memory(id), id));
      }
    }
    for (const Expr& symbol : function().symbols) {
      entry.parameters.push_back({Kind::number, sizeof(int64_t)});
      parameters += ", long " + operand(symbol);
    }
    const auto [x, y, z] = function().block;
    line(std::string(opencl_format::entry_mark.substr(1)) + to_string(entry));
    line(fmt::format("__kernel __attribute__((reqd_work_group_size({}, {}, {})))", x, y, z));
    line(fmt::format("void {}({}) {{", function().name, parameters));
    for (const std::string& declaration : declarations) line("  " + declaration);
  }

  std::string literal(const Expr& constant) override {
    const DType dtype = constant->dtype;
    const ir::Scalar scalar = constant->scalar;
    if (dtype == boolean) return scalar.integer != 0 ? "true" : "false";
    if (dtype == i32 && scalar.integer >= 0) return std::to_string(scalar.integer);
    const std::string name = type(dtype, 1);
    if (is_float(dtype) && !is_half(dtype) && std::isfinite(scalar.real))
      return fmt::format("({:a}{})", scalar.real, dtype == f32 ? "f" : "");
    const auto bits = static_cast<std::uint64_t>(
        ir::reinterpret(scalar, dtype, unsigned_type(size_of(dtype))).integer);
    const std::string digits =
        fmt::format("{:#x}{}", bits, size_of(dtype) == sizeof(bits) ? "ul" : "u");
    return size_of(dtype) >= sizeof(float) ? fmt::format("as_{}({})", name, digits)
                                           : fmt::format("(({}){})", name, digits);
  }

  /// Pixels are f32 in registers whatever the image holds. A value of f16 that came from one or
  /// goes to one has a twin in f32, so that no conversion runs unless its bits are needed too.
  std::string wide(const Expr& value) {
    if (value->dtype != f16) return operand(value);
    const auto found = value->op == Op::value ? wide_.find(value->id) : wide_.end();
    return found != wide_.end() ? found->second : fmt::format("from_f16({})", operand(value));
  }

  std::string coordinates(int id, const Expr& offset) {
    return fmt::format("(int2)((uint){0} / 4u % {1}u, (uint){0} / 4u / {1}u)", operand(offset),
                       function().memories[id].image_width);
  }

  std::string read_image(const Expr& load, const Expr& result) {
    const Expr& valid = load->args[0];
    std::string place = coordinates(load->id, load->args[1]);
    if (!valid.is_true()) place = fmt::format("{} ? {} : (int2)(-1, -1)", operand(valid), place);
    std::string read = fmt::format("read_imagef({}, pixels, {})", memory(load->id), place);
    if (load->lanes == 1)
      read = fmt::format("lane_of({}, (uint){} % 4u)", read, operand(load->args[1]));
    if (load->dtype == f32) return read;
    const std::string twin = wide_[result->id] = fmt::format("w{}", result->id);
    line(fmt::format("const {} {} = {};", type(f32, load->lanes), twin, read));
    return load->lanes == 1
               ? fmt::format("to_f16({})", twin)
               : fmt::format(
                     "(ushort4)(to_f16({0}.x), to_f16({0}.y), to_f16({0}.z), to_f16({0}.w))", twin);
  }

  std::string pointer_type(int id, int lanes, bool is_const) {
    static constexpr std::array spaces{"__global", "__local", "__private"};
    const ir::Memory& place = function().memories[id];
    return fmt::format("({} {}{}*)", spaces.at(static_cast<std::size_t>(place.space)),
                       is_const ? "const " : "", stored_type(place.dtype, lanes));
  }

  std::string read(const Expr& load, const Expr& result) {
    const ir::Memory& place = function().memories[load->id];
    if (place.image_width > 0) return read_image(load, result);
    const std::string cast = pointer_type(load->id, load->lanes, true);
    const std::string address =
        fmt::format("{}({} + {})", cast, memory(load->id), operand(load->args[1]));
    const Expr& valid = load->args[0];
    if (valid.is_true()) return "*" + address;
    // A guard that became a branch would make the thread wait for one load before the next.
    if (place.space == ir::Space::global)
      return fmt::format("*({} ? {} : {}zeros)", operand(valid), address, cast);
    return fmt::format("{} ? *{} : ({})0", operand(valid), address,
                       stored_type(load->dtype, load->lanes));
  }

  void store(const ir::Statement& statement) override {
    const int id = statement.memories[0];
    const Expr& offset = statement.args[0];
    const Expr& value = statement.args[1];
    const Expr& valid = statement.args[2];
    const std::string guard = valid.is_true() ? "" : fmt::format("if ({}) ", operand(valid));
    if (function().memories[id].image_width == 0) {
      return line(fmt::format("{}*{}({} + {}) = {};", guard, pointer_type(id, value->lanes, false),
                              memory(id), operand(offset), operand(value)));
    }
    FRIT_ASSERT(value->lanes == ir::pixel_lanes);
    // A driver may round toward zero, so a pixel of f16 is rounded before it gets there.
    const std::string pixel =
        value->dtype == f32 || wide_.contains(value->id)
            ? wide(value)
            : fmt::format(
                  "(float4)(from_f16({0}.x), from_f16({0}.y), from_f16({0}.z), from_f16({0}.w))",
                  operand(value));
    line(fmt::format("{}write_imagef({}, {}, {});", guard, memory(id), coordinates(id, offset),
                     pixel));
  }

  std::string convert(const Expr& source, DType to) {
    const std::string a = wide(source);
    if (to == f16) return fmt::format("to_f16({})", a);
    // A plain cast would be undefined out of range, and not every driver turns NaN into 0.
    if (is_float(source->dtype) && is_integer(to))
      return fmt::format("{0} != {0} ? 0 : convert_{1}_sat({0})", a, type(to, 1));
    return fmt::format("({}){}", type(to, 1), a);
  }

  std::string float_operation(const Expr& expr, const Texts& args) const {
    const auto call = [&](std::string_view name) {
      return fmt::format("{}({})", name, join(args));
    };
    const bool is_rough = fast_math_ && expr->dtype == f32;
    switch (expr->op) {
      case Op::negate: return "-" + args[0];
      case Op::round: return call("rint");
      case Op::power: return call("pow");
      case Op::fma: return call(expr->dtype == f32 ? "FUSED" : "fma");
      case Op::exp: return call(is_rough ? "native_exp" : "exp");
      case Op::divide: return is_rough ? call("native_divide") : infix(expr->op, args[0], args[1]);
      case Op::fmod:
      case Op::atan2: return call(name_of(expr->op));
      default:
        return is_unary(expr->op) ? call(name_of(expr->op)) : infix(expr->op, args[0], args[1]);
    }
  }

  std::string operation(const Expr& expr, const Expr& result) override {
    if (expr->op == Op::load) return read(expr, result);
    if (expr->op == Op::cast) return convert(expr->args[0], expr->dtype);
    Texts args;
    for (const Expr& arg : expr->args) args.push_back(operand(arg));
    switch (expr->op) {
      case Op::bitcast: return fmt::format("as_{}({})", type_of(expr), args[0]);
      case Op::absolute: return fmt::format("{}abs({})", is_float(expr->dtype) ? "f" : "", args[0]);
      case Op::select: return fmt::format("{} ? {} : {}", args[0], args[1], args[2]);
      case Op::extract:
        if (wide_.contains(expr->args[0]->id))
          wide_[result->id] = fmt::format("{}.s{:x}", wide(expr->args[0]), expr->id);
        return fmt::format("{}.s{:x}", args[0], expr->id);
      case Op::vector:
        for (std::string& arg : args) arg = fmt::format("({}){}", stored_type(expr->dtype, 1), arg);
        return fmt::format("({})({})", type_of(expr), join(args));
      default:
        return is_float(expr->args.back()->dtype) ? float_operation(expr, args)
                                                  : integer_operation(expr, result, args);
    }
  }

  void dot(const ir::Statement& statement) {
    if (first_use("dot")) add_to_prelude(dot_prelude);
    const auto kind = [&](int i) {
      return name_of(static_cast<DType>(statement.attributes.at(i)));
    };
    const auto arg = [&](int i) { return operand(statement.args.at(i)); };
    define_value(statement.result, fmt::format("as_int((uint){} + dot_{}_{}({}, {}))", arg(0),
                                               kind(0), kind(1), arg(1), arg(2)));
  }

  void intrinsic(const ir::Statement& statement) override {
    switch (statement.intrinsic) {
      case ir::Intrinsic::block_index:
        return define_value(statement.result,
                            fmt::format("get_group_id({})", statement.attributes.at(0)));
      case ir::Intrinsic::thread_index: return define_value(statement.result, "get_local_id(0)");
      case ir::Intrinsic::dot: return dot(statement);
      case ir::Intrinsic::barrier: return line("barrier(CLK_LOCAL_MEM_FENCE);");
      case ir::Intrinsic::fast_exp2:
        return define_value(statement.result, fmt::format("exp2({})", operand(statement.args[0])));
      default: FRIT_ASSERT(statement.intrinsic == ir::Intrinsic::prefetch);
    }
  }

  bool fast_math_;
  std::unordered_map<int, std::string> wide_;  ///< the f32 twins of f16 values, by their ids
};

}  // namespace

std::string print(const std::vector<const ir::Function*>& functions, bool fast_math) {
  return OpenclDialect(fast_math).print(functions);
}

}  // namespace frit::codegen::opencl
