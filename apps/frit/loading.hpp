#pragma once

#include "arguments.hpp"
#include "diagnostics/diagnostics.hpp"

/// From the command line to a model and its inputs.
namespace frit::program {

/// The numbers between separators; none if the text is anything else.
Shape parse_numbers(std::string_view text, std::string_view separator);

ModelOptions model_options(const Arguments& arguments);
Model load_model(const Arguments& arguments, const ModelOptions& options);
/// The files given with -i, or else random values. `quiet` leaves out the note about those.
NamedTensors load_inputs(const Arguments& arguments, const Model& model, bool quiet = false);

}  // namespace frit::program
