#include "backends/amd/backend.hpp"

#include "backends/amd/amd_device.hpp"
#include "backends/amd/command_list.hpp"
#include "backends/amd/hip_source.hpp"
#include "passes/loop/elementary.hpp"
#include "passes/loop/scalarize.hpp"
#include "schedule/gpu/gpu.hpp"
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
      return is_native ? expr : passes::expand_elementary(expr, true);
    };
    source += '\n' + codegen::hip::print(passes::scalarize(*function, expand, true), approximates);
  }
  return source;
}

std::string build(const std::string& source, const Target& target, bool /*fast_math*/) {
  return codegen::hip::compile(source, target);
}

std::string packets(const std::vector<std::string>& binaries,
                    const std::vector<device::Launch>& launches,
                    const std::vector<std::int64_t>& slots, const Target& target) {
  if (target.family != Family::amd || !device::amd::has_packets(target)) return "";
  return "\n; The plan's indirect buffer, with made-up addresses\n" +
         device::amd::list_packets(binaries, launches, slots, target);
}

}  // namespace

const Backend& amd_backend() {
  static constexpr Backend backend{
      schedule::gpu::schedule, schedule::gpu::lower, print, build, nullptr, packets};
  return backend;
}

}  // namespace frit
