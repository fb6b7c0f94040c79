#include "api/grad.hpp"

#include <algorithm>
#include <frit/grad.hpp>
#include <unordered_set>

#include "api/operands.hpp"
#include "api/traced.hpp"
#include "ops/gradient.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit {
namespace {

thread_local int differentiations = 0;  ///< that are under way

/// While it lasts, each parameter holds a node of its own. So what was computed from a parameter
/// before the function ran is a constant, whether or not it has been evaluated.
class Marks {
 public:
  explicit Marks(const std::vector<Tensor>& parameters) : parameters_(parameters) {
    for (const Tensor& parameter : parameters) {
      const ir::Value value = api::value_of(parameter);
      nodes_.push_back(
          ir::pointwise(ir::Op::multiply, {value, ops::full(value->shape, value->dtype, 1)}));
      originals_.push_back(value);
      parameter.assign(api::like(parameter, nodes_.back()));
    }
    ++differentiations;
  }
  ~Marks() {
    --differentiations;
    for (int i = count(nodes_) - 1; i >= 0; --i) {
      if (api::value_of(parameters_[i]) == nodes_[i])
        runtime::Trace::current()->assign(api::Access::handle(parameters_[i]), originals_[i]);
    }
  }
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;

  [[nodiscard]] const ir::Values& nodes() const { return nodes_; }

 private:
  const std::vector<Tensor>& parameters_;
  ir::Values nodes_, originals_;
};

/// Whether `value` is computed from tensors, but from none of the marked ones.
bool bypasses(const ir::Value& value, const ir::Values& marks) {
  const ir::Values nodes = ir::topological_order({value});
  const std::unordered_set<ir::Value> marked(marks.begin(), marks.end());
  return std::ranges::none_of(nodes, [&](const auto& node) { return marked.contains(node); }) &&
         std::ranges::any_of(
             nodes, [](const auto& node) { return node->primitive == ir::Primitive::input; });
}

/// The gradients, and then the value.
std::vector<Tensor> differentiate(const std::function<Tensor()>& function,
                                  const std::vector<Tensor>& parameters) {
  const Marks marks(parameters);
  thread_local std::uint64_t begun = 0;
  const std::uint64_t number = ++begun;
  const Tensor value = function();
  if (value.size() != 1 || !is_float(value.dtype()))
    refuse("grad: the function must give one float, not {}; sum it",
           ops::describe(api::value_of(value)));
  // An inner gradient may well be a constant, as that of a linear function is.
  const bool has_elements = std::ranges::any_of(
      marks.nodes(), [](const ir::Value& node) { return ir::product(node->shape).known() != 0; });
  if (begun == number && has_elements && bypasses(api::value_of(value), marks.nodes())) {
    refuse(
        "grad: the function's result depends on none of the parameters. Compute it inside the "
        "function, from the very tensors that are listed");
  }
  std::vector<Tensor> results;
  for (const ir::Value& gradient : ops::gradients(api::value_of(value), marks.nodes()))
    results.push_back(api::like(value, gradient));
  results.push_back(value);
  return results;
}

}  // namespace

bool api::is_differentiating() { return differentiations > 0; }

ValueAndGrad value_and_grad(const std::function<Tensor()>& function,
                            const std::vector<Tensor>& parameters) {
  for (const Tensor& parameter : parameters) {
    if (api::Access::handle(parameter)->constant)
      refuse("grad: a constant cannot be a parameter; use the tensor that it was made from");
    if (!is_float(parameter.dtype()))
      refuse("grad: a parameter must be a float, not {}", ops::describe(api::value_of(parameter)));
  }
  // Only in a trace is nothing evaluated on the way, which would cut the graph.
  std::vector<Tensor> results = api::traced([&] { return differentiate(function, parameters); });
  const Tensor value = results.back();
  results.pop_back();
  return {value, std::move(results)};
}

std::vector<Tensor> grad(const std::function<Tensor()>& function,
                         const std::vector<Tensor>& parameters) {
  return value_and_grad(function, parameters).gradients;
}

std::vector<Tensor> recompute(
    const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& function,
    const std::vector<Tensor>& inputs) {
  if (!api::is_differentiating()) return function(inputs);
  const auto marked = [](const Tensor& tensor, ir::Mark mark) {
    return api::like(tensor, ir::marked(api::value_of(tensor), mark));
  };
  std::vector<Tensor> given;
  ir::Values before;
  for (const Tensor& input : inputs) {
    const auto is_same = [&](const Tensor& other) {
      return api::Access::handle(other) == api::Access::handle(input);
    };
    const auto first = std::ranges::find_if(inputs, is_same) - inputs.begin();
    given.push_back(first < count(given) ? Tensor(given[first])
                                         : marked(input, ir::Mark::recomputed_from));
    before.push_back(api::value_of(given.back()));
  }
  std::vector<Tensor> results = function(given);
  for (int i = 0; i < count(inputs); ++i) {
    if (api::value_of(given[i]) != before[i])
      inputs[i].assign(marked(given[i], ir::Mark::recomputed_to));
  }
  for (Tensor& result : results) result = marked(result, ir::Mark::recomputed_to);
  return results;
}

Tensor stop_gradient(const Tensor& x) {
  const ir::Value value = api::value_of(x);
  if (!is_float(value->dtype)) return api::like(x, value);
  return api::like(
      x, ir::bitcast(ir::bitcast(value, unsigned_type(size_of(value->dtype))), value->dtype));
}

}  // namespace frit
