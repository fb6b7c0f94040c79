#include "backends/cuda/backend.hpp"

#include "backends/cuda/cuda.hpp"
#include "schedule/gpu/gpu.hpp"
#include "support/cache.hpp"

namespace frit {
namespace {

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  std::string source = (fast_math ? "#define FAST_MATH\n" : "") + codegen::cuda::prelude(target);
  for (const ir::Function* function : functions) {
    source += '\n' + codegen::cuda::print(*function, target, fast_math);
  }
  return source;
}

std::string build(const std::string& source, const Target& target, bool /*fast_math*/) {
  const Digest key = Digest().add(codegen::cuda::compiler_identity(target)).add(source);
  return cached(key, [&] { return codegen::cuda::compile(source, target); });
}

}  // namespace

const Backend& cuda_backend() {
  static constexpr Backend backend{schedule::gpu::schedule, schedule::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
