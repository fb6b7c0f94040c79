#include "compiler/registry.hpp"

#include "backends/amd/backend.hpp"
#include "backends/cpu/cpu_source.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/mesa/backend.hpp"
#include "backends/opencl/backend.hpp"
#include "backends/vulkan/backend.hpp"
#include "schedule/cpu/cpu.hpp"
#include "support/error.hpp"

namespace frit {

const Backend& backend_for(const Target& target) {
  static constexpr Backend cpu{schedule::cpu::prepare, schedule::cpu::lower, codegen::print_cpu,
                               codegen::build_cpu};
  if (target.through_mesa) return mesa_backend(target);
  switch (target.family) {
    case Family::cpu: return cpu;
    case Family::cuda: return cuda_backend();
    case Family::opencl: return opencl_backend();
    case Family::vulkan: return vulkan_backend();
    case Family::amd:
    case Family::hip: return amd_backend();
    default: refuse("'{}' has no kernels: it interprets the graph", target.name);
  }
}

}  // namespace frit
