#include "backends/vulkan/writer.hpp"

#include <cstring>

#include "ir/arithmetic.hpp"

namespace frit::codegen::spirv {
namespace {

constexpr std::uint32_t version_1_5 = 0x10500;
constexpr int spirv_word_bytes = 4;

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words text(std::string_view letters) {
  Words words(letters.size() / spirv_word_bytes + 1);
  std::memcpy(words.data(), letters.data(), letters.size());
  return words;
}

}  // namespace

Writer::Writer()
    : main_(fresh()),
      instructions_(fresh()),
      first_block_(fresh()),
      block_(first_block_),
      capabilities_{spv::CapabilityShader, spv::CapabilityPhysicalStorageBufferAddresses} {}

void Writer::append(Words& section, spv::Op op, const Words& operands) {
  section.push_back(static_cast<std::uint32_t>(operands.size() + 1) << spv::WordCountShift | op);
  section.insert(section.end(), operands.begin(), operands.end());
}

void Writer::require_extension(std::string_view name) {
  append(extensions_, spv::OpExtension, text(name));
}

void Writer::decorate(Id id, const Words& decoration) {
  append(decorations_, spv::OpDecorate, joined({id}, decoration));
}

void Writer::execution_mode(const Words& mode) {
  append(modes_, spv::OpExecutionMode, joined({main_}, mode));
}

Id Writer::declare(spv::Op op, const Words& operands) {
  Id& id = declared_[joined({op}, operands)];
  if (id == 0) append(globals_, op, joined({id = fresh()}, operands));
  return id;
}

Id Writer::declare_constant(spv::Op op, Id type, const Words& operands) {
  Id& id = declared_[joined({op, type}, operands)];
  if (id == 0) append(globals_, op, joined({type, id = fresh()}, operands));
  return id;
}

Id Writer::type(DType dtype) {
  const auto bytes = static_cast<std::uint32_t>(size_of(dtype));
  if (dtype == boolean) return declare(spv::OpTypeBool, {});
  if (is_float(dtype) && !is_half(dtype)) return float_type(static_cast<int>(bytes));
  if (bytes != spirv_word_bytes)
    require(bytes == 1   ? spv::CapabilityInt8
            : bytes == 2 ? spv::CapabilityInt16
                         : spv::CapabilityInt64);
  return declare(spv::OpTypeInt, {8 * bytes, 0});
}

Id Writer::float_type(int bytes) {
  if (bytes != spirv_word_bytes)
    require(bytes == 2 ? spv::CapabilityFloat16 : spv::CapabilityFloat64);
  float_bytes_ |= bytes;
  return declare(spv::OpTypeFloat, {static_cast<std::uint32_t>(8 * bytes)});
}

Id Writer::carrier(int bytes) {
  if (bytes <= spirv_word_bytes) return type(unsigned_type(bytes));
  return declare(spv::OpTypeVector,
                 {type(u32), static_cast<std::uint32_t>(bytes / spirv_word_bytes)});
}

Id Writer::pointer(spv::StorageClass storage, Id pointee) {
  return declare(spv::OpTypePointer, {storage, pointee});
}

Id Writer::block_of(Id member) {
  const Id before = next_id_;
  const Id structure = declare(spv::OpTypeStruct, {member});
  if (structure < before) return structure;
  decorate(structure, {spv::DecorationBlock});
  append(decorations_, spv::OpMemberDecorate, {structure, 0, spv::DecorationOffset, 0});
  return structure;
}

Id Writer::constant(DType dtype, ir::Scalar scalar) {
  if (dtype == boolean)
    return declare_constant(scalar.integer != 0 ? spv::OpConstantTrue : spv::OpConstantFalse,
                            type(dtype), {});
  const std::size_t bytes = size_of(dtype);
  const auto bits =
      static_cast<std::uint64_t>(ir::reinterpret(scalar, dtype, unsigned_type(bytes)).integer);
  Words words{static_cast<std::uint32_t>(bits)};
  if (bytes > spirv_word_bytes) words.push_back(static_cast<std::uint32_t>(bits >> 32));
  return declare_constant(spv::OpConstant, type(dtype), words);
}

Id Writer::number(DType dtype, double value) {
  return constant(dtype, ir::convert({.real = value}, f64, dtype));
}

Id Writer::null(Id type) { return declare_constant(spv::OpConstantNull, type, {}); }

Id Writer::variable(spv::StorageClass storage, Id pointee) {
  const Id type = pointer(storage, pointee);
  const Id id = fresh();
  const bool is_local = storage == spv::StorageClassFunction;
  append(is_local ? variables_ : globals_, spv::OpVariable, {type, id, storage});
  if (!is_local) interface_.push_back(id);
  return id;
}

Id Writer::built_in(spv::BuiltIn which, int component) {
  const Id whole = component < 0 ? type(u32) : carrier(3 * spirv_word_bytes);
  Id& input = built_ins_[which];
  if (input == 0)
    decorate(input = variable(spv::StorageClassInput, whole), {spv::DecorationBuiltIn, which});
  const Id value = compute(spv::OpLoad, whole, {input});
  if (component < 0) return value;
  return compute(spv::OpCompositeExtract, type(u32),
                 {value, static_cast<std::uint32_t>(component)});
}

Id Writer::compute(spv::Op op, Id type, const Words& operands) {
  const Id id = fresh();
  append(body_, op, joined({type, id}, operands));
  return id;
}

void Writer::effect(spv::Op op, const Words& operands) { append(body_, op, operands); }

Id Writer::extended(std::uint32_t instruction, Id type, Words operands) {
  operands.insert(operands.begin(), {instructions_, instruction});
  return compute(spv::OpExtInst, type, operands);
}

void Writer::begin_block(Id label) { effect(spv::OpLabel, {block_ = label}); }

void Writer::branch(Id condition, const std::function<void()>& body,
                    const std::function<void()>& otherwise) {
  const Id taken = fresh();
  const Id merge = fresh();
  const Id other = otherwise ? fresh() : merge;
  effect(spv::OpSelectionMerge, {merge, spv::SelectionControlMaskNone});
  effect(spv::OpBranchConditional, {condition, taken, other});
  for (const auto& [label, arm] : {std::pair(taken, &body), {other, &otherwise}}) {
    if (label == merge) continue;
    begin_block(label);
    (*arm)();
    effect(spv::OpBranch, {merge});
  }
  begin_block(merge);
}

void Writer::loop(DType dtype, const std::array<Id, 3>& bounds, spv::LoopControlMask control,
                  const std::function<void(Id)>& body) {
  const auto [begin, end, step] = bounds;
  const auto [before, header, inside, onward, merge, next] =
      std::array{block_, fresh(), fresh(), fresh(), fresh(), fresh()};
  effect(spv::OpBranch, {header});
  begin_block(header);
  const Id counter = compute(spv::OpPhi, type(dtype), {begin, before, next, onward});
  const Id continues = compute(spv::OpSLessThan, type(boolean), {counter, end});
  effect(spv::OpLoopMerge, {merge, onward, control});
  effect(spv::OpBranchConditional, {continues, inside, merge});
  begin_block(inside);
  body(counter);
  effect(spv::OpBranch, {onward});
  begin_block(onward);
  effect(spv::OpIAdd, {type(dtype), next, counter, step});
  effect(spv::OpBranch, {header});
  begin_block(merge);
}

Words Writer::finish(spv::MemoryModel model) {
  const Id nothing = declare(spv::OpTypeVoid, {});
  const Id signature = declare(spv::OpTypeFunction, {nothing});
  Words module{spv::MagicNumber, version_1_5, 0, next_id_, 0};
  const auto add = [&](const Words& section) { module = joined(std::move(module), section); };
  for (const spv::Capability capability : capabilities_)
    append(module, spv::OpCapability, {capability});
  add(extensions_);
  append(module, spv::OpExtInstImport, joined({instructions_}, text("GLSL.std.450")));
  append(module, spv::OpMemoryModel, {spv::AddressingModelPhysicalStorageBuffer64, model});
  append(module, spv::OpEntryPoint,
         joined(joined({spv::ExecutionModelGLCompute, main_}, text("main")), interface_));
  for (const Words* section : {&modes_, &decorations_, &globals_}) add(*section);
  append(module, spv::OpFunction, {nothing, main_, spv::FunctionControlMaskNone, signature});
  append(module, spv::OpLabel, {first_block_});
  add(variables_);
  add(body_);
  append(module, spv::OpReturn, {});
  append(module, spv::OpFunctionEnd, {});
  return module;
}

}  // namespace frit::codegen::spirv
