// A plan loaded on a device.
#include <mutex>

#include "compiler/tune.hpp"
#include "runtime/executor.hpp"
#include "runtime/interpreter.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/parallel.hpp"

namespace frit::runtime {
using namespace plan;
namespace {

int64_t as_word(const std::byte* address) { return reinterpret_cast<std::intptr_t>(address); }

class Replay final : public Executable {
 public:
  Replay(const Plan& plan, std::shared_ptr<device::Device> device)
      : device_(std::move(device)),
        sizes_(plan.sizes),
        kernels_(plan.kernels),
        arguments_(plan.inputs + plan.outputs),
        slots_(first_argument_slot + arguments_ + sizes_.size()),
        report_(read_environment().debug >= debug_kernels) {
    arena_ = device_->allocate(plan.arena_bytes);
    if (device_->is_host()) {
      weights_ = std::const_pointer_cast<std::byte>(plan.weights.data);
    } else {
      weights_ = device_->allocate(plan.weights.bytes());
      device_->upload(weights_.get(), plan.weights.data.get(), plan.weights.bytes());
    }
    slots_[arena_slot] = as_word(arena_.get());
    slots_[weights_slot] = as_word(weights_.get());
    std::vector<std::shared_ptr<device::Module>> modules(plan.binaries.size());
    const auto load = [&](int module) { modules[module] = device_->load(plan.binaries[module]); };
    if (device_->compiles_on_load()) {
      parallel_for(count(modules), load);
    } else {
      for (int module = 0; module < count(modules); ++module) load(module);
    }
    recording_ = device_->record(std::move(modules), plan.launches);
  }

  void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) override {
    if (report_) return report(profile(addresses, symbols));
    const std::lock_guard lock(mutex_);
    bind(addresses, symbols);
    recording_->submit(slots_);
  }

  std::vector<double> profile(std::span<std::byte* const> addresses,
                              const ir::SymbolValues& symbols) override {
    const std::lock_guard lock(mutex_);
    bind(addresses, symbols);
    return recording_->profile(slots_);
  }

  [[nodiscard]] const std::vector<KernelInfo>& kernels() const override { return kernels_; }
  [[nodiscard]] const std::byte* arena() const override { return arena_.get(); }

 private:
  void bind(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) {
    FRIT_ASSERT(count(addresses) == arguments_);
    auto slot = slots_.begin() + first_argument_slot;
    for (const std::byte* address : addresses) *slot++ = as_word(address);
    for (const ir::Expr& size : sizes_) *slot++ = ir::evaluate_size(size, symbols);
  }

  void report(const std::vector<double>& seconds) const {
    for (int k = 0; k < count(kernels_); ++k) {
      const double nanoseconds = seconds[k] * 1e9;
      debug_print(fmt::format("{} {:4} {:<40} {:10.1f} us {:9.1f} GFLOP/s {:8.1f} GB/s\n",
                              device_->name(), k, kernels_[k].name, nanoseconds / 1e3,
                              static_cast<double>(kernels_[k].flops) / nanoseconds,
                              static_cast<double>(kernels_[k].bytes) / nanoseconds));
    }
  }

  std::shared_ptr<device::Device> device_;
  ir::Exprs sizes_;
  std::vector<KernelInfo> kernels_;
  int arguments_;
  std::vector<int64_t> slots_;
  bool report_;
  device::Memory arena_, weights_;
  std::unique_ptr<device::Recording> recording_;
  std::mutex mutex_;
};

}  // namespace

std::shared_ptr<Executable> instantiate(const Plan& plan, std::shared_ptr<device::Device> device) {
  return std::make_shared<Replay>(plan, std::move(device));
}

std::shared_ptr<Executable> build_executable(const ir::Graph& graph,
                                             const std::shared_ptr<device::Device>& device,
                                             const CompileRequest& request) {
  if (device->target().interprets) return interpret::make_executable(graph, request.layouts);
  const auto load = [&](const Plan& plan) { return instantiate(plan, device); };
  return load(compile(graph, device->target(),
                      request.options.tune ? tuned(graph, device, request, load) : request));
}

}  // namespace frit::runtime
