#include "fused_node.hpp"

#include <frit/blob.hpp>

#include "gpu_memory.hpp"

namespace frit::plugin {
namespace {

Model load_group(const OrtGraph* graph, const OrtNode* node, Shapes shapes,
                 const ModelOptions& options) {
  const WrittenModel written = write_model(graph, nodes_of(graph), outputs_of(node), shapes);
  return load_from_memory(written.bytes, options, written.files);
}

Tensor input_on(const Device& device, const OrtValue* value) {
  // ONNX Runtime's MemcpyFromHost for plugins leaves the results of its CPU nodes on the host.
  if (device.name() != "cpu" && is_in_host_memory(value))
    return as_tensor(Array(value), Device("cpu")).to(device);
  return as_tensor(Array(value), device);
}

}  // namespace

FusedNode::FusedNode(const OrtGraph* graph, const OrtNode* node, Shapes shapes,
                     const ModelOptions& options)
    : OrtNodeComputeInfo{oldest_release}, model_(load_group(graph, node, shapes, options)) {
  std::map<std::string, std::size_t> positions;
  const Values inputs = inputs_of(node), outputs = outputs_of(node);
  for (std::size_t i = 0; i < inputs.size(); ++i) positions[name_of(inputs[i])] = i;
  for (const Port& port : model_.inputs()) inputs_[port.name] = positions.at(port.name);
  for (std::size_t o = 0; o < outputs.size(); ++o)
    outputs_[name_of(outputs[o])] = {o, element_of(tensor_type_of(outputs[o])).value()};

  CreateState = [](OrtNodeComputeInfo* self, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = self;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<const FusedNode*>(self)->run(context); });
  };
}

void FusedNode::run(OrtKernelContext* context) const {
  const Device& device = model_.options().device;
  // A session that also has NVIDIA's providers may still be writing the inputs on their stream.
  if (void* stream = get(ort().KernelContext_GetGPUComputeStream, context);
      stream != nullptr && device.name() != "cpu")
    device.on_stream(stream).wait();
  NamedTensors inputs;
  for (const auto& [name, position] : inputs_) {
    const OrtValue* value = nullptr;
    check(ort().KernelContext_GetInput(context, position, &value));
    if (value == nullptr) throw InputError("the value '" + name + "' is missing");
    inputs.emplace_hint(inputs.end(), name, input_on(device, value));
  }
  const auto allocate = [&](const Output& output, const Shape& shape) {
    OrtValue* value = nullptr;
    check(ort().KernelContext_GetOutput(context, output.position, shape.data(), shape.size(),
                                        &value));
    return get(ort().GetTensorMutableData, value);
  };
  const NamedTensors unpacked = model_.run_into(
      inputs, [&](const std::string& name, const Shape& shape, DType) -> std::optional<Tensor> {
        const Output& output = outputs_.at(name);
        if (output.element.bits < 8) return std::nullopt;
        return from_blob(allocate(output, shape), shape, output.element.dtype, device);
      });
  for (const auto& [name, tensor] : unpacked)
    pack(tensor, outputs_.at(name).element, allocate(outputs_.at(name), tensor.shape()));
  device.wait();
}

}  // namespace frit::plugin
