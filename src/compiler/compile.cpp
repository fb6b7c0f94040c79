#include "compiler/compile.hpp"

#include <algorithm>
#include <utility>

#include "compiler/check.hpp"
#include "compiler/device_loops.hpp"
#include "compiler/generate.hpp"
#include "compiler/registry.hpp"
#include "compiler/size_classes.hpp"
#include "ir/collective.hpp"
#include "ir/program_verifier.hpp"
#include "ir/reach.hpp"
#include "passes/collectives.hpp"
#include "passes/kernel/advance_in_place.hpp"
#include "passes/kernel/cut_large_products.hpp"
#include "passes/passes.hpp"
#include "passes/tensor/expand_transforms.hpp"
#include "passes/tensor/fp8_contractions.hpp"
#include "passes/tensor/narrow_products.hpp"
#include "plan/registers.hpp"
#include "plan/staging.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/interrupt.hpp"
#include "support/parallel.hpp"
#include "support/progress.hpp"

namespace frit {
namespace {

/// The processor, with the preferences that a request changes.
Target target_for(const Target& processor, const CompileRequest& request) {
  if (request.options.images && processor.image_side == 0)
    refuse("images need an opencl device that has them, which {} is not", processor.name);
  Target target = processor;
  // A probe reads the arena, where the pixels of an image need not be.
  target.prefers_images =
      (request.options.images || processor.prefers_images) && !request.keep_intermediates;
  target.rounds_to_tf32 = request.options.tf32;
  target.shares_weights = request.shares_weights;
  return target;
}

void assign_tuning_keys(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    if (!kernel.foreign && !program.buffers[kernel.stores[0].buffer].constant)
      kernel.tuning_key = ir::localize(kernel, program.buffers).digest;
  }
}

/// What the passes start from: a graph whose checks are a further output and whose open sizes have
/// the ceiling that was asked for, and a request with a layout for that output.
struct Job {
  Job(ir::Graph given, CompileRequest asked, std::optional<schedule::gpu::RolledLoop> rolled = {})
      : graph(std::move(given)), request(std::move(asked)), loop(std::move(rolled)) {
    const int debug = read_environment().debug;
    check("import", graph, debug);
    reach.add(graph);
    if (!request.wide_indices && !reach.bounds().empty()) narrow_symbols();
    // Plans for other sizes, and the other parts of this one, must be able to share the weights.
    request.shares_weights = request.shares_weights || !reach.bounds().empty();
    collectives = passes::lower_collectives(graph);
    checks = passes::lower_checks(graph);
    if (checks.empty()) return;
    check("lower_checks", graph, debug);
    if (!request.layouts.empty()) request.layouts.emplace_back();
  }

  void narrow_symbols() {
    const ir::Rule narrow = [](const ir::Expr& symbol) {
      return symbol->ceiling == 0
                 ? symbol
                 : ir::open_symbol(symbol->name, symbol->low, symbol->typical, ir::narrow_ceiling);
    };
    graph = ir::with_symbols(graph, narrow);
    if (!loop) return;
    ir::SymbolChange change(narrow);
    for (ir::Expr* size : {&loop->trip, &loop->trips}) *size = change(*size);
    for (auto& stacked : loop->stacked) stacked.row = change(stacked.row);
  }

  ir::Graph graph;
  CompileRequest request;
  std::optional<schedule::gpu::RolledLoop> loop;
  ir::Expr pays = ir::truth(true);  ///< what roll_loop returned
  int collectives = 0;              ///< among the graph's outputs
  passes::Advances advances;
  ir::Checks checks;
  ir::Reach reach;
};

/// The passes on the Kernel level, in order. They refer to all three arguments.
passes::Pipeline kernel_passes(const Target& target, Job& job, schedule::Selector& selector) {
  const CompileRequest& request = job.request;
  passes::Pipeline pipeline;
  const auto add = [&](std::string_view name, std::function<void(ir::Program&)> run) {
    pipeline.push_back({name, std::move(run)});
  };
  // First, while each buffer still holds one value.
  add("find_key_ranges", passes::find_key_ranges);
  // Both set flags of buffers that merge_maps must respect: it moves no write of an output above a
  // read of the input in the same memory, and leaves each image its own writer.
  add("update_in_place", [&](ir::Program& p) { passes::update_in_place(p, request.layouts); });
  add("mark_images", [&](ir::Program& p) { passes::mark_images(p, request.layouts); });
  // A delayed map would tie together recurrences that could run side by side.
  add("merge_maps", [&](ir::Program& p) { passes::merge_maps(p, !job.loop); });
  // Before choose_layouts, which would pack the scales of an epilogue in buffers of their own.
  add("fold_scales", passes::fold_scales);
  // A probe needs each value in its own shape.
  if (!request.keep_intermediates && !job.loop) add("separate_channels", passes::separate_channels);
  // Every kernel now has its final stores, which decide the layouts.
  add("choose_layouts", [&](ir::Program& p) { passes::choose_layouts(p, target.is_cpu); });
  // Only parts whose layouts agree can share a buffer. A probe needs each part by itself, and a
  // contraction that reads a part through an image could need a copy of the whole.
  if (job.loop) {
    add("roll_loop",
        [&](ir::Program& p) { job.pays = schedule::gpu::roll_loop(p, *job.loop, target); });
  } else if (!request.keep_intermediates && !target.prefers_images) {
    add("join_in_place", [&](ir::Program& p) { passes::join_in_place(p, target.is_cpu); });
  }
  // Each block takes the layout of the whole, and the last may need padding.
  if (!request.keep_intermediates && !job.loop)
    add("cut_large_products", passes::cut_large_products);
  if (!request.keep_intermediates && !job.loop && target.has_warp_matrices)
    add("pad_rows", passes::pad_rows);
  // A key must not depend on the choice that it looks up, so it precedes all scheduling.
  if (request.options.tune) add("assign_tuning_keys", assign_tuning_keys);
  for (passes::Pass& pass : backend_for(target).schedule(
           target, {selector, request.options.winograd, request.options.round_activations}))
    pipeline.push_back(std::move(pass));
  // Scheduling gives kernels copies of their operands, which can leave the originals unread.
  add("remove_dead_code", passes::remove_dead_code);
  // Only now is it settled which kernel reads and writes each element.
  if (!job.advances.empty())
    add("advance_in_place", [&](ir::Program& p) { passes::advance_in_place(p, job.advances); });
  // Last, since no other pass knows that a collective's buffers are busy until it is awaited.
  if (job.collectives > 0)
    add("overlap_collectives",
        [&](ir::Program& p) { passes::overlap_collectives(p, request.layouts); });
  return pipeline;
}

/// Takes a graph to kernels that are ready for their skeletons, and checks it after every pass.
ir::Program run_passes(Job& job, const Target& target, schedule::Selector& selector) {
  const int debug = read_environment().debug;
  const CompileRequest& request = job.request;
  if (!target.is_cpu && !target.prefers_images && !job.loop && job.collectives == 0)
    job.advances = passes::take_advances(job.graph, job.request.layouts);
  const ir::Graph expanded = passes::expand_transforms(job.graph, target);
  check("expand_transforms", expanded, debug);
  // It leaves sums of weights, which the next pass computes.
  const ir::Graph narrowed =
      passes::narrow_products(passes::narrow_fp8_contractions(expanded), target);
  check("narrow_products", narrowed, debug);
  // Fusion counts each node's users, so equal nodes must be merged first.
  const ir::Graph simplified = passes::simplify(narrowed);
  check("simplify", simplified, debug);
  ir::Program program =
      passes::fuse(simplified, request.options.precision, request.layouts, request.late_weights);
  ir::ProgramVerifier verifier;
  std::string shown;
  const auto check_after = [&](std::string_view pass) {
    if (debug >= debug_passes) {
      const std::string before = std::exchange(shown, ir::to_string(program));
      debug_print(shown == before ? fmt::format("=== after {}: as above ===\n", pass)
                                  : fmt::format("=== after {} ===\n{}", pass, shown));
    }
    verifier.verify(program);
    poll_interrupt();
  };
  check_after("fuse");
  for (const passes::Pass& pass : kernel_passes(target, job, selector)) {
    pass.run(program);
    if (job.pays.is_false()) break;
    check_after(pass.name);
  }
  return program;
}

plan::Plan compile_list(Job job, const Target& target) {
  const CompileRequest& request = job.request;
  schedule::Selector selector(request.choices, request.choice, job.request.shares_weights);
  ir::Program program = run_passes(job, target, selector);
  const bool is_open = !job.reach.bounds().empty();
  if (is_open) job.reach.add(program, request.wide_indices ? ir::wide_ceiling : ir::narrow_ceiling);

  plan::Weights weights = plan::split_off_weights(program);
  plan::Plan plan{.target = target,
                  .inputs = count(job.graph.inputs),
                  .outputs = count(job.graph.outputs) - job.collectives,
                  .checks = job.checks,
                  .reach = job.reach.bounds(),
                  .is_narrow = is_open && !request.wide_indices};
  generate(plan, program, weights, request);
  plan.packing = std::move(weights);
  return plan;
}

CompileRequest request_for(const plan::Staged::Part& part, CompileRequest request) {
  request.layouts = part.layouts;
  request.shares_weights = true;
  return request;
}

ir::Expr pays_to_roll(const plan::Staged::Part& part, const Target& target,
                      const CompileRequest& request) {
  Job job(part.graph, request_for(part, request), part.loop);
  if (!job.checks.empty()) return ir::truth(false);
  schedule::Selector selector(request.choices, request.choice, true);
  run_passes(job, target, selector);
  return job.pays;
}

/// Whether one call of a graph may run several lists of launches.
bool runs_in_turns(const ir::Graph& graph) {
  return std::ranges::any_of(ir::topological_order(ir::roots_of(graph)), [](const ir::Value& node) {
    return node->control && !node->inputs.empty() && !ir::is_collective(*node);
  });
}

/// Nothing for a graph that is one list of launches.
std::optional<plan::Staged> staged_for(const ir::Graph& graph, const Target& target,
                                       const CompileRequest& request) {
  const bool has_classes =
      !request.keep_intermediates && !request.is_part && has_size_classes(graph, target);
  if (!ir::has_control(graph) && !has_classes) return std::nullopt;
  check("import", graph, read_environment().debug);
  plan::Staged staged = plan::stage(graph, request.layouts);
  if (!target.is_cpu && target.loop_trips == 0 && !target.prefers_images &&
      !request.keep_intermediates)
    add_device_loops(staged, [&](const auto& part) { return pays_to_roll(part, target, request); });
  if (has_classes) add_size_classes(staged);
  staged.registers =
      plan::share_registers(staged.steps, count(graph.inputs) + count(graph.outputs));
  return staged;
}

}  // namespace

bool is_one_list(const ir::Graph& graph, const Target& target) {
  return !ir::has_control(graph) && !has_size_classes(graph, target);
}

std::vector<std::pair<ir::Graph, CompileRequest>> parts_of(const ir::Graph& graph,
                                                           const Target& target,
                                                           const CompileRequest& request) {
  const std::optional<plan::Staged> staged = staged_for(graph, target, request);
  if (!staged) return {{graph, request}};
  std::vector<std::pair<ir::Graph, CompileRequest>> parts;
  for (const plan::Staged::Part& part : staged->parts) {
    if (part.loop) continue;  // it has no candidates
    parts.emplace_back(part.graph, request_for(part, request));
    parts.back().second.is_part = true;
  }
  return parts;
}

schedule::CandidateCounts count_candidates(const ir::Graph& graph, const Target& processor,
                                           const CompileRequest& request) {
  Job job(graph, request);
  schedule::Selector selector(request.choices, request.choice, job.request.shares_weights);
  run_passes(job, target_for(processor, request), selector);
  return selector.counts();
}

plan::Plan compile(const ir::Graph& graph, const Target& processor, const CompileRequest& request) {
  const Activity compiling("compiling");
  const Target target = target_for(processor, request);
  std::optional<plan::Staged> staged = staged_for(graph, target, request);
  if (!staged) return compile_list({graph, request}, target);
  plan::Plan plan{.target = target,
                  .inputs = count(graph.inputs),
                  .parts = std::vector<plan::Plan>(staged->parts.size()),
                  .steps = std::move(staged->steps),
                  .registers = staged->registers};
  Activity parts("compiling", count(plan.parts));
  // A run that finds 32 bits too few starts again, which must not repeat a collective.
  CompileRequest asked = request;
  asked.wide_indices = request.wide_indices || (ir::communicates(graph) && runs_in_turns(graph));
  const auto compile_part = [&](int p) {
    const plan::Staged::Part& part = staged->parts[p];
    plan.parts[p] = compile_list({part.graph, request_for(part, asked), part.loop}, target);
    parts.advance();
  };
  if (read_environment().debug < debug_source) {
    parallel_for(count(plan.parts), compile_part);
  } else {
    for (int p = 0; p < count(plan.parts); ++p) compile_part(p);
  }
  // The size classes of the last run have the same checks.
  const plan::Step* last = &plan.steps.back();
  if (last->kind == plan::Step::Kind::branch) last = last->body.data();
  plan.checks = plan.parts[last->part].checks;
  plan.outputs = plan.parts[last->part].outputs;
  return plan;
}

}  // namespace frit
