#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <frit/error.hpp>
#include <frit/size.hpp>

/// What the layers and optimisers share. Like them, it uses only frit's public interface.
namespace frit::nn {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

/// A tensor's dtype and shape for a message, as "f32[2, 3]".
inline std::string describe(const Tensor& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.dtype()), fmt::join(tensor.shape(), ", "));
}

constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
constexpr bool is_fp8(DType dtype) { return dtype == f8_e4m3 || dtype == f8_e5m2; }
constexpr bool is_float(DType dtype) { return dtype >= f16; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != boolean; }

/// The type for sums and moments of `dtype`: f32 for the narrower floats, and else itself.
constexpr DType compute_type(DType dtype) { return is_half(dtype) || is_fp8(dtype) ? f32 : dtype; }
/// The type of a real function's result: f32 for bools, integers and fp8, and else `dtype` itself.
constexpr DType float_type(DType dtype) { return is_float(dtype) && !is_fp8(dtype) ? dtype : f32; }

/// The device that the tensors share. The check and its message are those of any operation on
/// several tensors. The operation here is never evaluated.
inline Device common_device(const std::vector<Tensor>& tensors) {
  std::vector<Tensor> scalars;
  scalars.reserve(tensors.size());
  for (const Tensor& tensor : tensors) scalars.push_back(any(tensor));
  return stack(scalars).device();
}

}  // namespace frit::nn
