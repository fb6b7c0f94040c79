#pragma once

#include "backends/vulkan/spirv_bundle.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::codegen::spirv {

/// SPIR-V 1.5 for Vulkan 1.2. The function must be scalarized, with no transcendental operation but
/// a rough exp of f32 and no fmod of floats. Unless it `approximates`, quotients and square roots
/// are refined where the target's are not exact. Refuses loops that the driver would cut short.
spirv_bundle::Shader translate(const ir::Function& function, const Target& target,
                               bool approximates);

}  // namespace frit::codegen::spirv
