#include "runtime/evaluate.hpp"

#include <algorithm>

#include "runtime/number_arguments.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

/// Its signature is the digest of its graph.
struct Evaluation : Specialization {
  using Specialization::Specialization;
  std::shared_ptr<Routine> routine;
};

/// A new tensor for each output. With a `target`, the only output is assigned to that instead.
std::vector<Handle> compute(const ir::Values& outputs, const std::shared_ptr<Stream>& stream,
                            const Handle& target = nullptr) {
  ir::Graph graph{.outputs = outputs};
  Arguments arguments{.targets = std::vector(outputs.size(), target)};
  for (const ir::Value& node : ir::topological_order(outputs)) {
    if (node->primitive != ir::Primitive::input) continue;
    const Share* elements = share_of(node);
    if (elements == nullptr)
      refuse(
          "the tensor has no value: it was made while jit traced a function, or in a function of "
          "scan, while_loop or cond");
    graph.inputs.push_back(node);
    arguments.inputs.push_back(std::make_shared<TensorState>(stream, *elements));
  }
  graph = with_number_arguments(graph, stream->device->target(), arguments.symbols);
  evaluation_of(graph, *stream)->run(stream, arguments);
  return std::move(arguments.results);
}

bool reads_wrapped_memory(const ir::Value& value) {
  return std::ranges::any_of(ir::topological_order({value}), [](const ir::Value& node) {
    return node->binding && (*share_of(node))->wrapped;
  });
}

/// The elements that a node merely stands for, if they are frit's own.
const Share* own_elements(const ir::Value& value) {
  const Share* elements = share_of(value);
  return elements != nullptr && !(*elements)->wrapped ? elements : nullptr;
}

void evaluate_on(const std::shared_ptr<Stream>& stream, const std::vector<Handle>& tensors) {
  ir::Values outputs;
  std::map<ir::Value, std::size_t> positions;
  std::vector<std::pair<TensorState*, std::size_t>> waiting;
  for (const Handle& tensor : tensors) {
    if (tensor->stream != stream || !tensor->is_lazy()) continue;
    const ir::Value value = tensor->value();
    if (const Share* elements = own_elements(value)) {
      tensor->settle(value, *elements);
      continue;
    }
    const std::size_t position = positions.emplace(value, outputs.size()).first->second;
    if (position == outputs.size()) outputs.push_back(value);
    waiting.emplace_back(tensor.get(), position);
  }
  if (outputs.empty()) return;
  const std::vector<Handle> results = compute(outputs, stream);
  for (const auto& [tensor, position] : waiting)
    tensor->settle(outputs[position], results[position]->share());
}

}  // namespace

std::shared_ptr<Routine> evaluation_of(const ir::Graph& graph, Stream& stream) {
  const std::string signature = ir::digest_of(graph).hex();
  const auto evaluation = stream.evaluator.specialize<Evaluation>(signature, [&] {
    // The cache must keep no tensor's memory.
    const auto unbound = [](const ir::Value& node) {
      return node->binding ? ir::input(node->dtype, node->shape) : nullptr;
    };
    auto fresh = std::make_shared<Evaluation>(signature);
    fresh->routine = stream.evaluator.make_routine(stream.device, ir::replaced(graph, unbound));
    return fresh;
  });
  return evaluation->routine;
}

void evaluate(const std::vector<Handle>& tensors) {
  for (const Handle& tensor : tensors) {
    if (tensor->is_lazy()) evaluate_on(tensor->stream, tensors);
  }
}

Share evaluated(const Handle& tensor) {
  if (tensor->is_lazy()) evaluate_on(tensor->stream, {tensor});
  return tensor->share();
}

Handle operand(const Handle& tensor) {
  if (!tensor->is_lazy()) return tensor;
  if (const ir::Value value = tensor->value(); reads_wrapped_memory(value))
    return compute({value}, tensor->stream).at(0);
  evaluate_on(tensor->stream, {tensor});
  return tensor;
}

void evaluate_operands(std::vector<Handle> tensors) {
  std::erase_if(tensors, [](const Handle& tensor) {
    return !tensor->is_lazy() || reads_wrapped_memory(tensor->value());
  });
  evaluate(tensors);
}

Share dense(const Handle& tensor) {
  Share elements = operand(tensor)->share();
  const bool aligned =
      tensor->stream->device->is_host() ||
      reinterpret_cast<std::uintptr_t>(elements->memory.get()) % ir::full_alignment == 0;
  if (aligned && elements->strides.empty() && !elements->image) return elements;
  return compute({elements.node()}, tensor->stream).at(0)->share();
}

bool is_read_at_once(const Handle& tensor) {
  return tensor->wraps() && tensor->share()->read_at_once;
}

ir::Value present_value(const Handle& tensor) {
  if (!is_read_at_once(tensor)) return tensor->value();
  const Share elements = tensor->share();
  if (!elements->strides.empty()) return compute({elements.node()}, tensor->stream).at(0)->value();
  return Share(copy_of(*tensor->stream->device, *elements)).node();
}

void assign(const Handle& tensor, const ir::Value& value) {
  tensor->require_mutable();
  if (const Share* elements = own_elements(value); elements != nullptr && !tensor->wraps())
    return tensor->set(*elements);
  compute({value}, tensor->stream, tensor);
}

void detach_readers(const Handle& tensor) {
  const std::shared_ptr<Stream>& stream = tensor->stream;
  const Share old = tensor->share();
  Storage same = *old;
  same.wrapped = true;
  Storage copy = old->strides.empty() ? copy_of(*stream->device, *old)
                                      : *compute({old.node()}, stream).at(0)->share();
  tensor->set(Share(std::move(same)));
  *old = std::move(copy);
}

}  // namespace frit::runtime
