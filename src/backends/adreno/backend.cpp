#include "backends/adreno/backend.hpp"

#include <fmt/format.h>

#include "backends/adreno/adreno_device.hpp"
#include "backends/adreno/target.hpp"
#include "backends/mesa/backend.hpp"
#include "backends/mesa/ir3_bundle.hpp"
#include "passes/passes.hpp"
#include "schedule/gpu/gpu.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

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

class AdrenoBackend final : public mesa::MesaBackend {
 public:
  AdrenoBackend() : MesaBackend(mesa::ir3) {}

  [[nodiscard]] std::string_view name() const override { return "adreno"; }

  [[nodiscard]] std::vector<Target> targets() const override {
    return {device::adreno::a630_target()};
  }

  [[nodiscard]] std::vector<std::string> list_devices() const override {
    return device::adreno::list_gpus();
  }
  [[nodiscard]] std::shared_ptr<device::Device> open(int index, int /*threads*/) const override {
    return device::adreno::open_gpu(index);
  }

  [[nodiscard]] passes::Pipeline schedule(const Target& target,
                                          const schedule::Options& options) const override {
    // The 256 constant vectors hold two addresses each, and also the code's own numbers.
    constexpr int most_buffers = 128;
    passes::Pipeline pipeline = Backend::schedule(target, options);
    pipeline.push_back({"remove_dead_code", passes::remove_dead_code});
    pipeline.push_back({"refuse_f64", [&](ir::Program& p) { refuse_f64(p, target); }});
    pipeline.push_back(
        {"pool_operands", [](ir::Program& p) { passes::pool_operands(p, most_buffers); }});
    pipeline.push_back(
        {"place_images", [&](ir::Program& p) { schedule::gpu::place_images(p, target); }});
    return pipeline;
  }
  [[nodiscard]] passes::LoopPasses legalization(const Target& target,
                                                bool fast_math) const override {
    passes::LoopPasses list = passes::to_simple_scalars(
        target.has_f64,
        fast_math ? passes::NativeExp::always : passes::NativeExp::for_narrow_results);
    list.insert(list.begin(), passes::limit_images(ir3_bundle::most_images));
    return list;
  }

  [[nodiscard]] std::string disassemble(std::string_view binary,
                                        const Target& /*target*/) const override {
    return mesa::ask_plugin(mesa::ir3, "disassemble", binary);
  }
};

}  // namespace

const Backend& adreno_backend() {
  static const Backend& backend = *new AdrenoBackend();
  return backend;
}

}  // namespace frit
