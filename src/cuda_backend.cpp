#include "cuda_backend.hpp"

#include "emit/cuda/cuda.hpp"
#include "kernel/gpu/gpu.hpp"
#include "passes/passes.hpp"
#include "support/cache.hpp"

namespace frit {
namespace {

void prepare(ir::Program& program, const Target& target) {
  constexpr int64_t sibling_columns = 32;  // what the threads of a quad store together
  constexpr int64_t blocks_per_core = 16;
  constexpr int64_t shortest_part = 16384;
  constexpr int64_t longest_part = int64_t{1} << 22;
  std::vector<ir::Kernel> kernels;
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.attention && !kernel::gpu::takes_attention(kernel, target)) {
      passes::expand_attention(program, kernels, kernel);
    } else {
      kernels.push_back(std::move(kernel));
    }
  }
  program.kernels = std::move(kernels);
  passes::merge_siblings(program, sibling_columns);
  kernel::gpu::prepare(program, target);
  passes::split_long_reductions(program, target.cores * blocks_per_core, shortest_part,
                                longest_part);
}

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  std::string source = emit::cuda::prelude(target);
  for (const ir::Function* function : functions) {
    source += '\n' + emit::cuda::print(*function, target, fast_math);
  }
  return source;
}

std::string build(const std::string& source, const Target& target, bool /*fast_math*/) {
  const Digest key = Digest().add(emit::cuda::compiler_identity(target)).add(source);
  return cached(key, [&] { return emit::cuda::compile(source, target); });
}

}  // namespace

const Backend& cuda_backend() {
  static constexpr Backend backend{prepare, kernel::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
