#include "backends/amd/compiler.hpp"

#include "backends/amd/prelude.hpp"
#include "codegen/spawned_compiler.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/process.hpp"

namespace frit::codegen::hip {
namespace {

constexpr int oldest_llvm = 19;
constexpr int newest_llvm = 24;

constexpr std::string_view users_prelude = R"hip(struct dim3 { unsigned x, y, z; };
#define FRIT_DIM3(name) (dim3{name##_x(), name##_y(), name##_z()})
#define threadIdx FRIT_DIM3(__builtin_amdgcn_workitem_id)
#define blockIdx FRIT_DIM3(__builtin_amdgcn_workgroup_id)
#define blockDim FRIT_DIM3(__builtin_amdgcn_workgroup_size)
#define FRIT_GRID(d) (__builtin_amdgcn_grid_size_##d() / __builtin_amdgcn_workgroup_size_##d())
#define gridDim (dim3{FRIT_GRID(x), FRIT_GRID(y), FRIT_GRID(z)})
)hip";

std::string find_clang() {
  const std::string chosen = read_environment().clang;
  if (chosen.empty()) return find_llvm_program("clang");
  if (const auto path = find_program(chosen)) return *path;
  refuse("the compiler '{}' that FRIT_CLANG names does not exist", chosen);
}

std::vector<std::string> clang_command(const Target& target) {
  return {find_clang(),
          "-x",
          "hip",
          "--offload-arch=" + target.name,
          "--offload-device-only",
          "--no-gpu-bundle-output",
          "-nogpuinc",
          "-nogpulib",
          "-fuse-cuid=none",
          "-mcode-object-version=5",
          "-O2"};
}

}  // namespace

std::string find_llvm_program(const std::string& name) {
  for (int release = oldest_llvm; release <= newest_llvm; ++release) {
    if (const auto path = find_program(fmt::format("{}-{}", name, release))) return *path;
  }
  if (const auto path = find_program(read_environment().rocm_dir + "/llvm/bin/" + name))
    return *path;
  refuse(
      "AMD GPUs need {0}-{1} or later in PATH, or ROCm's {0}; install clang-{1}, lld-{1} and "
      "llvm-{1}, or name another clang in FRIT_CLANG",
      name, oldest_llvm);
}

std::string compile(const std::string& source, const Target& target) {
  std::vector<std::string> command = clang_command(target);
  // Multiply-adds are fused in the IR, the same way wherever a value occurs.
  command.insert(command.end(), {"-mcumode", "-ffp-contract=off", "-fno-strict-aliasing", "-w",
                                 "-fno-strict-float-cast-overflow", "-fno-math-errno"});
  return spawn_compiler(command, "kernels.hip", source, target);
}

std::string compile_users(const std::string& source, const Target& target) {
  return spawn_compiler(clang_command(target), "kernels.hip",
                        std::string(qualifiers()).append(users_prelude).append(source), target);
}

}  // namespace frit::codegen::hip
