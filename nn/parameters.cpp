#include <frit/jit.hpp>
#include <frit/nn.hpp>

#include "common.hpp"

namespace frit::nn {

struct Parameters::State {
  Device device;
  DType dtype;
  std::uint64_t seed;
  NamedTensors tensors;
  std::vector<std::string> trained;  ///< in the order in which they were added
};

Parameters::Parameters(const Device& device, std::uint64_t seed, DType dtype)
    : state_(std::make_shared<State>(State{device, dtype, seed})) {
  if (!is_float(dtype)) refuse("parameters must be floats, not {}", name_of(dtype));
}

Parameters Parameters::operator[](const std::string& name) const {
  Parameters part = *this;
  part.prefix_ += name + ".";
  return part;
}

Tensor Parameters::add(const std::string& name, const Tensor& initial, bool is_trainable) const {
  if (is_tracing()) {
    refuse(
        "cannot make a layer or an optimiser while jit traces a function: a replay would not "
        "repeat it. Do it outside the function");
  }
  if (state_->tensors.contains(prefix_ + name))
    refuse("there is a parameter '{}' already; give each layer a name, as in parameters[\"first\"]",
           prefix_ + name);
  const Tensor own = initial.to(device());
  eval({own});
  if (is_trainable) state_->trained.push_back(prefix_ + name);
  return state_->tensors[prefix_ + name] = own;
}

std::vector<Tensor> Parameters::trainable() const {
  std::vector<Tensor> tensors;
  for (const std::string& name : state_->trained) {
    if (name.starts_with(prefix_)) tensors.push_back(state_->tensors.at(name));
  }
  return tensors;
}

void Parameters::freeze() const {
  if (is_tracing()) refuse("cannot freeze parameters while jit traces a function. Do it outside");
  std::erase_if(state_->trained,
                [&](const std::string& name) { return name.starts_with(prefix_); });
}

NamedTensors Parameters::all() const {
  NamedTensors tensors;
  for (const auto& [name, tensor] : state_->tensors) {
    if (name.starts_with(prefix_)) tensors.emplace(name.substr(prefix_.size()), tensor);
  }
  return tensors;
}

void Parameters::load(const NamedTensors& tensors) const {
  const NamedTensors wanted = all();
  for (const auto& [name, own] : wanted) {
    if (!tensors.contains(name) && own.dtype() == u64) continue;  // other frameworks keep no seeds
    if (!tensors.contains(name)) refuse("load: there is no tensor '{}'", name);
    if (tensors.at(name).shape() == own.shape()) continue;
    refuse("load: '{}' is {}, but must be {}", name, describe(tensors.at(name)), describe(own));
  }
  for (const auto& [name, tensor] : tensors) {
    // PyTorch's BatchNorm keeps this count, on which no result depends.
    if (wanted.contains(name) || name.ends_with("num_batches_tracked")) continue;
    refuse("load: the network has no tensor '{}'; if it needs none, leave that one out", name);
  }
  for (const auto& [name, own] : wanted) {
    if (tensors.contains(name)) own.assign(astype(tensors.at(name).to(device()), own.dtype()));
  }
}

const Device& Parameters::device() const { return state_->device; }
DType Parameters::dtype() const { return state_->dtype; }

std::uint64_t Parameters::next_seed() const {
  // An odd step of about 2^64 over the golden ratio keeps the layers of nearby seeds apart.
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  return state_->seed += step;
}

}  // namespace frit::nn
