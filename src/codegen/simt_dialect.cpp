#include "codegen/simt_dialect.hpp"

#include <algorithm>

#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::codegen {
namespace {

// The 16-bit floats are held as their bits, two to a u32 where they form a vector.
constexpr std::string_view simt_types = R"cuda(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef u16 f16;
typedef u16 bf16;
typedef float f32;
typedef double f64;
)cuda";

constexpr int register_bytes = 4;

int lanes_per_word(DType dtype) {
  return std::max(1, register_bytes / static_cast<int>(size_of(dtype)));
}

/// Whether values of this kind are held as words, two lanes to each.
bool is_packed(const ir::Expr& value) { return is_half(value->dtype) && value->lanes % 2 == 0; }

std::string heading_of(const ir::Function& function) {
  // No pointer is `restrict`: the compiler would then move its loads above `await_launches`.
  Texts parameters;
  for (int id = 0; id < count(function.memories); ++id) {
    const ir::Memory& memory = function.memories[id];
    if (memory.space != ir::Space::global) continue;
    parameters.push_back(fmt::format("{}{}* b{}", memory.writable ? "" : "const ",
                                     simt::stored_type_name(memory.dtype), id));
  }
  for (int i = 0; i < count(function.symbols); ++i) parameters.push_back(fmt::format("i64 s{}", i));
  for (int i = 0; i < count(function.tensor_maps); ++i) {
    parameters.push_back(fmt::format("const __grid_constant__ TensorMap m{}", i));
  }
  return fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}{}){}\n{}({})",
      function.block[0] * function.block[1] * function.block[2],
      function.resident_blocks > 0 ? fmt::format(", {}", function.resident_blocks) : "",
      function.cluster > 1 ? fmt::format(" __cluster_dims__({}, 1, 1)", function.cluster) : "",
      function.name, join(parameters));
}

}  // namespace

std::string_view simt_type_definitions() { return simt_types; }

std::string SimtDialect::lane(const ir::Expr& leaf, int lane) {
  const bool is_named = leaf->op == ir::Op::value || leaf->op == ir::Op::variable;
  // What is left is a constant, a symbol or the counter of a loop.
  if (!is_named || !values_.contains(leaf->id)) return CPrinter::operand(leaf);
  return values_.at(leaf->id).lanes.at(leaf->lanes == 1 ? 0 : lane);
}

Texts SimtDialect::lanes(const ir::Expr& leaf) {
  return leaf->lanes == 1 ? Texts{lane(leaf)} : values_.at(leaf->id).lanes;
}

Texts SimtDialect::words(const ir::Expr& leaf) {
  if (leaf->lanes > 1 && !values_.at(leaf->id).words.empty()) {
    return values_.at(leaf->id).words;
  }
  const int per_word = lanes_per_word(leaf->dtype);
  Texts result;
  for (int i = 0; i < leaf->lanes; ++i) {
    const std::string bits = simt::to_bits(lane(leaf, i), leaf->dtype);
    if (per_word == 2 && i % 2 == 1 && halves_.contains(lane(leaf, i - 1)) &&
        halves_.contains(lane(leaf, i))) {
      result.back() = pair(halves_.at(lane(leaf, i - 1)), halves_.at(lane(leaf, i)));
    } else if (i % per_word == 0) {
      result.push_back(per_word == 1 ? bits : "(u32)" + bits);
    } else {
      result.back() += fmt::format(" | (u32){} << {}", bits, i % per_word * 32 / per_word);
    }
  }
  return result;
}

std::string SimtDialect::pair(const Half& low, const Half& high) {
  return fmt::format("({} {}) | ({} {})", low.word, low.is_high ? ">> 16" : "& 0xffff", high.word,
                     high.is_high ? "& 0xffff0000" : "<< 16");
}

void SimtDialect::alias(const ir::Expr& result, Texts lanes) {
  values_[result->id] = {std::move(lanes), {}};
}

void SimtDialect::alias_words(const ir::Expr& result, Texts words) {
  const int per_word = lanes_per_word(result->dtype);
  Texts lanes;
  for (int i = 0; i < result->lanes; ++i) {
    const std::string& word = words.at(i / per_word);
    const int shift = i % per_word * 32 / per_word;
    lanes.push_back(
        simt::from_bits(shift == 0 ? word : fmt::format("({} >> {})", word, shift), result->dtype));
    if (per_word == 2) halves_[lanes.back()] = {word, shift != 0};
  }
  values_[result->id] = {std::move(lanes), std::move(words)};
}

Texts SimtDialect::declare_registers(const ir::Expr& result, std::string_view type,
                                     const Texts& values) {
  Texts names, parts;
  for (int i = 0; i < count(values); ++i) {
    names.push_back(values.size() == 1 ? fmt::format("v{}", result->id)
                                       : fmt::format("v{}_{}", result->id, i));
    parts.push_back(fmt::format("{} = {}", names.back(), values[i]));
  }
  line(fmt::format("{} {};", type, join(parts)));
  return names;
}

void SimtDialect::define(const ir::Expr& result, const Texts& lanes) {
  alias(result, declare_registers(result, name_of(result->dtype), lanes));
}

void SimtDialect::define_words(const ir::Expr& result, const Texts& words) {
  alias_words(result, declare_registers(result, "u32", words));
}

Texts SimtDialect::registers(const ir::Expr& value) {
  return is_packed(value) ? words(value) : lanes(value);
}

std::string SimtDialect::temporary() { return fmt::format("t{}", temporaries_++); }

std::string SimtDialect::pointer(int id, const std::string& offset) {
  return fmt::format("{} + {}", memory(id), offset);
}

Texts SimtDialect::rearranged(const ir::Expr& expr) {
  const ir::Exprs& args = expr->args;
  Texts lanes;
  for (int i = 0; i < expr->lanes; ++i) {
    switch (expr->op) {
      case ir::Op::splat: lanes.push_back(lane(args[0])); break;
      case ir::Op::ramp: lanes.push_back(simt::literal(expr->dtype, {i})); break;
      case ir::Op::extract: lanes.push_back(lane(args[0], expr->id)); break;
      case ir::Op::vector: lanes.push_back(lane(args[i])); break;
      default: {
        const int from = static_cast<int>(args[2 + i]->low);
        const int width = args[0]->lanes;
        lanes.push_back(lane(args[from / width], from % width));
      }
    }
  }
  return lanes;
}

std::string SimtDialect::type(DType dtype, int /*lanes*/) { return std::string(name_of(dtype)); }

std::string SimtDialect::literal(const ir::Expr& constant) {
  return simt::literal(constant->dtype, constant->scalar);
}

std::string SimtDialect::operation(const ir::Expr& expr, const ir::Expr& result) {
  Texts operands;
  for (const ir::Expr& arg : expr->args) operands.push_back(operand(arg));
  return simt::compute(expr, result, operands, fast_math_ || function().narrow_results);
}

void SimtDialect::let(const ir::Expr& result, const ir::Expr& expr) {
  if (is_leaf(expr->op)) return declare(result, expr);
  if (expr->op == ir::Op::load) return load(result, expr);
  const ir::Exprs& args = expr->args;
  if (expr->op > ir::Op::load) {
    const bool may_change =
        (expr->uses & ir::uses_value) != 0 && !ir::collect(args, ir::Op::variable).empty();
    return may_change ? define(result, rearranged(expr)) : alias(result, rearranged(expr));
  }
  Texts parts;
  const int per_word = lanes_per_word(result->dtype);
  if (expr->op == ir::Op::cast && args[0]->dtype == f32 &&
      (is_half(result->dtype) || is_byte(result->dtype)) && result->lanes % per_word == 0) {
    const Texts sources = lanes(args[0]);
    for (auto first = sources.begin(); first != sources.end(); first += per_word) {
      parts.push_back(
          fmt::format("pack_{}({})", name_of(result->dtype), join({first, first + per_word})));
    }
    return define_words(result, parts);
  }
  if (expr->op == ir::Op::cast && result->dtype == f32 && is_byte(args[0]->dtype) &&
      result->lanes % register_bytes == 0) {
    for (const std::string& word : words(args[0])) {
      for (int i = 0; i < register_bytes; ++i)
        parts.push_back(fmt::format("unpack_{}({}, {})", name_of(args[0]->dtype), word, i));
    }
    return define(result, parts);
  }
  for (lane_ = 0; lane_ < result->lanes; ++lane_) parts.push_back(operation(expr, result));
  lane_ = 0;
  define(result, parts);
}

void SimtDialect::declare(const ir::Expr& variable, const ir::Expr& initial) {
  if (is_packed(variable)) return define_words(variable, words(initial));
  define(variable, lanes(initial));
}

void SimtDialect::assign(const ir::Expr& variable, const ir::Expr& value) {
  Texts parts = registers(variable);
  const Texts sources = registers(value);
  for (int i = 0; i < count(parts); ++i) parts[i] += " = " + sources.at(i);
  line(join(parts) + ";");
}

void SimtDialect::begin_function() {
  FRIT_ASSERT(function().shared_bytes <= target_.shared_bytes);
  values_.clear();
  halves_.clear();
  temporaries_ = 0;
  line(heading_of(function()) + " {");
  begin_body();
  for (int id = 0; id < count(function().memories); ++id) {
    const ir::Memory& place = function().memories[id];
    const std::string_view element = simt::stored_type_name(place.dtype);
    if (place.space == ir::Space::shared) {
      line(fmt::format("  {0}* {1} = ({0}*)(shared + {2});", element, memory(id), place.offset));
    } else if (place.space == ir::Space::local) {
      line(fmt::format("  __align__({}) {} {}[{}];", place.alignment, element, memory(id),
                       place.size));
    }
  }
}

}  // namespace frit::codegen
