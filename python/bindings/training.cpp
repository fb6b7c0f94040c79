#include <frit/grad.hpp>
#include <frit/nn.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

using nn::Parameters;
using Count = std::int64_t;

/// Only inside a trace, where nothing waits and the GIL can stay.
std::vector<Tensor> gradients_and_value(const nb::callable& function,
                                        const std::vector<Tensor>& parameters) {
  ValueAndGrad result = value_and_grad([&] { return nb::cast<Tensor>(function()); }, parameters);
  result.gradients.push_back(result.value);
  return std::move(result.gradients);
}

template <class Layer>
void bind_recurrent(nb::module_& module, const char* name) {
  nb::class_<Layer>(module, name)
      .def("__init__",
           [](Layer* self, const Parameters& parameters, Count inputs, Count hidden, Count layers,
              bool bidirectional, bool bias) {
             new (self) Layer(parameters, inputs, hidden, {layers, bidirectional, bias});
           })
      .def(
          "__call__",
          [](const Layer& self, const Tensor& x, const std::vector<Tensor>& state,
             const std::optional<Tensor>& lengths) {
            const nn::RecurrentResult result = self(x, state, lengths);
            return std::pair(result.outputs, result.state);
          },
          Unlocked());
}

// What adds to or walks a Parameters keeps the GIL, which is the only lock that it has.
void bind_layers(nb::module_& module) {
  nb::class_<nn::Linear>(module, "Linear")
      .def(nb::init<const Parameters&, Count, Count, bool>())
      .def("__call__", &nn::Linear::operator());
  nb::class_<nn::Conv>(module, "Conv")
      .def("__init__",
           [](nn::Conv* self, const Parameters& parameters, Count inputs, Count outputs,
              const Shape& kernel, const Shape& strides, const Shape& padding,
              const Shape& dilations, Count groups, bool bias) {
             new (self) nn::Conv(parameters, inputs, outputs, kernel,
                                 {strides, padding, dilations, groups}, bias);
           })
      .def("__call__", &nn::Conv::operator());
  nb::class_<nn::ConvTranspose>(module, "ConvTranspose")
      .def("__init__",
           [](nn::ConvTranspose* self, const Parameters& parameters, Count inputs, Count outputs,
              const Shape& kernel, const Shape& strides, const Shape& padding,
              const Shape& dilations, const Shape& output_padding, Count groups, bool bias) {
             new (self)
                 nn::ConvTranspose(parameters, inputs, outputs, kernel,
                                   {strides, padding, dilations, groups}, bias, output_padding);
           })
      .def("__call__", &nn::ConvTranspose::operator());
  nb::class_<nn::LoRA>(module, "LoRA")
      .def(nb::init<const Parameters&, Count, Count, Count, std::optional<double>>())
      .def("__call__", &nn::LoRA::operator())
      .def("delta", &nn::LoRA::delta);
  nb::class_<nn::RMSNorm>(module, "RMSNorm")
      .def(nb::init<const Parameters&, Count, double>())
      .def("__call__", &nn::RMSNorm::operator());
  nb::class_<nn::GroupNorm>(module, "GroupNorm")
      .def(nb::init<const Parameters&, Count, Count, double>())
      .def("__call__", &nn::GroupNorm::operator());
  bind_recurrent<nn::LSTM>(module, "LSTM");
  bind_recurrent<nn::GRU>(module, "GRU");
  nb::class_<nn::LayerNorm>(module, "LayerNorm")
      .def(nb::init<const Parameters&, Count, double>())
      .def("__call__", &nn::LayerNorm::operator());
  nb::class_<nn::BatchNorm>(module, "BatchNorm")
      .def(nb::init<const Parameters&, Count, double, double>())
      .def("__call__", &nn::BatchNorm::operator(), Unlocked());
  nb::class_<nn::Embedding>(module, "Embedding")
      .def(nb::init<const Parameters&, Count, Count>())
      .def("__call__", &nn::Embedding::operator());
  nb::class_<nn::Attention>(module, "Attention")
      .def(nb::init<const Parameters&, Count, Count>())
      .def("__call__",
           [](const nn::Attention& self, const Tensor& x, const std::optional<Tensor>& mask,
              bool causal, std::optional<double> scale) {
             return self(x, {mask, causal, scale});
           });
  nb::class_<nn::Dropout>(module, "Dropout")
      .def(nb::init<const Parameters&, double>())
      .def("__call__", &nn::Dropout::operator(), Unlocked());
  module.def("cross_entropy", nn::cross_entropy);
  module.def("mse_loss", nn::mse_loss);
  module.def("binary_cross_entropy", nn::binary_cross_entropy);
  module.def("binary_cross_entropy_with_logits", nn::binary_cross_entropy_with_logits);
  module.def("kl_div", nn::kl_div);
}

void bind_steps(nb::module_& module) {
  module.def("clip_grad_norm", [](const std::vector<Tensor>& gradients, double most) {
    const nn::Clipped clipped = nn::clip_grad_norm(gradients, most);
    return std::pair(clipped.gradients, clipped.norm);
  });
  module.def("schedule", [](const Tensor& steps, bool is_cosine, double peak, Count warmup,
                            Count total, double last) {
    return (is_cosine ? nn::cosine_schedule : nn::linear_schedule)(steps,
                                                                   {peak, warmup, total, last});
  });
  nb::class_<nn::Accumulator>(module, "Accumulator")
      .def(nb::init<const std::vector<Tensor>&>(), Unlocked())
      .def("add", &nn::Accumulator::add, Unlocked())
      .def("take", &nn::Accumulator::take, Unlocked())
      .def("state", [](const nn::Accumulator& self) { return self.state(); });
  nb::class_<nn::LossScaler>(module, "LossScaler")
      .def(nb::init<const Device&, double, Count>(), Unlocked())
      .def("scaled", &nn::LossScaler::scaled)
      .def(
          "unscale",
          [](const nn::LossScaler& self, const std::vector<Tensor>& gradients) {
            const nn::LossScaler::Unscaled result = self.unscale(gradients);
            return std::pair(result.gradients, result.finite);
          },
          Unlocked())
      .def("state", [](const nn::LossScaler& self) { return self.state(); });
}

void bind_optimizers(nb::module_& module) {
  nb::class_<nn::Optimizer>(module, "Optimizer")
      .def("step", &nn::Optimizer::step, Unlocked())
      .def("state", [](const nn::Optimizer& self) { return self.state(); });
  module.def(
      "sgd",
      [](const std::vector<Tensor>& parameters, double rate, double momentum,
         double decay) -> nn::Optimizer* {
        return new nn::SGD(parameters, {rate, momentum, decay});
      },
      Unlocked());
  module.def(
      "adamw",
      [](const std::vector<Tensor>& parameters, double rate, double beta1, double beta2,
         double epsilon, double decay) -> nn::Optimizer* {
        return new nn::AdamW(parameters, {rate, beta1, beta2, epsilon, decay});
      },
      Unlocked());
}

}  // namespace

void bind_training(nb::module_& module) {
  module.def("gradients_and_value", gradients_and_value);
  module.def("recompute", [](const nb::callable& function, const std::vector<Tensor>& inputs) {
    return recompute(
        [&](const std::vector<Tensor>& given) {
          return nb::cast<std::vector<Tensor>>(function(given));
        },
        inputs);
  });
  nb::class_<Parameters>(module, "Parameters")
      .def(nb::init<const Device&, std::uint64_t, DType>())
      .def("part", &Parameters::operator[])
      .def("add", &Parameters::add)
      .def("trainable", &Parameters::trainable)
      .def("freeze", &Parameters::freeze)
      .def("all", &Parameters::all)
      .def("load", &Parameters::load)
      .def("device", [](const Parameters& self) { return self.device(); })
      .def("dtype", &Parameters::dtype)
      .def("next_seed", &Parameters::next_seed);
  bind_layers(module);
  bind_optimizers(module);
  bind_steps(module);
}

}  // namespace frit::python
