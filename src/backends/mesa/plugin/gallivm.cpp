#include "backends/mesa/plugin/compilers.hpp"

namespace frit::mesa {
namespace {

// From llvm-c.
constexpr int aggressive = 3, position_independent = 2, small_code_model = 3, object_file = 1;
constexpr unsigned function_attributes = ~0U;
constexpr const char* triple = "x86_64-unknown-linux-gnu";

enum Buffer : std::uint8_t { argument_table, scratch_memory, buffers };

/// An lp_type of f32 lanes that keep their NaNs and signed zeros.
std::uint64_t lane_type(int lanes) {
  constexpr std::uint64_t floating = 1, has_sign = 4, keeps_zeros = 16, keeps_nans = 32;
  return floating | has_sign | keeps_zeros | keeps_nans | 32U << 6 |
         static_cast<std::uint64_t>(lanes) << 32;
}

class Gallivm final : public Compiler {
 public:
  explicit Gallivm(Target target) : target_(std::move(target)) {
    call<bool>("lp_build_init");
    field<void*>(&owner_, 0) = context_;
    state_ = call("gallivm_create", "frit", &owner_, nullptr);
    if (state_ == nullptr) fail("gallivm did not start");
    module_ = field<void*>(state_, gallivm_module);
    builder_ = field<void*>(state_, gallivm_builder);
  }

  std::unique_ptr<Shader> translate(const ir::Function& function, bool fast_math) override {
    auto result = std::make_unique<Shader>(function.name, &options_);
    Shader& shader = *result;
    const auto base = [&](Buffer which) {
      return shader.intrinsic("load_const_buf_base_addr_lvp", {shader.integer(which)}, {0, 64});
    };
    const auto argument = [&](int position) {
      Value place =
          shader.alu("iadd", {base(argument_table), shader.integer(int64_t{8} * position, 64)});
      return shader.intrinsic("load_global", {place}, {1, 64}, {{index_alignment, 8}});
    };
    emit(shader, function, target_, fast_math, {argument, [&] { return base(scratch_memory); }});
    return result;
  }

  /// The function is a device::cpu::Entry.
  void add(const ir::Function& function, Shader& shader) override {
    void* word = call("LLVMInt32TypeInContext", context_);
    void* pointer = call("LLVMPointerTypeInContext", context_, 0U);
    std::array parameters{pointer, call("LLVMInt64TypeInContext", context_), pointer};
    void* entry = call("LLVMAddFunction", module_, function.name.c_str(),
                       call("LLVMFunctionType", call("LLVMVoidTypeInContext", context_),
                            parameters.data(), 3U, 0));
    // Nothing is linked in, so a loop must not become a call of memset.
    call<void>("LLVMAddAttributeAtIndex", entry, function_attributes,
               call("LLVMCreateStringAttribute", context_, "no-builtins", 11U, "", 0U));
    call<void>("LLVMPositionBuilderAtEnd", builder_,
               call("LLVMAppendBasicBlockInContext", context_, entry, ""));

    constexpr unsigned slots = gallivm_buffer_size / sizeof(void*);
    void* table =
        call("LLVMBuildAlloca", builder_, call("LLVMArrayType", pointer, slots * buffers), "");
    for (const Buffer which : {argument_table, scratch_memory}) {
      void* index = call("LLVMConstInt", word, std::uint64_t{slots} * which, 0);
      call("LLVMBuildStore", builder_,
           call("LLVMGetParam", entry, which == argument_table ? 0U : 2U),
           call("LLVMBuildGEP2", builder_, pointer, table, &index, 1U, ""));
    }
    Record<gallivm_values_size> values;
    void** block = &field<void*>(&values, gallivm_values_block);
    block[0] = call("LLVMBuildTrunc", builder_, call("LLVMGetParam", entry, 1U), word, "");
    block[1] = block[2] = call("LLVMConstNull", word);

    const unsigned lanes = field<std::uint16_t>(shader.get(), shader_block);
    const std::uint64_t type = lane_type(static_cast<int>(lanes));
    Record<gallivm_mask_size> mask;
    call<void>("lp_build_mask_begin", &mask, state_, type,
               call("LLVMConstAllOnes", call("LLVMVectorType", word, lanes)));
    Record<gallivm_parameters_size> given;
    field<std::uint64_t>(&given, gallivm_parameters_type) = type;
    field<void*>(&given, gallivm_parameters_mask) = &mask;
    field<void*>(&given, gallivm_parameters_buffers) = table;
    field<void*>(&given, gallivm_parameters_values) = &values;
    // The shader is in the form that gallivm's own passes would leave, and LLVM optimises better.
    call<void>("lp_build_nir_soa_func", state_, shader.get(), shader.function(), &given, nullptr);
    call("lp_build_mask_end", &mask);
    call("LLVMBuildRetVoid", builder_);
    unmask(entry, builder_);
  }

  MachineCode finish() override {
    void* processor = nullptr;
    char* message = nullptr;
    if (call<int>("LLVMGetTargetFromTriple", triple, &processor, &message) != 0)
      fail("LLVM: {}", message);
    void* machine = call("LLVMCreateTargetMachine", processor, triple, "x86-64-v3", "", aggressive,
                         position_independent, small_code_model);
    call<void>("LLVMSetTarget", module_, triple);
    call<void>("LLVMSetModuleDataLayout", module_, call("LLVMCreateTargetDataLayout", machine));
    constexpr const char* passes =
        "function(sroa,sccp,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,vector-combine,"
        "early-cse,"
        "simplifycfg,instcombine<no-verify-fixpoint>,loop-mssa(licm),adce,simplifycfg)";
    if (void* error =
            call("LLVMRunPasses", module_, passes, machine, call("LLVMCreatePassBuilderOptions")))
      fail("LLVM: {}", call<const char*>("LLVMGetErrorMessage", error));
    void* buffer = nullptr;
    if (call<int>("LLVMTargetMachineEmitToMemoryBuffer", machine, module_, object_file, &message,
                  &buffer) != 0)
      fail("LLVM: {}", message);
    return {std::string(call<const char*>("LLVMGetBufferStart", buffer),
                        call<std::size_t>("LLVMGetBufferSize", buffer))};
  }

 private:
  Target target_;
  Record<compiler_options_size> options_;
  Record<gallivm_context_size> owner_;
  void* context_ = call("LLVMContextCreate");
  void *state_ = nullptr, *module_ = nullptr, *builder_ = nullptr;
};

}  // namespace

std::unique_ptr<Compiler> open_gallivm(const Target& target) {
  return std::make_unique<Gallivm>(target);
}

}  // namespace frit::mesa
