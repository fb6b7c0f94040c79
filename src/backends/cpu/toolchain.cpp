#include "backends/cpu/toolchain.hpp"

#include <array>

#include "backends/cpu/compiler.hpp"
#include "support/error.hpp"

namespace frit::foreign {
namespace {

constexpr const char* cpu_entry = "frit_entry";

/// CUDA's names, so that one source can serve both. The threads of a block run one after another.
constexpr std::string_view cpu_prelude = R"(#define __global__
#define __device__ static
typedef struct { int x, y, z; } frit_dim3;
static _Thread_local frit_dim3 gridDim, blockDim, blockIdx, threadIdx;
static _Thread_local void* frit_shared;
)";

constexpr std::string_view cpu_entry_source = R"(
#line 1 "launch"
#pragma GCC diagnostic error "-Wconversion"
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
#pragma GCC diagnostic error "-Wint-conversion"
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
void {0}(const long long* frit_arguments, long long frit_task, char* frit_scratch) {{
  const long long* frit_sizes = frit_arguments + {1};
  gridDim = (frit_dim3){{(int)frit_sizes[0], (int)frit_sizes[1], (int)frit_sizes[2]}};
  blockDim = (frit_dim3){{(int)frit_sizes[3], (int)frit_sizes[4], (int)frit_sizes[5]}};
  blockIdx = (frit_dim3){{(int)(frit_task % gridDim.x), (int)(frit_task / gridDim.x % gridDim.y),
                         (int)(frit_task / gridDim.x / gridDim.y)}};
  frit_shared = frit_scratch;
  for (threadIdx.z = 0; threadIdx.z < blockDim.z; ++threadIdx.z)
    for (threadIdx.y = 0; threadIdx.y < blockDim.y; ++threadIdx.y)
      for (threadIdx.x = 0; threadIdx.x < blockDim.x; ++threadIdx.x) {2}({3});
}}
)";

std::string entry_source(const std::string& name, const ArgumentTypes& types) {
  static constexpr std::array c_types{
      "_Bool",          "signed char",    "short",    "int",           "long",
      "unsigned char",  "unsigned short", "unsigned", "unsigned long", "unsigned short",
      "unsigned short", "float",          "double"};
  std::string arguments;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const std::optional<DType>& dtype = types[i].dtype;
    const char* type = dtype ? c_types.at(static_cast<std::size_t>(*dtype)) : "void";
    arguments += fmt::format("{}*({}{} const*)(frit_arguments + {})", i == 0 ? "" : ", ", type,
                             types[i].pointer ? "*" : "", i);
  }
  return fmt::format(fmt::runtime(cpu_entry_source), cpu_entry, types.size(), name, arguments);
}

class CToolchain final : public Toolchain {
 public:
  explicit CToolchain(Target target) : target_(std::move(target)) {}

  [[nodiscard]] bool is_binary(std::string_view code, const std::string& name) const override {
    if (Toolchain::is_binary(code, name))
      refuse("the kernel '{}' is a binary or PTX, and cpu takes C source", name);
    return false;
  }

  /// The entry point that is added to the source unpacks the arguments.
  [[nodiscard]] bool depends_on_arguments() const override { return true; }

  [[nodiscard]] Binary build(const UserKernel& kernel,
                             const std::optional<ArgumentTypes>& types) const override {
    const std::string entry = types
                                  ? entry_source(kernel.name, *types)
                                  : fmt::format("void* {} = (void*){};\n", cpu_entry, kernel.name);
    return {codegen::build_cpu(std::string(cpu_prelude) + kernel.code + entry, target_, false),
            cpu_entry};
  }

 private:
  Target target_;
};

}  // namespace

std::unique_ptr<Toolchain> c_toolchain(const Target& target) {
  return std::make_unique<CToolchain>(target);
}

}  // namespace frit::foreign
