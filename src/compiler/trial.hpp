#pragma once

#include "ir/layout.hpp"
#include "plan/options.hpp"
#include "plan/plan.hpp"

namespace frit::trial {

/// Memory of its own for running a graph's executables, so that a trial run changes nothing else.
class Trial {
 public:
  Trial(const ir::Graph& graph, ir::Layouts layouts, std::shared_ptr<device::Device> device,
        ir::SymbolValues symbols, const std::vector<ir::Array>& inputs);

  void run(plan::Executable& executable);
  plan::Profile profile(plan::Executable& executable) {
    return executable.profile(addresses_, symbols_);
  }
  /// The outputs of the last run.
  [[nodiscard]] std::vector<ir::Array> outputs() const;

 private:
  std::shared_ptr<device::Device> device_;
  ir::Layouts layouts_;
  ir::SymbolValues symbols_;
  std::size_t inputs_;
  std::vector<ir::Array> arguments_;                     ///< types and shapes alone
  std::vector<std::pair<std::size_t, ir::Shape>> late_;  ///< the outputs that a run sizes
  std::vector<device::Memory> memory_;
  std::vector<std::byte*> addresses_;
};

/// Sizes at their typical values or lower bounds, though not 0; run-time scalars at 0.
ir::SymbolValues typical_symbols(const ir::Graph& graph, bool largest);
/// Seeded floats in [-1, 1); integers and bools are 0 or 1, which most indices and masks can be.
/// Whether a part of `whole` may run at its largest typical sizes, given all that is known of them.
bool serves_typical_sizes(const ir::Graph& part, const ir::Graph& whole, ir::Exprs assumptions);
std::vector<ir::Array> typical_inputs(const ir::Graph& graph, const ir::SymbolValues& symbols);

/// The elements of a tensor in device memory.
ir::Array download_strided(device::Device& device, const std::byte* first, DType dtype,
                           const std::vector<int64_t>& shape, const std::vector<int64_t>& strides);

/// The relative L2 error; infinite if a NaN or an infinity differs.
double relative_error(const ir::Array& actual, const ir::Array& expected);
/// The relative error up to which two ways of computing a whole graph count as agreeing.
double tolerance_for(const ir::Graph& graph, const CompileOptions& options);

}  // namespace frit::trial
