#include "compiler/compile.hpp"

#include "compiler/check.hpp"
#include "compiler/generate.hpp"
#include "compiler/registry.hpp"
#include "passes/passes.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

void choose_variants(ir::Program& program, const CompileRequest& request) {
  const CompileOptions& options = request.options;
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.foreign || program.buffers[kernel.stores[0].buffer].constant) continue;
    if (options.tune) kernel.tuning_key = ir::localize(kernel, program.buffers).digest;
    const auto chosen = request.variants.find(kernel.tuning_key);
    const int variant = chosen == request.variants.end() ? request.variant : chosen->second;
    if (!options.winograd) kernel.config["direct"] = 1;
    if (variant != 0) kernel.config["variant"] = variant;
  }
}

}  // namespace

plan::Plan compile(const ir::Graph& graph, const Target& processor, const CompileRequest& request) {
  const CompileOptions& options = request.options;
  const Backend& backend = backend_for(processor);
  if (options.images && processor.image_side == 0)
    refuse("images need an opencl device that has them, which {} is not", processor.name);
  Target target = processor;
  // A probe reads the arena, where the pixels of an image need not be.
  target.prefers_images =
      (options.images || processor.prefers_images) && !request.keep_intermediates;
  const int debug = read_environment().debug;
  check("import", graph, debug);
  const ir::Graph simplified = passes::simplify(graph);
  check("simplify", simplified, debug);

  ir::Program program = passes::fuse(simplified, options.precision, request.layouts);
  passes::update_in_place(program, request.layouts);
  passes::mark_images(program, request.layouts);
  passes::merge_maps(program);
  check("fuse", program, debug);
  if (!request.reversible) passes::fold_scales(program);
  passes::choose_layouts(program);
  // A contraction that reads a part through an image could need a copy of the whole.
  if (!request.keep_intermediates && !target.prefers_images) passes::join_in_place(program);
  check("layout", program, debug);
  choose_variants(program, request);
  backend.schedule(program, target);
  passes::remove_dead_code(program);
  check("prepare", program, debug);

  const plan::Weights weights = plan::split_off_weights(program);
  plan::Plan plan{.target = target, .inputs = count(graph.inputs), .outputs = count(graph.outputs)};
  generate(plan, program, weights, request);
  plan.weights = request.build ? plan::compute_weights(weights, program.buffers)
                               : ir::Array{u8, {weights.bytes}};
  if (request.reversible) plan.unpacking = plan::invert_packing(weights, program.buffers);
  return plan;
}

}  // namespace frit
