#include "backends/mesa/plugin/shader.hpp"

#include <unordered_map>
#include <utility>

#include "ir/arithmetic.hpp"

namespace frit::mesa {
namespace {

using Numbers = std::unordered_map<std::string, int>;

/// The entries of a table that starts each one with its name.
Numbers numbers_in(const char* table, int entries, int size) {
  Numbers numbers;
  for (int entry = 0; entry < entries; ++entry)
    numbers[field<const char*>(symbol(table), entry * size)] = entry;
  return numbers;
}

int operation_named(const std::string& name) {
  static const Numbers all = numbers_in("nir_op_infos", operation_count, operation_info_size);
  if (!all.contains(name)) fail("NIR has no operation {}", name);
  return all.at(name);
}

Value define(void* instruction, int offset, int components, int bits) {
  Value result = reinterpret_cast<Value>(&field<char>(instruction, offset));
  call<void>("nir_def_init", instruction, result, components, bits);
  return result;
}

}  // namespace

int bits_of(Value value) { return field<std::uint8_t>(value, value_bits); }
int components_of(Value value) { return field<std::uint8_t>(value, value_components); }
int bits_of(DType dtype) { return dtype == boolean ? 1 : 8 * static_cast<int>(size_of(dtype)); }

Shader::Shader(const std::string& name, const void* options) {
  using Start = Record<builder_size>(int, const void*, const char*, ...);
  builder_ = reinterpret_cast<Start*>(symbol("nir_builder_init_simple_shader"))(
      stage_compute, options, "%s", name.c_str());
  field<bool>(&builder_, builder_exact) = true;
  field<std::uint32_t>(&builder_, builder_float_controls) = keep_special_values;
  field<std::uint32_t>(get(), shader_float_controls) = keep_special_values | round_f16_to_even;
}

Shader::~Shader() { call<void>("ralloc_free", get()); }

void* Shader::release() { return std::exchange(field<void*>(&builder_, builder_shader), nullptr); }

std::string Shader::text() { return call<const char*>("nir_shader_as_str", get(), get()); }

void Shader::insert(void* instruction) {
  call<void>("nir_builder_instr_insert", &builder_, instruction);
}

Value Shader::integer(std::int64_t value, int bits) {
  void* instruction = call("nir_load_const_instr_create", get(), 1, bits);
  const std::uint64_t mask = ~std::uint64_t{0} >> (64 - bits);
  field<std::uint64_t>(instruction, constant_value) = static_cast<std::uint64_t>(value) & mask;
  insert(instruction);
  return reinterpret_cast<Value>(&field<char>(instruction, constant_result));
}

Value Shader::constant(const ir::Expr& constant) {
  const DType dtype = constant->dtype;
  const ir::Scalar pattern =
      is_float(dtype) ? ir::reinterpret(constant->scalar, dtype, unsigned_type(size_of(dtype)))
                      : constant->scalar;
  return integer(pattern.integer, bits_of(dtype));
}

Value Shader::alu(const std::string& operation, Values operands) {
  Value result =
      call<Value>("nir_build_alu_src_arr", &builder_, operation_named(operation), operands.data());
  computes_bytes_ = computes_bytes_ || bits_of(result) == 8;
  return result;
}

Value Shader::component(Value vector, int index) {
  if (components_of(vector) == 1) return vector;
  void* instruction = call("nir_alu_instr_create", get(), operation_named("mov"));
  field<Value>(instruction, alu_sources + source_value) = vector;
  field<std::uint8_t>(instruction, alu_sources + alu_source_swizzle) = index;
  Value result = define(instruction, alu_result, 1, bits_of(vector));
  insert(instruction);
  return result;
}

Value Shader::vector(const Values& parts) {
  return parts.size() == 1 ? parts[0] : alu(fmt::format("vec{}", parts.size()), parts);
}

Value Shader::resized(Value value, int bits, bool has_sign) {
  if (bits_of(value) == bits) return value;
  return alu(fmt::format("{0}2{0}{1}", has_sign ? 'i' : 'u', bits), {value});
}

void* Shader::make_intrinsic(const std::string& name, const Values& operands, Shape shape,
                             const Indices& indices) {
  static const Numbers all =
      numbers_in("nir_intrinsic_infos", intrinsic_count, intrinsic_info_size);
  if (!all.contains(name)) fail("NIR has no intrinsic {}", name);
  void* instruction = call("nir_intrinsic_instr_create", get(), all.at(name));
  field<std::uint8_t>(instruction, intrinsic_components) = shape.components;
  for (int i = 0; i < count(operands); ++i)
    field<Value>(instruction, intrinsic_sources + i * source_size + source_value) = operands[i];
  void* info = &field<char>(symbol("nir_intrinsic_infos"), all.at(name) * intrinsic_info_size);
  for (const auto& [index, value] : indices) {
    const int place = field<std::uint8_t>(info, intrinsic_info_index_map + index);
    FRIT_ASSERT(place > 0);
    (&field<int>(instruction, intrinsic_indices))[place - 1] = value;
  }
  const int fixed = field<std::uint8_t>(info, intrinsic_info_components);
  if (shape.bits > 0)
    define(instruction, intrinsic_result, fixed > 0 ? fixed : shape.components, shape.bits);
  return instruction;
}

Value Shader::intrinsic(const std::string& name, const Values& operands, Shape shape,
                        const Indices& indices) {
  void* instruction = make_intrinsic(name, operands, shape, indices);
  insert(instruction);
  return reinterpret_cast<Value>(&field<char>(instruction, intrinsic_result));
}

Value Shader::declare(int components, int bits, bool is_divergent) {
  void* instruction = make_intrinsic("decl_reg", {}, {0, 32},
                                     {{index_components, components},
                                      {index_bits, bits},
                                      {index_divergent, is_divergent ? 1 : 0}});
  call<void>("nir_builder_instr_insert_at_top", &builder_, instruction);
  Value variable = reinterpret_cast<Value>(&field<char>(instruction, intrinsic_result));
  variables_[variable] = {components, bits};
  return variable;
}

Value Shader::read(Value variable) {
  return intrinsic("load_reg", {variable}, variables_.at(variable));
}

void Shader::write(Value variable, Value value) {
  const int components = components_of(value);
  intrinsic("store_reg", {value, variable}, {components},
            {{index_write_mask, (1 << components) - 1}});
}

void Shader::branch(Value condition, const Body& body, const Body& otherwise) {
  void* statement = call("nir_push_if", &builder_, condition);
  body();
  if (otherwise) {
    call("nir_push_else", &builder_, statement);
    otherwise();
  }
  call<void>("nir_pop_if", &builder_, statement);
}

void Shader::repeat(const std::function<Value()>& body) {
  void* statement = call("nir_push_loop", &builder_);
  branch(alu("inot", {body()}), [&] { insert(call("nir_jump_instr_create", get(), jump_break)); });
  call<void>("nir_pop_loop", &builder_, statement);
}

}  // namespace frit::mesa
