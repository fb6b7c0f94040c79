#include "codegen/backend.hpp"

#include "schedule/cpu/cpu.hpp"
#include "schedule/gpu/gpu.hpp"
#include "support/error.hpp"

namespace frit {

std::optional<Target> Backend::find_target(std::string_view name) const {
  for (const Target& target : targets()) {
    if (target.name == name) return target;
  }
  return std::nullopt;
}

passes::Pipeline Backend::schedule(const Target& target, const schedule::Options& options) const {
  return (target.is_cpu ? schedule::cpu::schedule : schedule::gpu::schedule)(target, options);
}

ir::Function Backend::lower(const ir::LocalKernel& kernel, const Target& target) const {
  return (target.is_cpu ? schedule::cpu::lower : schedule::gpu::lower)(kernel, target);
}

std::unique_ptr<foreign::Toolchain> Backend::toolchain(const Target& /*target*/,
                                                       const std::string& kernel) const {
  refuse("{} runs only the kernels that frit writes, and not '{}'; use opencl", name(), kernel);
}

}  // namespace frit
