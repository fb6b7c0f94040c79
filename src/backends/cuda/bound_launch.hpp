#pragma once

#include "backends/cuda/driver.hpp"
#include "device/device.hpp"

namespace frit::device::cuda {

/// A launch with its words resolved, in the form that the driver takes.
class BoundLaunch {
 public:
  BoundLaunch(Launch launch, FunctionHandle function);
  BoundLaunch(BoundLaunch&&) = default;
  BoundLaunch(const BoundLaunch&) = delete;

  void bind(std::span<const std::int64_t> slots);
  /// The slots that the launch reads, each once.
  [[nodiscard]] std::vector<int> slots() const;
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] const Launch& launch() const { return launch_; }
  [[nodiscard]] const KernelNode& node() const { return node_; }

 private:
  Launch launch_;
  std::vector<std::int64_t> arguments_;
  std::vector<EncodedTensorMap> tensor_maps_;
  std::vector<void*> parameters_;  ///< pointers into `arguments_` and `tensor_maps_`
  KernelNode node_;
};

}  // namespace frit::device::cuda
