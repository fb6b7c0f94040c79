#include <algorithm>

#include "backends/mesa/plugin/compilers.hpp"
#include "backends/mesa/plugin/cubin.hpp"
#include "backends/mesa/plugin/sass.hpp"

namespace frit::mesa {
namespace {

constexpr int hopper = 90, ampere = 86;

void* create_compiler(int model) {
  Record<nak_device_size> device;
  field<std::uint8_t>(&device, nak_device_model) = model;
  field<std::uint8_t>(&device, nak_device_warps) = model == 75                      ? 32
                                                   : model % 10 == 0 && model < 120 ? 64
                                                                                    : 48;
  return call("nak_compiler_create", &device);
}

bool multiplies_matrices(const std::vector<ir::Statement>& block) {
  return std::ranges::any_of(block, [](const ir::Statement& statement) {
    return (statement.action == ir::Action::intrinsic &&
            statement.intrinsic == ir::Intrinsic::matrix_multiply) ||
           multiplies_matrices(statement.body) || multiplies_matrices(statement.otherwise);
  });
}

/// Left alone, NAK spends an instruction on each constant offset in shared memory.
void fold_offsets(Shader& shader) {
  constexpr std::uint32_t largest_offset = (1U << 23) - 1;
  Record<offset_options_size> options;
  field<std::uint32_t>(&options, offset_options_shared) = largest_offset;
  field<bool>(&options, offset_options_wrap) = true;
  call<bool>("nir_opt_offsets", shader.get(), &options);
}

/// In place of nak_preprocess_nir. That sees only accesses through variables, and so would decide
/// that the barriers order nothing, after which NAK merges accesses from either side of one.
void preprocess(Shader& shader, void* compiler) {
  call<bool>("nir_lower_reg_intrinsics_to_ssa", shader.get());
  call<void>("nak_optimize_nir", shader.get(), compiler);
  call<bool>("nir_lower_load_const_to_scalar", shader.get());
  call<bool>("nir_lower_compute_system_values", shader.get(), nullptr);
  fold_offsets(shader);
  // NAK holds the size in 16 bits, and only asks whether it is 0.
  auto& shared_bytes = field<std::uint32_t>(shader.get(), shader_shared_bytes);
  shared_bytes = std::min<std::uint32_t>(shared_bytes, UINT16_MAX);
}

class Nak final : public Compiler {
 public:
  explicit Nak(Target target)
      : target_(std::move(target)),
        model_(target_.capability),
        compiler_(create_compiler(model_)),
        matrix_compiler_(model_ == hopper ? create_compiler(ampere) : compiler_) {}

  std::unique_ptr<Shader> translate(const ir::Function& function, bool fast_math) override {
    auto result = std::make_unique<Shader>(function.name, call("nak_nir_options", compiler_));
    Shader& shader = *result;
    field<std::uint32_t>(shader.get(), shader_float_controls) |= keep_subnormals;
    const auto argument = [&](int position) {
      return shader.intrinsic(
          "ldc_nv", {shader.integer(0), shader.integer(first_argument_byte(model_) + 8 * position)},
          {1, 64}, {{index_alignment, 8}});
    };
    emit(shader, function, target_, fast_math,
         {.argument = argument,
          .first_shared_byte = reserved_shared_bytes(model_),
          .refinement = Refinement::fused});
    return result;
  }

  void add(const ir::Function& function, Shader& shader) override {
    void* compiler = multiplies_matrices(function.body) ? matrix_compiler_ : compiler_;
    preprocess(shader, compiler);
    void* binary = call("nak_compile_shader", shader.get(), false, compiler, 0, nullptr);
    if (binary == nullptr) fail("NAK cannot compile the kernel {}", function.name);
    // NAK spills without regard to the stack that CUDA keeps in the same memory.
    if (field<std::uint32_t>(binary, nak_local_bytes) != 0) {
      spilled_.push_back(function.name);
      return call<void>("nak_shader_bin_destroy", binary);
    }
    const std::string_view code(field<const char*>(binary, nak_code),
                                field<std::uint32_t>(binary, nak_code_bytes));
    CubinKernel& kernel =
        kernels_.emplace_back(CubinKernel{.name = function.name,
                                          .sass = finish_sass(code, model_),
                                          .arguments = count(function.symbols),
                                          .registers = field<std::uint8_t>(binary, nak_registers),
                                          .barriers = field<std::uint8_t>(binary, nak_barriers),
                                          .uses_shared = function.shared_bytes > 0});
    for (const ir::Memory& memory : function.memories)
      kernel.arguments += memory.space == ir::Space::global ? 1 : 0;
    call<void>("nak_shader_bin_destroy", binary);
  }

  MachineCode finish() override {
    return {spilled_.empty() ? write_cubin(model_, kernels_) : "", spilled_};
  }

 private:
  Target target_;
  int model_;
  void* compiler_;
  /// For Hopper NAK would read the result of a tensor core after 6 cycles. That takes 24, as on
  /// Ampere, whose latencies NAK knows and whose instructions Hopper has.
  void* matrix_compiler_;
  std::vector<CubinKernel> kernels_;
  std::vector<std::string> spilled_;
};

}  // namespace

std::unique_ptr<Compiler> open_nak(const Target& target) { return std::make_unique<Nak>(target); }

}  // namespace frit::mesa
