#pragma once

#include "api/access.hpp"
#include "api/weight_rounding.hpp"
#include "onnx/model.hpp"
#include "runtime/model.hpp"

namespace frit::api {

/// What all copies of one public Model refer to.
struct ModelState {
  ModelOptions options;
  std::map<std::string, std::string> metadata;
  std::unique_ptr<runtime::Model> function;
  /// The file that it came from, which is one of these two.
  std::shared_ptr<const onnx::Model> onnx;
  std::optional<plan::Contents> plan;
  std::vector<RoundedWeight> rounded;  ///< by ModelOptions::weights
};

Model open_onnx(std::shared_ptr<const onnx::Model> source, const ModelOptions& options);
/// `what` names the plan in errors.
Model open_plan(plan::Contents contents, const std::string& what, const ModelOptions& options);

/// Model::operator(), with an optional record of the call.
NamedTensors call(const Model& model, const NamedTensors& inputs, runtime::CallLog* log);
/// Model::run, which gives the outputs that were left out to `receive`, if there is one.
void run(const Model& model, const NamedTensors& inputs, const NamedTensors& outputs,
         const runtime::Model::Receiver& receive);
/// Makes the model a part of the function that is being traced.
NamedTensors trace_call(const ModelState& model, const NamedTensors& inputs);

}  // namespace frit::api
