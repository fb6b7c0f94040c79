#include "compiler/host_maps.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>

#include "compiler/registry.hpp"
#include "interpret/machine.hpp"
#include "ir/construct.hpp"
#include "passes/loop/expand_fp8.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit {
namespace {

/// The interpreter rounds each product.
passes::LoopPass separate_multiply_adds() {
  return passes::Rewriter::pass(
      "separate_multiply_adds", [](const ir::Expr& operation, passes::Rewriter&) {
        if (operation->op != ir::Op::fma) return ir::Expr();
        const ir::Exprs& args = operation->args;
        const ir::Expr product =
            ir::make_operation(ir::Op::multiply, operation->dtype, {args[0], args[1]});
        return ir::make_operation(ir::Op::add, operation->dtype, {product, args[2]});
      });
}

/// Roughly the interpreter's work. It is 0 for a small map, and for one with operations that the
/// routes round differently.
int64_t steps_to_save(const ir::Kernel& map) {
  constexpr int64_t fewest_points = 1 << 11, most_points = int64_t{1} << 32;
  const int64_t points = ir::product(ir::extents_of(map.outer))->low;
  if (points < fewest_points) return 0;
  int64_t steps = count(map.stores);
  bool is_exact = true;
  ir::visit(map.expressions(), [&](const ir::Expr& expr) {
    is_exact = is_exact && !is_transcendental(expr->op) && expr->op != ir::Op::fma &&
               (expr->op != ir::Op::fmod || !is_float(expr->dtype));
    if (is_integer(expr->dtype) && (expr->uses & ir::uses_load) != 0) ++steps;
  });
  return is_exact ? std::min(points, most_points) * steps : 0;
}

/// Stores that join their values with an element may meet there, so they take turns.
ir::Kernel with_ordered_stores(ir::Kernel map) {
  const auto overwrites = [](const ir::Store& store) { return store.combine == ir::Op::constant; };
  if (std::ranges::all_of(map.stores, overwrites)) return map;
  map.pattern = ir::Pattern::ordered;
  map.inner = std::exchange(map.outer, {});
  return map;
}

class HostMaps {
 public:
  void run(const ir::Kernel& map, const ir::Buffers& buffers,
           std::span<std::byte* const> addresses) {
    constexpr int64_t fewest_steps = 1 << 17;
    const int64_t steps = steps_to_save(map);
    if (steps == 0 || !host().target().has_emitter)
      return interpret::run_map(map, buffers, addresses);
    const ir::LocalKernel local = ir::localize(with_ordered_stores(map), buffers);
    Compiled& compiled = entry_for(local.digest);
    // Layers repeat their maps, so a small one pays once it has come often enough.
    if ((compiled.steps += steps) < fewest_steps)
      return interpret::run_map(map, buffers, addresses);
    std::call_once(compiled.once, [&] { compile(local, compiled); });
    device::Launch launch = compiled.launch;
    for (const int buffer : local.global)
      launch.arguments.push_back({.offset = reinterpret_cast<std::intptr_t>(addresses[buffer])});
    host().record({compiled.module}, {launch})->submit({});
  }

 private:
  struct Compiled {
    std::atomic<int64_t> steps = 0;
    std::once_flag once;
    std::shared_ptr<device::Module> module;
    device::Launch launch;  ///< without its arguments
  };

  /// It has one thread, since the maps run side by side.
  device::Device& host() {
    std::call_once(opened_, [&] { host_ = device::open("cpu", 1); });
    return *host_;
  }

  Compiled& entry_for(const Digest& digest) {
    const std::scoped_lock lock(mutex_);
    return compiled_[digest];
  }

  void compile(const ir::LocalKernel& map, Compiled& compiled) {
    const Target& target = host().target();
    const Backend& backend = backend_for(target);
    ir::Function function = backend.lower(map, target);
    function.name = "pack";
    separate_multiply_adds().run(function);
    passes::expand_fp8().run(function);
    for (const passes::LoopPass& pass : backend.legalization(target, false)) pass.run(function);
    compiled.module = host().load(backend.compile({{&function}}, target).bytes);
    compiled.launch = {.function = function.name,
                       .grid = {{{.offset = function.grid[0]->low}, {.offset = 1}, {.offset = 1}}},
                       .shared_bytes = function.shared_bytes};
  }

  std::once_flag opened_;
  std::shared_ptr<device::Device> host_;
  std::mutex mutex_;
  std::unordered_map<Digest, Compiled, DigestHash> compiled_;
};

}  // namespace

plan::MapRunner host_map_runner() {
  return
      [maps = std::make_shared<HostMaps>()](const auto&... arguments) { maps->run(arguments...); };
}

}  // namespace frit
