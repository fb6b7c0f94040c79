#pragma once

#include <optional>

#include "json.hpp"

namespace frit::program {

/// What --html saves: one page that needs no other file. `operands` name the model. With a
/// benchmark, the page has the kernels that ran.
std::string to_page(const std::vector<std::string>& operands, const Model& model,
                    const diagnostics::Listing& listing, const Benchmark* benchmark = nullptr,
                    const std::optional<diagnostics::Roofline>& roofline = {});

}  // namespace frit::program
