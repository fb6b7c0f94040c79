#include "backends/vulkan/backend.hpp"

#include "backends/vulkan/spirv.hpp"
#include "passes/loop/elementary.hpp"
#include "passes/loop/scalarize.hpp"
#include "schedule/gpu/gpu.hpp"

namespace frit {
namespace {

using Functions = std::vector<const ir::Function*>;

std::string print(const Functions& functions, const Target& /*target*/, bool /*fast_math*/) {
  std::string text;
  for (const ir::Function* function : functions) text += to_string(*function) + '\n';
  return text;
}

std::string assemble(const Functions& functions, const Target& target, bool fast_math) {
  std::vector<spirv_bundle::Shader> shaders;
  for (const ir::Function* function : functions) {
    const bool approximates = fast_math || function->narrow_results;
    const auto expand = [&](const ir::Expr& expr) {
      const bool is_native = fast_math && expr->op == ir::Op::exp && expr->dtype == f32;
      return is_native ? expr : passes::expand_elementary(expr, target.has_f64);
    };
    shaders.push_back(codegen::spirv::translate(passes::scalarize(*function, expand, true), target,
                                                approximates));
  }
  return spirv_bundle::join(shaders);
}

}  // namespace

const Backend& vulkan_backend() {
  static constexpr Backend backend{schedule::gpu::schedule, schedule::gpu::lower, print, nullptr,
                                   assemble};
  return backend;
}

}  // namespace frit
