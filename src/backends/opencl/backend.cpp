#include "backends/opencl/backend.hpp"

#include "backends/opencl/opencl.hpp"
#include "passes/loop/scalarize.hpp"
#include "passes/passes.hpp"
#include "schedule/gpu/gpu.hpp"

namespace frit {
namespace {

void prepare(ir::Program& program, const Target& target) {
  // A buffer takes 16 of the 1,024 bytes of arguments that every driver has. The rest is for sizes.
  constexpr int most_buffers = 56;
  schedule::gpu::schedule(program, target);
  passes::remove_dead_code(program);
  passes::pool_operands(program, most_buffers);
  schedule::gpu::place_images(program, target);
}

std::string print(const std::vector<const ir::Function*>& functions, const Target& /*target*/,
                  bool fast_math) {
  std::vector<ir::Function> scalar;
  scalar.reserve(functions.size());
  for (const ir::Function* function : functions) scalar.push_back(passes::scalarize(*function));
  return codegen::opencl::print(scalar, fast_math);
}

/// Only the driver can compile, so a module is its source, and the device caches the binary.
std::string build(const std::string& source, const Target& /*target*/, bool /*fast_math*/) {
  return source;
}

}  // namespace

const Backend& opencl_backend() {
  static constexpr Backend backend{prepare, schedule::gpu::lower, print, build};
  return backend;
}

}  // namespace frit
