#pragma once

#include <map>

#include "backends/vulkan/context.hpp"
#include "device/device.hpp"

namespace frit::device::vulkan {

struct Pipeline {
  Owned<VkPipeline> handle;
  int addresses = 0;  ///< how many of the first arguments are addresses
};

/// The kernels of a module, compiled through a pipeline cache that is kept in frit's own.
class Pipelines final : public Module {
 public:
  Pipelines(const Context& context, std::string_view binary);

  [[nodiscard]] const Pipeline& named(const std::string& name) const;

 private:
  std::map<std::string, Pipeline> pipelines_;
};

}  // namespace frit::device::vulkan
