#include "backends/cpu/helpers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.hpp"

namespace frit::codegen {

using ir::Op;

namespace {

std::string each_lane(int lanes, const std::string& statement) {
  return fmt::format("for (int i = 0; i < {}; ++i) {};", lanes, statement);
}

std::string either_compiler(const std::string& clang, const std::string& gcc) {
  return fmt::format("\n#ifdef __clang__\n  {}\n#else\n  {}\n#endif\n", clang, gcc);
}

const char* library_name(Op op) {
  switch (op) {
    case Op::absolute: return "fabs";
    case Op::round: return "rint";
    case Op::power: return "pow";
    default: return ir::name_of(op).data();
  }
}

/// The bits of an x86 vector that has instructions for this type, else 0.
int x86_bits(const Target& target, DType dtype, int lanes) {
  const auto bytes = static_cast<int>(size_of(dtype)) * lanes;
  return target.instruction_set == InstructionSet::x86_64 && size_of(dtype) >= 4 && bytes >= 16 &&
                 bytes <= target.vector_bytes
             ? 8 * bytes
             : 0;
}

}  // namespace

bool has_masked_access(const Target& target, DType dtype, int lanes) {
  return size_of(dtype) == 4 && x86_bits(target, dtype, lanes) != 0;
}

std::vector<int> f16_conversion_lanes(const Target& target) {
  if (target.instruction_set != InstructionSet::x86_64) return {};
  return target.vector_bytes >= 64 ? std::vector{8, 16} : std::vector{8};
}

std::string CpuHelpers::type(DType dtype, int lanes) {
  static constexpr std::array scalars{"_Bool",
                                      "signed char",
                                      "short",
                                      "int",
                                      "long long",
                                      "unsigned char",
                                      "unsigned short",
                                      "unsigned",
                                      "unsigned long long",
                                      "unsigned short",
                                      "unsigned short",
                                      "float",
                                      "double"};
  if (lanes == 1) return scalars.at(static_cast<std::size_t>(dtype));
  dtype = dtype == boolean ? i32 : is_half(dtype) ? u16 : dtype;
  std::string name = fmt::format("{}x{}", name_of(dtype), lanes);
  if (first_use(name)) {
    add_to_prelude(fmt::format("typedef {} {} __attribute__((vector_size({})));", type(dtype, 1),
                               name, size_of(dtype) * lanes));
    add_to_prelude(fmt::format("typedef {0} {0}_unaligned __attribute__((aligned({1})));", name,
                               size_of(dtype)));
  }
  return name;
}

std::string CpuHelpers::stored_type(DType dtype, int lanes) {
  return type(dtype == boolean ? u8 : dtype, lanes);
}

std::string CpuHelpers::helper(const std::string& name, const std::string& result,
                               const std::string& parameters, const std::string& body) {
  if (first_use(name))
    add_to_prelude(fmt::format("static inline __attribute__((always_inline)) {} {}({}) {{ {} }}",
                               result, name, parameters, body));
  return name;
}

std::string CpuHelpers::splat(DType dtype, int lanes) {
  const std::string vector = type(dtype, lanes);
  std::string elements = "a";
  for (int i = 1; i < lanes; ++i) elements += ", a";
  return helper("splat_" + vector, vector, type(dtype == boolean ? i32 : dtype, 1) + " a",
                fmt::format("return ({}){{{}}};", vector, elements));
}

std::string CpuHelpers::select(DType dtype, int lanes) {
  const std::string vector = type(dtype, lanes);
  const std::string bits = type(dtype == boolean ? i32 : signed_type(size_of(dtype)), lanes);
  return helper(
      "select_" + vector, vector,
      fmt::format("{1} test, {0} a, {0} b", vector, type(boolean, lanes)),
      fmt::format("const {1} m = __builtin_convertvector(test, {1}); return ({0})((({1})a & "
                  "m) | (({1})b & ~m));",
                  vector, bits));
}

std::string CpuHelpers::fma(DType dtype, int lanes) {
  const std::string vector = type(dtype, lanes);
  const std::string scalar = fmt::format("__builtin_fma{}", dtype == f32 ? "f" : "");
  const char kind = dtype == f32 ? 's' : 'd';
  const int bits = x86_bits(target_, dtype, lanes);
  std::string body = each_lane(lanes, "a[i] = " + scalar + "(a[i], b[i], c[i])") + " return a;";
  if (lanes == 1) body = "return " + scalar + "(a, b, c);";
  if (bits == 512)
    body = fmt::format("return __builtin_ia32_vfmaddp{}512_mask(a, b, c, -1, 4);", kind);
  if (bits == 256 || bits == 128)
    body =
        fmt::format("return __builtin_ia32_vfmaddp{}{}(a, b, c);", kind, bits == 256 ? "256" : "");
  if (target_.instruction_set == InstructionSet::aarch64 && size_of(dtype) * lanes == 16)
    body = fmt::format("return __builtin_aarch64_fmav{}{}f(a, b, c);", lanes, kind);
  // Clang has no portable builtin for it, and contracts within one statement when asked.
  body = either_compiler("{\n#pragma STDC FP_CONTRACT ON\n  return a * b + c; }", body);
  if (target_.instruction_set == InstructionSet::portable) body = "return a * b + c;";
  return helper(fmt::format("fma_{}x{}", name_of(dtype), lanes), vector,
                fmt::format("{0} a, {0} b, {0} c", vector), body);
}

std::string CpuHelpers::pick(Op op, DType dtype, int lanes) {
  const std::string vector = type(dtype, lanes);
  const char* name = op == Op::maximum ? "max" : "min";
  const char relation = op == Op::maximum ? '>' : '<';
  const std::string builtin = fmt::format("__builtin_ia32_{}p{}", name, dtype == f32 ? 's' : 'd');
  const int bits = is_float(dtype) ? x86_bits(target_, dtype, lanes) : 0;
  std::string body = fmt::format("return a {} b ? a : b;", relation);
  if (bits == 512) {
    body = either_compiler(fmt::format("return {}512(a, b, 4);", builtin),
                           fmt::format("return {}512_mask(a, b, a, -1, 4);", builtin));
  } else if (bits != 0) {
    body = fmt::format("return {}{}(a, b);", builtin, bits == 256 ? "256" : "");
  } else if (lanes > 1) {
    body = fmt::format("return {}(__builtin_convertvector(a {} b, {}), a, b);",
                       select(dtype, lanes), relation, type(boolean, lanes));
    // Clang finds the one instruction by itself.
    if (const int width = x86_bits(target_, dtype, lanes); width != 0 && dtype == i32)
      body = either_compiler(body, fmt::format("return __builtin_ia32_p{}sd{}{};", name, width,
                                               width == 512 ? "_mask(a, b, a, -1)" : "(a, b)"));
  }
  return helper(fmt::format("{}_{}x{}", name, name_of(dtype), lanes), vector,
                fmt::format("{0} a, {0} b", vector), body);
}

std::string CpuHelpers::library(Op op, DType dtype, int lanes) {
  std::string scalar = fmt::format("__builtin_{}{}", library_name(op), dtype == f32 ? "f" : "");
  if (lanes == 1) return scalar;
  const std::string vector = type(dtype, lanes);
  return helper(
      fmt::format("{}_{}", ir::name_of(op), vector), vector,
      fmt::format(fmt::runtime(is_unary(op) ? "{0} a" : "{0} a, {0} b"), vector),
      each_lane(lanes, fmt::format("a[i] = {}(a[i]{})", scalar, is_unary(op) ? "" : ", b[i]")) +
          " return a;");
}

std::string CpuHelpers::convert_f16(DType from, DType to, int lanes) {
  const int bits = x86_bits(target_, f32, lanes);
  FRIT_ASSERT(bits >= 256 && std::minmax(from, to) == std::minmax(f16, f32));
  const std::string shorts = type(i16, lanes);
  const std::string floats = type(f32, lanes);
  const std::string halves = type(f16, lanes);
  const char* body = nullptr;
  if (from == f16) {
    body = bits == 512 ? "return __builtin_ia32_vcvtph2ps512_mask(({0})a, ({1}){{0}}, -1, 4);"
                       : "return __builtin_ia32_vcvtph2ps256(({0})a);";
  } else {
    body = bits == 512 ? "return ({2})__builtin_ia32_vcvtps2ph512_mask(a, 0, ({0}){{0}}, -1);"
                       : "return ({2})__builtin_ia32_vcvtps2ph256(a, 0);";
  }
  return helper(fmt::format("{}_to_{}x{}", name_of(from), name_of(to), lanes), type(to, lanes),
                type(from, lanes) + " a", fmt::format(fmt::runtime(body), shorts, floats, halves));
}

std::string CpuHelpers::masked_load(DType dtype, int lanes) {
  FRIT_ASSERT(has_masked_access(target_, dtype, lanes));
  const std::string vector = type(dtype, lanes);
  const std::string floats = type(f32, lanes);
  const int bits = x86_bits(target_, dtype, lanes);
  return helper("load_" + vector, vector,
                fmt::format("const {}* p, {} m", type(dtype, 1), type(boolean, lanes)),
                bits == 512
                    ? fmt::format("return ({})__builtin_ia32_loadups512_mask((const float*)p, "
                                  "({}){{0}}, __builtin_ia32_cvtd2mask512(m));",
                                  vector, floats)
                    : fmt::format("return ({})__builtin_ia32_maskloadps{}((const {}*)p, m);",
                                  vector, bits == 256 ? "256" : "", floats));
}

std::string CpuHelpers::masked_store(DType dtype, int lanes) {
  FRIT_ASSERT(has_masked_access(target_, dtype, lanes));
  const std::string vector = type(dtype, lanes);
  const std::string floats = type(f32, lanes);
  const int bits = x86_bits(target_, dtype, lanes);
  return helper("store_" + vector, "void",
                fmt::format("{}* p, {} m, {} a", type(dtype, 1), type(boolean, lanes), vector),
                bits == 512 ? fmt::format("__builtin_ia32_storeups512_mask((float*)p, ({})a, "
                                          "__builtin_ia32_cvtd2mask512(m));",
                                          floats)
                            : fmt::format("__builtin_ia32_maskstoreps{0}(({1}*)p, m, ({1})a);",
                                          bits == 256 ? "256" : "", floats));
}

std::string CpuHelpers::load_words(int lanes) {
  return helper(fmt::format("load_words_{}", lanes), type(i32, lanes), "const void* p",
                type(i32, lanes) + " a; __builtin_memcpy(&a, p, sizeof a); return a;");
}

std::string CpuHelpers::alternate_bytes(DType dtype, bool are_odd, int lanes) {
  const std::string words = type(i32, lanes);
  return helper(
      fmt::format("{}_{}x{}", are_odd ? "odd" : "even", name_of(dtype), lanes), words, words + " a",
      fmt::format("return ({})(({})(({})a << {}) >> 8);", words,
                  type(dtype == i8 ? i16 : u16, 2 * lanes), type(u16, 2 * lanes), are_odd ? 0 : 8));
}

std::string CpuHelpers::store_words(int lanes) {
  return helper(fmt::format("store_words_{}", lanes), "void",
                fmt::format("void* p, {} a", type(i32, lanes)),
                "__builtin_memcpy(p, &a, sizeof a);");
}

std::string CpuHelpers::dot(DType left, DType right, int lanes) {
  const std::string words = type(i32, lanes), sums = type(left == bf16 ? f32 : i32, lanes);
  const auto bits = static_cast<int>(8 * size_of(left));
  const auto field = [&](const char* word, DType dtype, int low) {
    const std::string natural = fmt::format("({}){}", type(u32, lanes), word);
    if (dtype == bf16) return fmt::format("({})({} >> {} << 16)", sums, natural, low);
    return fmt::format("({})(({})({} << {}) >> {})", words,
                       type(is_signed(dtype) ? i32 : u32, lanes), natural, 32 - bits - low,
                       32 - bits);
  };
  std::string body;
  for (int low = 32 - bits; low >= 0; low -= bits)
    body += fmt::format("c += {} * {}; ", field("a", left, low), field("b", right, low));
  if (target_.instruction_set == InstructionSet::aarch64 && is_byte(left) && left == right &&
      lanes == 4)
    body = fmt::format(R"(__asm__("{}dot %0.4s, %1.16b, %2.16b" : "+w"(c) : "w"(a), "w"(b)); )",
                       left == i8 ? 's' : 'u');
  return helper(fmt::format("dot_{}_{}x{}", name_of(left), name_of(right), lanes), sums,
                fmt::format("{0} c, {1} a, {1} b", sums, words), body + "return c;");
}

std::string CpuHelpers::copy_matrix() {
  return helper("copy_matrix", "void", "void* to, int to_pitch, const void* from, int from_pitch",
                each_lane(16,
                          "__builtin_memcpy((char*)to + (long)i * to_pitch, (const char*)from + "
                          "(long)i * from_pitch, 64)"));
}

std::string CpuHelpers::multiply_matrices(DType left, DType right) {
  const std::string words = type(i32, 4), sums = type(left == bf16 ? f32 : i32, 4);
  return helper(
      fmt::format("multiply_{}_{}", name_of(left), name_of(right)), "void",
      "int* c, const int* a, const int* b",
      fmt::format(
          "for (int k = 0; k < 16; ++k) {}",
          each_lane(64, fmt::format("(({0}*)c)[i] = {2}((({0}*)c)[i], {3}(a[i / 4 * 16 + k]), "
                                    "((const {1}*)b)[k * 4 + i % 4])",
                                    sums, words, dot(left, right, 4), splat(i32, 4)))));
}

}  // namespace frit::codegen
