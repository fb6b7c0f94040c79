#include <frit/dynamic_jit.hpp>
#include <limits>

namespace frit {
namespace {

struct ResultStructure {
  std::size_t tensors;
  std::shared_ptr<const void> structure;
};

detail::TensorArgument lowered(const DynamicJit::Argument& argument) {
  if (argument.tensor != nullptr) {
    detail::TensorArgument tensor(*argument.tensor);
    tensor.loses_writes = argument.loses_writes;
    return tensor;
  }
  detail::TensorArgument scalar(0);
  scalar.numbers = argument.scalar.data();
  scalar.dtype = argument.dtype;
  return scalar;
}

/// No traced tensor may be left when the trace ends, so the results end here.
std::shared_ptr<ResultStructure> add_results(detail::JitCall& call,
                                             const DynamicJit::Results& results) {
  for (const Tensor& tensor : results.tensors) call.add_result(tensor);
  return std::make_shared<ResultStructure>(
      ResultStructure{results.tensors.size(), results.structure});
}

}  // namespace

DynamicJit::DynamicJit(const JitOptions& options)
    : state_(detail::make_jit_state(options, std::numeric_limits<int>::max())) {}

DynamicJit DynamicJit::once() {
  DynamicJit function;
  detail::share_code_with_evaluation(*function.state_);
  return function;
}

DynamicJit::Results DynamicJit::operator()(
    std::span<const Argument> arguments, std::string_view key,
    const std::function<Results(const std::vector<Tensor>&)>& function,
    const std::function<void(const void*)>& check) const {
  detail::JitCall call(*state_);
  const std::size_t length = key.size();
  call.add_key(&length, sizeof(length));
  call.add_key(key.data(), length);
  for (int position = 0; position < std::ssize(arguments); ++position) {
    const Argument& argument = arguments[position];
    call.add(lowered(argument), argument.parameter < 0 ? position : argument.parameter);
  }
  if (call.begin_trace()) {
    const auto invoke = [&] {
      std::vector<Tensor> parameters;
      while (parameters.size() < arguments.size()) parameters.push_back(call.next_parameter());
      return function(parameters);
    };
    if (call.is_nested()) return invoke();
    std::shared_ptr<ResultStructure> traced = add_results(call, invoke());
    call.end_trace(std::move(traced));
  }
  const auto& traced_result = *static_cast<const ResultStructure*>(call.structure());
  if (check) check(traced_result.structure.get());
  call.run();
  Results results{{}, traced_result.structure};
  results.tensors.reserve(traced_result.tensors);
  while (results.tensors.size() < traced_result.tensors)
    results.tensors.push_back(call.next_result());
  return results;
}

void DynamicJit::save(const std::string& path, const PlanOptions& options) const {
  detail::save_jit(*state_, path, options);
}

std::string DynamicJit::to_bytes(const PlanOptions& options) const {
  return detail::jit_to_bytes(*state_, options);
}

}  // namespace frit
