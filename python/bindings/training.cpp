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
  nb::class_<Parameters>(module, "Parameters")
      .def(nb::init<const Device&, std::uint64_t, DType>())
      .def("part", &Parameters::operator[])
      .def("add", &Parameters::add)
      .def("trainable", &Parameters::trainable)
      .def("all", &Parameters::all)
      .def("load", &Parameters::load)
      .def("device", [](const Parameters& self) { return self.device(); })
      .def("dtype", &Parameters::dtype)
      .def("next_seed", &Parameters::next_seed);
  bind_layers(module);
  bind_optimizers(module);
}

}  // namespace frit::python
