#pragma once

#include "backends/vulkan/spirv_bundle.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::codegen::spirv {

/// SPIR-V 1.5 for Vulkan 1.2, from a function that has been through passes::to_simple_scalars.
/// Unless it `approximates`, quotients and square roots are refined where the target's are not
/// exact. Refuses loops that the driver would cut short.
spirv_bundle::Shader translate(const ir::Function& function, const Target& target,
                               bool approximates);

}  // namespace frit::codegen::spirv
