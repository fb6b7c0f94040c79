#include "backends/hip/hiprtc.hpp"

#include "backends/hip/rocm.hpp"
#include "codegen/runtime_compiler.hpp"
#include "support/cache.hpp"

namespace frit::codegen::hip {
namespace {

const RuntimeCompiler& hiprtc() {
  // Never unloaded: its own exit handlers run after static destructors.
  static const auto* const instance =
      new RuntimeCompiler({"hiprtc", "hiprtc", "Code", "kernels.hip"}, rocm_libraries("hiprtc"),
                          "install ROCm 6 or 7, or set ROCM_PATH");
  return *instance;
}

}  // namespace

std::string compile_with_hiprtc(const std::string& source, const Target& target) {
  const auto [major, minor] = hiprtc().version();
  return cached(Digest().add("hiprtc").add(major).add(minor).add(target.name).add(source), [&] {
    return hiprtc().compile(source, {"--offload-arch=" + target.name}, target.name);
  });
}

}  // namespace frit::codegen::hip
