#include "plan/records.hpp"

// Each record is taken apart by a structured binding, so that a new field cannot be forgotten.
namespace frit::plan {

static void transfer(Archive& archive, ir::ForeignCall::Argument& argument) {
  archive(argument.tensor, argument.bits);
}
static void transfer(Archive& archive, ir::ForeignCall::Operand& operand) {
  archive(operand.written, operand.strides);
}

static void transfer(Archive& archive, ir::Layout& layout) {
  // A plan is saved for buffers, so that `image` is always false.
  auto& [strides, alignment, replaces, overlaps, image] = layout;
  archive(strides, alignment, replaces, overlaps);
  Archive::require(alignment > 0);
}

static void transfer(Archive& archive, Contents::Input& input) {
  auto& [name, updated_by, state] = input;
  archive(name, updated_by, state);
}

static void transfer(Archive& archive, plan::Scalars& scalars) {
  auto& [name, dtype, length, first] = scalars;
  archive(name, dtype, length, first);
  Archive::require(length <= plan::longest_scalar_vector);
}

static void transfer(Archive& archive, ir::Buffer& buffer) {
  archive(buffer.dtype, buffer.shape, buffer.strides);
}
static void transfer(Archive& archive, ir::Store& store) {
  archive(store.buffer, store.indices, store.value, store.valid);
}
static void transfer(Archive& archive, ir::Kernel& map) { archive(map.outer, map.stores); }

static void transfer(Archive& archive, device::Word& word) { archive(word.slot, word.offset); }

static void transfer(Archive& archive, WindowRange& window) {
  auto& [stride, first, last] = window;
  archive(stride, first, last);
}

static void transfer(Archive& archive, TensorMap<device::Word>& map) {
  auto& [argument, offset, sizes, strides, box, windows, rounds_to_tf32] = map;
  archive(argument, offset, sizes, strides, box, windows);
}

static void transfer(Archive& archive, device::Launch& launch) {
  auto& [module, function, arguments, grid, block, shared_bytes, after, tensor_maps, starts_early,
         work] = launch;
  archive(module, function, arguments, grid, block, shared_bytes, after, tensor_maps, starts_early);
}

static void transfer(Archive& archive, KernelInfo& info) {
  archive(info.name, info.origins, info.flops, info.bytes, info.producers);
}

static void transfer(Archive& archive, Step& step) {
  auto& [kind, places, symbols, sizes, part, is_last, reverse, subject, body, otherwise] = step;
  int number = static_cast<int>(kind);
  archive(number, places, symbols, sizes, part, is_last, reverse, subject);
  Archive::require(number >= 0 && number <= static_cast<int>(Step::Kind::stack));
  kind = static_cast<Step::Kind>(number);
  archive.nested([&] { archive(step.body, step.otherwise); });
}

namespace {

void transfer_control(Archive& archive, ir::Node& node, std::vector<ir::Array>& constants) {
  ir::Control control = node.control ? *node.control : ir::Control();
  auto& [bodies, symbols, first, second, test, subject, carried, trips, trip, reverse, conditional,
         trips_made] = control;
  archive(symbols, first, second, test, subject, carried, trips, trip, reverse, conditional,
          trips_made);
  bodies.resize(archive.length(bodies.size()));
  for (ir::Graph& body : bodies) archive.nested([&] { transfer_graph(archive, body, constants); });
  node.control = std::make_shared<const ir::Control>(std::move(control));
}

void transfer_foreign(Archive& archive, ir::Node& node) {
  ir::ForeignCall call = node.foreign ? *node.foreign : ir::ForeignCall();
  auto& [name, target, binary, entry, grid, block, shared_bytes, arguments, tensors] = call;
  archive(name, target, binary, entry, grid, block, shared_bytes, arguments, tensors);
  node.foreign = std::make_shared<const ir::ForeignCall>(std::move(call));
}

void transfer_node(Archive& archive, ir::Node& node, std::vector<ir::Array>& constants) {
  archive.named(node.primitive, ir::Primitive::collective);
  std::string origin = node.origin ? *node.origin : "";
  archive(node.dtype, node.shape, node.op, node.axes, node.unique, origin);
  if (archive.reading() && !origin.empty())
    node.origin = std::make_shared<const std::string>(origin);
  if (node.primitive == ir::Primitive::formula) archive(node.formula);
  if (node.primitive == ir::Primitive::view)
    archive(node.view.indices, node.view.valid, node.view.fill, node.view.inverse);
  if (node.primitive == ir::Primitive::foreign) transfer_foreign(archive, node);
  if (node.primitive >= ir::Primitive::loop && node.primitive <= ir::Primitive::require)
    transfer_control(archive, node, constants);
  if (node.primitive == ir::Primitive::collective) node.control = std::make_shared<ir::Control>();
  if (node.primitive == ir::Primitive::check) {
    ir::Check check = node.check ? *node.check : ir::Check();
    archive(check);
    node.formula = check.size;
    node.check = std::make_shared<const ir::Check>(std::move(check));
  }
  if (node.primitive != ir::Primitive::constant) return;
  std::size_t position = constants.size();
  if (!archive.reading()) constants.push_back(node.data);
  archive(position);
  if (!archive.reading() || constants.empty()) return;
  Archive::require(position < constants.size() && constants[position].dtype == node.dtype &&
                   ir::to_shape(constants[position].shape) == node.shape);
  node.data = constants[position];
}

}  // namespace

void transfer_graph(Archive& archive, ir::Graph& graph, std::vector<ir::Array>& constants) {
  ir::Values nodes = ir::topological_order(ir::roots_of(graph));
  std::unordered_map<ir::Value, std::size_t> numbers;
  const auto transfer_references = [&](ir::Values& values) {
    std::vector<std::size_t> positions;
    for (const ir::Value& value : values) positions.push_back(numbers.at(value));
    archive(positions);
    values.clear();
    for (const std::size_t position : positions) {
      Archive::require(position < numbers.size());
      values.push_back(nodes[position]);
    }
  };
  const std::size_t size = archive.length(nodes.size());
  for (std::size_t i = 0; i < size; ++i) {
    const auto node =
        archive.reading() ? std::make_shared<ir::Node>() : std::make_shared<ir::Node>(*nodes[i]);
    transfer_node(archive, *node, constants);
    transfer_references(node->inputs);
    if (archive.reading()) nodes.push_back(node);
    numbers.emplace(nodes[i], i);
  }
  transfer_references(graph.inputs);
  transfer_references(graph.outputs);
  if (archive.goes_on()) transfer_references(graph.effects);
}

void transfer_interface(Archive& archive, Contents& contents) {
  archive(contents.options.precision, contents.options.fast_math, contents.options.winograd,
          contents.metadata, contents.inputs, contents.outputs, contents.scalars, contents.layouts,
          contents.target);
  if (archive.goes_on()) archive(contents.options.tf32, contents.options.round_activations);
}

void transfer(Archive& archive, Unpacking& unpacking) {
  auto& [buffers, offsets, kernels] = unpacking;
  archive(buffers, offsets, kernels);
}

void transfer(Archive& archive, SelfTest& test) {
  auto& [symbols, inputs, outputs] = test;
  archive(symbols, inputs, outputs);
}

void transfer(Archive& archive, ir::Check& check) {
  auto& [subject, kind, axis, size] = check;
  int number = static_cast<int>(kind);
  archive(subject, number, axis, size);
  Archive::require(number >= 0 && number <= static_cast<int>(ir::Check::Kind::length) && size &&
                   size->dtype == i64 && (size->uses & ~ir::uses_symbol) == 0);
  kind = static_cast<ir::Check::Kind>(number);
}

void transfer(Archive& archive, Plan& plan) {
  archive(plan.inputs, plan.outputs, plan.sizes, plan.arena_bytes, plan.binaries, plan.launches,
          plan.kernels);
  if (!archive.goes_on()) return;
  archive(plan.checks, plan.blocks, plan.reach, plan.is_narrow, plan.trips, plan.steps,
          plan.registers);
  for (KernelInfo& kernel : plan.kernels) archive(kernel.extents, kernel.open_bytes);
  for (device::Launch& launch : plan.launches) {
    for (TensorMap<device::Word>& map : launch.tensor_maps) archive(map.rounds_to_tf32);
  }
  archive.nested([&] { archive(plan.parts); });
}

}  // namespace frit::plan
