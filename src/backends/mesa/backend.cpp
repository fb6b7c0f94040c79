#include "backends/mesa/backend.hpp"

#include <fmt/format.h>

#include "backends/mesa/loop_records.hpp"
#include "backends/mesa/mesa_plugin.hpp"
#include "passes/passes.hpp"
#include "schedule/cpu/cpu.hpp"
#include "schedule/gpu/gpu.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

using Functions = std::vector<const ir::Function*>;

std::string request_for(const Functions& functions, bool fast_math) {
  plan::LoopUnit unit{.fast_math = fast_math};
  for (const ir::Function* function : functions) unit.functions.push_back(*function);
  return plan::encode_unit(std::move(unit));
}

std::string print(const Functions& functions, const Target& target, bool fast_math) {
  return ask_mesa("print", target.name, request_for(functions, fast_math));
}

std::string assemble(const Functions& functions, const Target& target, bool fast_math) {
  return ask_mesa("compile", target.name, request_for(functions, fast_math));
}

/// Here a refusal can still name the operators. What is constant is computed on the host.
void refuse_f64(const ir::Program& program, const Target& target) {
  for (const ir::Kernel& kernel : program.kernels) {
    if (kernel.origins.empty() || program.buffers[kernel.stores.at(0).buffer].constant) continue;
    ir::visit(kernel.expressions(), [&](const ir::Expr& expr) {
      if (expr->dtype != f64) return;
      refuse("{} has no f64, which {} needs; export the model in f32, with fixed sizes",
             target.name, fmt::join(kernel.origins, " or "));
    });
  }
}

void prepare_with_images(ir::Program& program, const Target& target) {
  // An Adreno's 256 constant vectors hold two addresses each, and also the code's own numbers.
  constexpr int most_adreno_buffers = 128;
  schedule::gpu::schedule(program, target);
  passes::remove_dead_code(program);
  if (!target.has_f64) refuse_f64(program, target);
  if (target.family == Family::adreno) passes::pool_operands(program, most_adreno_buffers);
  schedule::gpu::place_images(program, target);
}

}  // namespace

const Backend& mesa_backend(const Target& target) {
  static constexpr Backend cpu{schedule::cpu::prepare, schedule::cpu::lower, print, nullptr,
                               assemble};
  static constexpr Backend gpu{prepare_with_images, schedule::gpu::lower, print, nullptr, assemble};
  return target.family == Family::cpu ? cpu : gpu;
}

}  // namespace frit
