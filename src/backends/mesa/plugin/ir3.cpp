#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

#include "backends/mesa/ir3_bundle.hpp"
#include "backends/mesa/plugin/compilers.hpp"
#include "support/file.hpp"

namespace frit::mesa {
namespace {

constexpr std::uint32_t gpu = 630;

bool may_fold_conversions = true;

bool folds_grid(const ir::Function& function) {
  FRIT_ASSERT(function.grid[1]->high == 1 && function.grid[2]->high == 1);
  return function.grid[0]->high > ir3_bundle::most_groups;
}

int count_arguments(const ir::Function& function) {
  return static_cast<int>(
             std::ranges::count(function.memories, ir::Space::global, &ir::Memory::space)) +
         count(function.symbols);
}

std::vector<ir3_bundle::Image> images_of(const ir::Function& function) {
  std::vector<ir3_bundle::Image> images;
  std::uint32_t argument = 0;
  for (const ir::Memory& memory : function.memories) {
    if (memory.image_width > 0) {
      images.push_back({argument, static_cast<std::uint32_t>(memory.image_width),
                        static_cast<std::uint32_t>(memory.image_height),
                        static_cast<std::uint32_t>(size_of(memory.dtype)),
                        memory.alignment < ir3_bundle::image_alignment});
    }
    if (memory.space == ir::Space::global) ++argument;
  }
  return images;
}

class Ir3 final : public Compiler {
 public:
  explicit Ir3(Target target) : target_(std::move(target)) {
    field<std::uint32_t>(&device_, 0) = gpu;
    Record<ir3_compiler_options_size> options;
    field<bool>(&options, ir3_disable_cache) = true;
    compiler_ =
        call("ir3_compiler_create", nullptr, &device_, call("fd_dev_info_raw", &device_), &options);
  }

  std::unique_ptr<Shader> translate(const ir::Function& function, bool fast_math) override {
    auto result =
        std::make_unique<Shader>(function.name, call("ir3_get_compiler_options", compiler_));
    Shader& shader = *result;
    // Without it, a conversion from an integer rounds towards zero.
    field<std::uint32_t>(shader.get(), shader_float_controls) |= round_f32_to_even;
    const auto argument = [&](int position) {
      return shader.alu("pack_64_2x32", {shader.intrinsic("load_const_ir3", {shader.integer(0)},
                                                          {2, 32}, {{index_base, 2 * position}})});
    };
    Dialect dialect{.argument = argument, .refinement = Refinement::split, .flushes_f16 = true};
    if (!folds_grid(function)) {
      emit(shader, function, target_, fast_math, dialect);
      return result;
    }
    Value group = shader.intrinsic("load_workgroup_id", {}, {0, 32});
    Value rows = shader.alu(
        "imul", {shader.component(group, 1), shader.integer(ir3_bundle::groups_per_row)});
    Value index = shader.alu("iadd", {rows, shader.component(group, 0)});
    Value groups = shader.resized(argument(count_arguments(function)), 32);
    dialect.block_index = index;
    shader.branch(shader.alu("ult", {index, groups}),
                  [&] { emit(shader, function, target_, fast_math, dialect); });
    return result;
  }

  void add(const ir::Function& function, Shader& shader) override {
    ir3_bundle::Kernel kernel{.name = function.name, .images = images_of(function)};
    ir3_bundle::Resources& needs = kernel.resources;
    needs.arguments = count_arguments(function);
    needs.folds_grid = folds_grid(function);
    may_fold_conversions = !shader.computes_bytes();
    Record<ir3_options_size> options;
    call<void>("ir3_const_alloc", options.bytes + ir3_options_constants, ir3_push_constants,
               (needs.arguments + needs.folds_grid + 1) / 2, 1U);
    call<bool>("nir_lower_reg_intrinsics_to_ssa", shader.get());
    call<void>("nir_shader_gather_info", shader.get(), shader.function());
    call<void>("ir3_finalize_nir", compiler_, options.bytes + ir3_options_nir, shader.get());
    void* owner = call("ir3_shader_from_nir", compiler_, shader.release(), &options, nullptr);
    Record<ir3_key_size> key;
    bool is_new = false;
    void* variant = call("ir3_shader_get_variant", owner, &key, false, false, &is_new);
    if (variant == nullptr) fail("ir3 cannot compile the kernel {}", function.name);
    read(variant, kernel);
    needs.shared_bytes = function.shared_bytes;
    kernels_.push_back(std::move(kernel));
    call<void>("ir3_shader_destroy", owner);
  }

  MachineCode finish() override { return {ir3_bundle::join(kernels_)}; }

 private:
  static void read(void* variant, ir3_bundle::Kernel& kernel) {
    const auto word = [&](int offset) { return field<std::uint32_t>(variant, offset); };
    void* constants = field<void*>(variant, ir3_constants);
    if (field<std::uint32_t>(constants, ir3_driver_parameters) != 0)
      fail("ir3 wants values from a Mesa driver for the kernel {}", kernel.name);
    ir3_bundle::Resources& needs = kernel.resources;
    needs.registers = field<std::int8_t>(variant, ir3_last_register) + 1;
    needs.half_registers = field<std::int8_t>(variant, ir3_last_half_register) + 1;
    needs.merged_registers = field<bool>(variant, ir3_merged_registers);
    needs.wide_waves = field<bool>(variant, ir3_wide_waves);
    needs.branch_stack = word(ir3_branch_stack);
    needs.private_bytes = word(ir3_private_bytes);
    needs.private_per_wave = field<bool>(variant, ir3_private_per_wave);
    needs.thread_register = word(ir3_thread_register);
    needs.block_register = word(ir3_block_register);
    needs.constant_vectors = word(ir3_constant_vectors);
    needs.first_immediate_vector = field<std::uint32_t>(constants, ir3_first_free_vector);
    const auto* code = field<const std::uint64_t*>(variant, ir3_code);
    kernel.code.assign(code, code + word(ir3_code_bytes) / sizeof(*code));
    const auto* immediates = field<const std::uint32_t*>(variant, ir3_immediates);
    kernel.immediates.assign(immediates, immediates + word(ir3_immediate_count));
    const auto* images = &field<std::uint8_t>(variant, ir3_texture_images);
    kernel.textures.assign(images, images + field<std::uint8_t>(variant, ir3_texture_count));
  }

  Target target_;
  Record<ir3_device_size> device_;
  void* compiler_ = nullptr;
  std::vector<ir3_bundle::Kernel> kernels_;
};

}  // namespace

/// Mesa calls this in place of its own pass, which folds conversions into arithmetic. That makes
/// invalid code of a 16-bit result that is both widened and cut to a byte, as a stored bool may be.
extern "C" __attribute__((visibility("default"))) bool ir3_cf(void* code, void* variant) {
  static auto* const fold = reinterpret_cast<bool (*)(void*, void*)>(dlsym(RTLD_NEXT, "ir3_cf"));
  return may_fold_conversions && fold(code, variant);
}

std::unique_ptr<Compiler> open_ir3(const Target& target) { return std::make_unique<Ir3>(target); }

std::string disassemble_ir3(std::string_view bundle) {
  Record<ir3_decode_options_size> options;
  field<std::uint32_t>(&options, 0) = gpu;
  field<bool>(&options, ir3_decode_shows_errors) = field<bool>(&options, ir3_decode_labels) = true;
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/listing";
  std::FILE* stream = std::fopen(path.c_str(), "w");
  if (stream == nullptr) fail("cannot write {}", path);
  for (const ir3_bundle::Kernel& kernel : ir3_bundle::split(bundle)) {
    fmt::print(stream, "; kernel {}: {} registers, {} private bytes\n", kernel.name,
               kernel.resources.registers, kernel.resources.private_bytes);
    call<void>("ir3_isa_disasm", kernel.code.data(), 8 * count(kernel.code), stream, &options);
  }
  if (std::fclose(stream) != 0) fail("cannot write {}", path);
  return std::string(MappedFile(path).bytes());
}

}  // namespace frit::mesa
