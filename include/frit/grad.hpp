#pragma once

#include <frit/tensor.hpp>
#include <functional>

/// Reverse-mode gradients. The function is traced as by `jit`, and may itself take gradients.
namespace frit {

struct ValueAndGrad {
  Tensor value;
  std::vector<Tensor> gradients;  ///< one per parameter, of its shape and dtype
};

/// Calls `function`, which gives one float, and differentiates it by float tensors that it uses.
ValueAndGrad value_and_grad(const std::function<Tensor()>& function,
                            const std::vector<Tensor>& parameters);
std::vector<Tensor> grad(const std::function<Tensor()>& function,
                         const std::vector<Tensor>& parameters);

/// Gives `function(inputs)`. A backward pass computes again what the function made from the inputs
/// on the way, so that it need not stay in memory meanwhile.
std::vector<Tensor> recompute(
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function,
    const std::vector<Tensor>& inputs);

/// The same elements, as a constant to every gradient.
Tensor stop_gradient(const Tensor& x);

}  // namespace frit
