#include "backends/amd/hip_source.hpp"
#include "passes/loop/elementary.hpp"
#include "passes/loop/scalarize.hpp"
#include "schedule/gpu/gpu.hpp"
#include "schedule/gpu/gpu_backend.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  std::string source = codegen::hip::prelude(target);
  for (const ir::Function* function : functions) {
    FRIT_ASSERT(function->shared_bytes <= target.shared_bytes);
    const bool approximates = fast_math || function->narrow_results;
    // Without ROCm's device libraries, clang has no accurate functions for these GPUs.
    const auto expand = [&](const ir::Expr& expr) {
      const bool is_native = approximates && expr->op == ir::Op::exp && expr->dtype == f32;
      return is_native ? expr : schedule::expand_elementary(expr, true);
    };
    source +=
        '\n' + codegen::hip::print(schedule::gpu::scalarize(*function, expand, true), approximates);
  }
  return source;
}

std::string build(const std::string& source, const Target& target, bool /*fast_math*/) {
  return codegen::hip::compile(source, target);
}

}  // namespace

const Backend& amd_backend() {
  static constexpr Backend backend{prepare_for_gpu, schedule::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
