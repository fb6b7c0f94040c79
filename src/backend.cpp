#include "backend.hpp"

#include "cuda_backend.hpp"
#include "emit/cpu_source.hpp"
#include "gpu_backend.hpp"
#include "kernel/cpu/cpu.hpp"
#include "mesa_backend.hpp"
#include "support/error.hpp"

namespace frit {

const Backend& backend_for(const Target& target) {
  static constexpr Backend cpu{kernel::cpu::prepare, kernel::cpu::lower, emit::print_cpu,
                               emit::build_cpu};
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
