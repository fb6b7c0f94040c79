#include "cuda_backend.hpp"

#include "emit/cuda/cuda.hpp"
#include "gpu_backend.hpp"
#include "kernel/gpu/gpu.hpp"
#include "support/cache.hpp"

namespace frit {
namespace {

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  std::string source = (fast_math ? "#define FAST_MATH\n" : "") + emit::cuda::prelude(target);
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
  static constexpr Backend backend{prepare_for_gpu, kernel::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
