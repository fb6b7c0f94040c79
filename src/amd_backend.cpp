#include "emit/hip/hip.hpp"
#include "gpu_backend.hpp"
#include "kernel/elementary.hpp"
#include "kernel/gpu/gpu.hpp"
#include "kernel/gpu/scalarize.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  std::string source = emit::hip::prelude(target);
  for (const ir::Function* function : functions) {
    FRIT_ASSERT(function->shared_bytes <= target.shared_bytes);
    const bool approximates = fast_math || function->narrow_results;
    // Without ROCm's device libraries, clang has no accurate functions for these GPUs.
    const auto expand = [&](const ir::Expr& expr) {
      const bool is_native = approximates && expr->op == ir::Op::exp && expr->dtype == f32;
      return is_native ? expr : kernel::expand_elementary(expr, true);
    };
    source +=
        '\n' + emit::hip::print(kernel::gpu::scalarize(*function, expand, true), approximates);
  }
  return source;
}

std::string build(const std::string& source, const Target& target, bool /*fast_math*/) {
  return emit::hip::compile(source, target);
}

}  // namespace

const Backend& amd_backend() {
  static constexpr Backend backend{prepare_for_gpu, kernel::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
