#pragma once

#include <frit/size.hpp>
#include <string_view>

/// Decisions that rest on the values of tensors. Outside a trace they wait for the device, and in
/// one they are steps of each call.
namespace frit::api {

/// An i64 scalar that is not negative, as a size.
Size measured_size(const Tensor& count);
/// An InputError with this message if any of the bools is true.
void refuse_if_any(const Tensor& faults, std::string_view message);
/// The row-major positions of the elements that are not zero.
Tensor true_positions(const Tensor& mask);

}  // namespace frit::api
