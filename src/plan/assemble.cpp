#include "plan/assemble.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace frit::plan {
namespace {

using device::Word;

int64_t volume(const ir::Exprs& axes) { return ir::product(ir::extents_of(axes))->typical; }

/// All the work is repeated along `enclosing`, be it an axis or a constant.
int64_t count_flops(const ir::Kernel& kernel, ir::Expr enclosing = 0) {
  if (kernel.rare_case) return 0;
  if (kernel.pattern == ir::Pattern::blocks) enclosing = kernel.outer.at(0);
  constexpr double most = 0x1p62;
  if (kernel.pattern == ir::Pattern::recurrence) {
    double trip = 0;
    for (ir::Kernel feeder : kernel.feeders) {
      ir::Bindings first;
      for (const ir::Exprs* axes : {&kernel.outer, &kernel.inner}) {
        for (const ir::Expr& axis : *axes) first[axis] = 0;
      }
      feeder =
          feeder.transformed([&](const ir::Expr& expr) { return ir::substitute(expr, first); });
      trip += static_cast<double>(count_flops(feeder));
    }
    const auto repeats = static_cast<double>(volume(kernel.outer) * volume(kernel.inner));
    return static_cast<int64_t>(std::min(trip * repeats, most));
  }
  ir::Exprs roots;
  for (const ir::Store& store : kernel.stores) roots.push_back(store.value);
  // A contraction's operands may be sums of parts, which are one number to the program.
  const bool multiplies = kernel.pattern == ir::Pattern::contraction;
  for (const ir::Reduction& reduction :
       multiplies ? std::span<const ir::Reduction>() : kernel.reductions)
    roots.push_back(reduction.body);
  for (const ir::Stage& stage : kernel.stages)
    roots.insert(roots.end(), stage.values.begin(), stage.values.end());
  const auto outer = static_cast<double>(volume(kernel.outer));
  const auto inner = static_cast<double>(volume(kernel.inner));
  double flops = outer * inner * count(kernel.reductions) * (multiplies ? 2 : 1);
  ir::Exprs users = roots;
  users.push_back(enclosing);
  const ir::Exprs axes = ir::collect(users, ir::Op::axis);
  std::unordered_map<std::uint64_t, double> volumes;  // by the mask of their axes
  const auto points_of = [&](const ir::Expr& expr) {
    const std::uint64_t mask = ir::axis_mask({expr, enclosing});
    const auto [entry, is_new] = volumes.try_emplace(mask);
    if (!is_new) return entry->second;
    ir::Exprs used = axes;
    std::erase_if(used, [&](const ir::Expr& axis) { return (axis->uses & mask) == 0; });
    return entry->second = static_cast<double>(volume(used));
  };
  ir::visit(roots, [&](const ir::Expr& expr) {
    if (!is_float(expr->dtype) || expr->op <= ir::Op::bitcast || expr->op == ir::Op::load) return;
    const bool in_epilogue = (expr->uses & ir::uses_value) != 0;
    flops += !in_epilogue ? points_of(expr)
             : (expr->uses & ir::axis_mask(kernel.inner)) != 0 || !kernel.taps.empty()
                 ? outer * inner
                 : outer;
  });
  for (const ir::Kernel& feeder : kernel.feeders)
    flops += static_cast<double>(count_flops(feeder, enclosing));
  if (const auto& attention = kernel.attention) {
    const ir::Exprs scores = ir::collect({attention->query, attention->key}, ir::Op::axis);
    // Not all outer axes, of which one may only share out the keys.
    ir::Exprs weighed =
        ir::collect({attention->query, attention->key, attention->value}, ir::Op::axis);
    std::erase_if(weighed, [&](const ir::Expr& axis) {
      return std::ranges::count(attention->depth, axis) > 0;
    });
    flops += 2 * static_cast<double>(volume(weighed)) + 2 * static_cast<double>(volume(scores));
    if (const auto& slope = attention->slope)
      flops +=
          2 * static_cast<double>(volume(ir::collect({slope->query, slope->key}, ir::Op::axis)));
  }
  return static_cast<int64_t>(std::min(flops, most));
}

ir::Exprs open_extents(const ir::Kernel& kernel) {
  ir::Exprs open;
  for (const ir::Exprs* axes : {&kernel.outer, &kernel.inner}) {
    for (const ir::Expr& extent : ir::extents_of(*axes)) {
      if (!extent.known()) open.push_back(extent);
    }
  }
  return open;
}

void count_bytes(KernelInfo& info, ir::Kernel kernel, const ir::Buffers& buffers) {
  std::erase_if(kernel.feeders,
                [](const ir::Kernel& part) { return static_cast<bool>(part.rare_case); });
  std::map<int, int64_t> touched;
  const auto touch = [&](int buffer, const ir::Exprs& indices) {
    const int64_t elements = std::min(volume(ir::collect(indices, ir::Op::axis)),
                                      ir::product(buffers[buffer].shape)->typical);
    touched[buffer] =
        std::min(buffers[buffer].typical_bytes(),
                 touched[buffer] + elements * static_cast<int64_t>(size_of(buffers[buffer].dtype)));
  };
  for (const ir::Expr& load : ir::collect(kernel.expressions(), ir::Op::load))
    touch(load->id, load->args);
  for (const ir::Store& store : kernel.stores) touch(store.buffer, store.indices);
  for (const auto& [id, bytes] : touched) {
    info.bytes += bytes;
    const ir::Expr whole = buffers[id].bytes();
    if (!whole.known() && whole->typical == bytes) info.open_bytes = info.open_bytes + whole;
  }
}

void describe_for_people(Plan& plan, const ir::Program& program) {
  std::map<int, Temporary> temporaries;
  for (int k = 0; k < count(program.kernels); ++k) {
    const ir::Kernel& kernel = program.kernels[k];
    plan.kernel_texts.push_back(ir::to_string(kernel));
    for (const std::vector<int>& used : {kernel.reads(), kernel.writes()}) {
      for (const int id : used) {
        const ir::Buffer& buffer = program.buffers[id];
        if (buffer.role == ir::Role::temporary && !buffer.constant)
          temporaries.try_emplace(id, Temporary{k, k, buffer.bytes()}).first->second.last = k;
      }
    }
  }
  for (const auto& [id, temporary] : temporaries) plan.temporaries.push_back(temporary);
}

class Assembler {
 public:
  Assembler(Plan& plan, const ir::Buffers& buffers, const Arena& arena, const Weights& weights)
      : plan_(plan), buffers_(buffers), arena_(arena), weights_(weights) {}

  device::Launch launch(const Call& call) {
    const ir::Function& function = *call.function;
    symbols_ = &call.symbols;
    device::Launch launch{.module = call.module,
                          .function = function.name,
                          .block = function.block,
                          .shared_bytes = function.shared_bytes};
    for (const int buffer : call.buffers) launch.arguments.push_back(address(buffer));
    for (const ir::Expr& symbol : function.symbols) launch.arguments.push_back(size(symbol));
    for (int d = 0; d < count(launch.grid); ++d) launch.grid[d] = size(function.grid[d]);
    for (const TensorMap<ir::Expr>& map : function.tensor_maps) {
      launch.tensor_maps.push_back(tensor_map(map));
    }
    launch.starts_early = function.starts_early;
    return launch;
  }

  device::Launch launch(const ir::ForeignCall& foreign, const Call& call) {
    device::Launch launch{.module = call.module,
                          .function = foreign.entry,
                          .block = foreign.block,
                          .shared_bytes = foreign.shared_bytes};
    symbols_ = &call.symbols;
    for (const auto& [tensor, bits] : foreign.arguments)
      launch.arguments.push_back(tensor < 0 ? size(bits) : address(call.buffers.at(tensor)));
    for (int d = 0; d < count(launch.grid); ++d) launch.grid[d].offset = foreign.grid[d];
    return launch;
  }

 private:
  [[nodiscard]] int first_block_slot() const {
    return first_argument_slot + plan_.inputs + plan_.outputs;
  }

  [[nodiscard]] Word address(int id) const {
    const ir::Buffer& buffer = buffers_[id];
    if (buffer.constant) return {weights_slot, weights_.offsets[id]};
    if (arena_.block_of[id] >= 0)
      return {first_block_slot() + arena_.block_of[id], arena_.offsets[id]};
    if (buffer.role == ir::Role::temporary) return {arena_slot, arena_.offsets[id]};
    return {first_argument_slot + (buffer.role == ir::Role::output ? plan_.inputs : 0) +
                buffer.position,
            0};
  }

  TensorMap<Word> tensor_map(const TensorMap<ir::Expr>& map) {
    TensorMap<Word> result{map.argument, size(map.offset),  {}, {}, map.box,
                           map.windows,  map.rounds_to_tf32};
    for (const ir::Expr& extent : map.sizes) result.sizes.push_back(size(extent));
    for (const ir::Expr& stride : map.strides) result.strides.push_back(size(stride));
    return result;
  }

  Word size(const ir::Expr& local) {
    const ir::Expr expr = ir::substitute(local, *symbols_);
    if (expr.known()) return {-1, expr->low};
    const auto position =
        std::find(plan_.sizes.begin(), plan_.sizes.end(), expr) - plan_.sizes.begin();
    if (position == count(plan_.sizes)) plan_.sizes.push_back(expr);
    return {first_block_slot() + count(plan_.blocks) + static_cast<int>(position), 0};
  }

  Plan& plan_;
  const ir::Buffers& buffers_;
  const Arena& arena_;
  const Weights& weights_;
  const ir::Bindings* symbols_ = nullptr;  ///< of the call that is being assembled
};

}  // namespace

std::string kernel_name(const ir::Kernel& kernel) {
  const auto volume = [](const ir::Exprs& axes) {
    const std::optional<int64_t> size = ir::product(ir::extents_of(axes)).known();
    return size ? std::to_string(*size) : "N";
  };
  if (kernel.pattern == ir::Pattern::contraction) {
    const ir::ContractionAxes axes = ir::contraction_axes(kernel);
    return fmt::format("contraction_{}{}x{}x{}",
                       axes.batch.empty() ? "" : fmt::format("{}x", volume(axes.batch)),
                       volume(axes.rows), volume(axes.columns), volume(kernel.inner));
  }
  const std::string name = fmt::format("{}_{}", name_of(kernel.pattern), volume(kernel.outer));
  return kernel.inner.empty() ? name : fmt::format("{}x{}", name, volume(kernel.inner));
}

void assemble(Plan& plan, const ir::Program& program, const std::vector<Call>& calls,
              const Weights& weights, bool keep_intermediates) {
  const Arena arena =
      plan_arena(program.kernels, program.buffers, !keep_intermediates, plan.target.largest_buffer);
  plan.arena_bytes = arena.bytes;
  plan.blocks = arena.blocks;
  if (plan.binaries.empty()) describe_for_people(plan, program);
  Assembler assembler(plan, program.buffers, arena, weights);
  for (int k = 0; k < count(calls); ++k) {
    const ir::Kernel& kernel = program.kernels[k];
    plan.launches.push_back(kernel.foreign ? assembler.launch(*kernel.foreign, calls[k])
                                           : assembler.launch(calls[k]));
    plan.launches.back().after = arena.after[k];
    plan.kernels.push_back({kernel.foreign ? kernel.foreign->name : calls[k].function->name,
                            kernel.origins, count_flops(kernel), 0, arena.producers[k],
                            kernel.tuning_key, open_extents(kernel)});
    count_bytes(plan.kernels.back(), kernel, program.buffers);
    for (const int id : keep_intermediates ? kernel.writes() : std::vector<int>()) {
      std::erase_if(plan.probes, [&](const Probe& probe) {
        return probe.buffer.node == program.buffers[id].node && probe.offset == arena.offsets[id] &&
               probe.block == arena.block_of[id];
      });
      if (program.buffers[id].node)
        plan.probes.push_back({k, program.buffers[id], arena.offsets[id], arena.block_of[id]});
    }
  }
}

}  // namespace frit::plan
