#include "backends/cuda/writer.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::codegen::cuda {
namespace {

constexpr int register_bytes = 4;

int lanes_per_word(DType dtype) {
  return std::max(1, register_bytes / static_cast<int>(size_of(dtype)));
}

}  // namespace

void Writer::line(std::string_view text) {
  text_.append(2 * static_cast<std::size_t>(depth_), ' ').append(text).push_back('\n');
}

void Writer::open(std::string_view heading) {
  line(fmt::format("{} {{", heading));
  ++depth_;
}

void Writer::close() {
  --depth_;
  line("}");
}

std::string Writer::lane(const ir::Expr& operand, int lane) const {
  if (operand->op == ir::Op::constant) return literal(operand->dtype, operand->scalar);
  if (operand->op == ir::Op::symbol) {
    const ir::Exprs& symbols = function_.symbols;
    return fmt::format("s{}", std::ranges::find(symbols, operand) - symbols.begin());
  }
  return values_.at(operand->id).lanes.at(operand->lanes == 1 ? 0 : lane);
}

Texts Writer::lanes(const ir::Expr& operand) const {
  return operand->lanes == 1 ? Texts{lane(operand)} : values_.at(operand->id).lanes;
}

Texts Writer::words(const ir::Expr& operand) const {
  if (operand->lanes > 1 && !values_.at(operand->id).words.empty()) {
    return values_.at(operand->id).words;
  }
  const int per_word = lanes_per_word(operand->dtype);
  Texts result;
  for (int i = 0; i < operand->lanes; ++i) {
    const std::string bits = to_bits(lane(operand, i), operand->dtype);
    if (i % per_word == 0) {
      result.push_back(per_word == 1 ? bits : "(u32)" + bits);
    } else {
      result.back() += fmt::format(" | (u32){} << {}", bits, i % per_word * 32 / per_word);
    }
  }
  return result;
}

void Writer::alias(const ir::Expr& result, Texts lanes) {
  values_[result->id] = {std::move(lanes), {}};
}

void Writer::alias_words(const ir::Expr& result, Texts words) {
  const int per_word = lanes_per_word(result->dtype);
  Texts lanes;
  for (int i = 0; i < result->lanes; ++i) {
    const std::string& word = words.at(i / per_word);
    const int shift = i % per_word * 32 / per_word;
    lanes.push_back(
        from_bits(shift == 0 ? word : fmt::format("({} >> {})", word, shift), result->dtype));
  }
  values_[result->id] = {std::move(lanes), std::move(words)};
}

Texts Writer::declare(const ir::Expr& result, std::string_view type, const Texts& values) {
  Texts names, parts;
  for (int i = 0; i < count(values); ++i) {
    names.push_back(values.size() == 1 ? fmt::format("v{}", result->id)
                                       : fmt::format("v{}_{}", result->id, i));
    parts.push_back(fmt::format("{} = {}", names.back(), values[i]));
  }
  line(fmt::format("{} {};", type, join(parts)));
  return names;
}

void Writer::define(const ir::Expr& result, const Texts& lanes) {
  alias(result, declare(result, type_name(result->dtype), lanes));
}

void Writer::define_words(const ir::Expr& result, const Texts& words) {
  alias_words(result, declare(result, "u32", words));
}

bool Writer::is_packed(const ir::Expr& value) {
  return is_half(value->dtype) && value->lanes % 2 == 0;
}

Texts Writer::registers(const ir::Expr& value) const {
  return is_packed(value) ? words(value) : lanes(value);
}

std::string Writer::temporary() { return fmt::format("t{}", temporaries_++); }

std::string Writer::pointer(int memory, const std::string& offset) {
  return fmt::format("b{} + {}", memory, offset);
}

std::string Writer::shared_address(int memory, const ir::Expr& offset) const {
  const ir::Memory& place = function_.memories.at(memory);
  return fmt::format("base + {} + (u32){} * {}", place.offset, lane(offset), size_of(place.dtype));
}

std::string Assembly::output(std::string_view constraint, const std::string& name) {
  FRIT_ASSERT(inputs_.empty());
  outputs_.push_back(fmt::format("\"{}\"({})", constraint, name));
  return fmt::format("%{}", outputs_.size() - 1);
}

std::string Assembly::input(std::string_view constraint, const std::string& value) {
  const char* cast = constraint == "r" ? "(u32)" : constraint == "h" ? "(u16)" : "";
  inputs_.push_back(fmt::format("\"{}\"({}({}))", constraint, cast, value));
  return fmt::format("%{}", outputs_.size() + inputs_.size() - 1);
}

std::string Assembly::outputs(std::string_view constraint, const Texts& names) {
  Texts list;
  for (const std::string& name : names) list.push_back(output(constraint, name));
  return "{" + join(list) + "}";
}

std::string Assembly::inputs(std::string_view constraint, const Texts& values) {
  Texts list;
  for (const std::string& value : values) list.push_back(input(constraint, value));
  return "{" + join(list) + "}";
}

std::string Assembly::with_predicate(const std::string& condition, std::string_view code) {
  return fmt::format("{{.reg .pred p; setp.ne.u32 p, {}, 0; {}}}", input("r", condition), code);
}

void Assembly::write(Writer& writer, std::string_view code, bool orders_memory) const {
  writer.line(fmt::format("asm volatile(\"{}\" : {} : {}{});", code, join(outputs_), join(inputs_),
                          orders_memory ? " : \"memory\"" : ""));
}

}  // namespace frit::codegen::cuda
