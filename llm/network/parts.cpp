#include "network/parts.hpp"

#include <algorithm>
#include <frit/weight_file.hpp>

#include "refuse.hpp"

namespace frit::llm {
namespace {

/// Makes one weight of those that are named NAME.0, NAME.1 and so on.
void stack_experts(Weights& weights, const std::string& name, std::int64_t experts) {
  const auto first = weights.find(name + ".0");
  if (first == weights.end()) return;
  Weight all = first->second;
  std::vector<Tensor> each;
  for (std::int64_t expert = 0; expert < experts; ++expert) {
    const auto one = weights.extract(fmt::format("{}.{}", name, expert));
    if (!one) refuse("it has {:?}, but lacks the same weight of the expert {}", all.name, expert);
    if (one.mapped().shape != all.shape || one.mapped().data.dtype() != all.data.dtype())
      refuse("{:?} differs from {:?} in its shape or type", one.mapped().name, all.name);
    each.push_back(one.mapped().data);
  }
  all.data = stack_constants(each);
  all.shape.insert(all.shape.begin(), experts);
  weights[name] = std::move(all);
}

bool are_alike(const Weights::value_type& a, const Weights::value_type& b) {
  return a.first == b.first && a.second.encoding == b.second.encoding &&
         a.second.shape == b.second.shape && a.second.data.dtype() == b.second.data.dtype();
}

}  // namespace

Parts::Parts(const Checkpoint& checkpoint) : ends(checkpoint.weights) {
  const Config& config = checkpoint.config;
  for (int number = 0; number < config.layers; ++number) {
    Layer& layer = layers.emplace_back();
    const std::string prefix = fmt::format("blk.{}.", number);
    for (auto entry = ends.lower_bound(prefix);
         entry != ends.end() && entry->first.starts_with(prefix); entry = ends.erase(entry))
      layer.weights[entry->first.substr(prefix.size())] = entry->second;
    for (const char* name : {"gate", "up", "down"}) {
      if (config.experts > 0)
        stack_experts(layer.weights, fmt::format("ffn_{}_exps.weight", name), config.experts);
    }
    for (const auto& entry : layer.weights) layer.tensors.push_back(entry.second.data);
    while (config.windows[layer.model] != config.windows[number] ||
           !std::ranges::equal(layers[layer.model].weights, layer.weights, are_alike))
      ++layer.model;
  }
}

}  // namespace frit::llm
