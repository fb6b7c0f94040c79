#include "onnx/operators/quantization.hpp"

#include "onnx/operators.hpp"
#include "onnx/operators/casts.hpp"
#include "onnx/operators/windows.hpp"

namespace frit::onnx {
namespace {

bool is_single(const Value& x) { return ir::product(x->shape).known() == 1; }

/// The numbers of a scale or zero point, ready to broadcast against the first input.
Value parameter(const Call& call, int input) {
  const Value given = decode({call[input], call.item(input).narrow});
  if (is_single(given)) return scalar(given);
  const int axis = call.axis(1);
  const int64_t block = bounded("block_size", call.integer("block_size", 0), 0);
  if (block == 0) return along(given, axis, call[0]->rank());
  check_rank("a scale or zero point", given, call[0]->rank(), call[0]->rank());
  return slice(repeat(given, axis, block), axis, 0, call[0]->shape[axis]);
}

/// Rounds, shifts by the zero point and saturates.
Value to_integer(const Value& x, const Value& zero, Element element) {
  const DType dtype = storage_type(element);
  if (!is_integer(dtype)) refuse("cannot quantise to {}", name_of(dtype));
  const Value shifted = affine(round(x), nullptr, zero);
  if (!is_narrow(element)) return astype(shifted, dtype);
  const int top = 1 << (bits_of(element) - (is_signed(dtype) ? 1 : 0));
  return astype(clip(shifted, is_signed(dtype) ? -top : 0, top - 1), dtype);
}

Value centred(const Value& x, const Value& zero) {
  return affine(astype(x, i32), nullptr, zero ? -astype(zero, i32) : nullptr);
}

Results quantize(const Call& call) {
  const Element element = call.has(2) ? Item(call[2], call.item(2).narrow).element()
                                      : call.element("output_dtype", Element::uint8);
  const Value scale = parameter(call, 1);
  const DType precision =
      storage_type(call.element("precision", element_of(float_type(scale->dtype))));
  const Value quotient =
      widen(astype(widen(astype(call[0], precision)) / widen(astype(scale, precision)), precision));
  const Value zero = call.has(2) ? parameter(call, 2) : nullptr;
  if (is_narrow_float(element)) return encode(call, affine(quotient, nullptr, zero), element);
  return Item(to_integer(quotient, zero, element), element);
}

Results dequantize(const Call& call) {
  const Value scale = parameter(call, 1);
  const Value zero = call.has(2) ? parameter(call, 2) : nullptr;
  const Value x = decode({call[0], call.item(0).narrow});
  const Value level =
      is_float(x->dtype) ? affine(x, nullptr, zero ? -zero : nullptr) : centred(x, zero);
  return astype(affine(widen(level), scale, nullptr),
                storage_type(call.element("output_dtype", element_of(scale->dtype))));
}

/// The bytes, their scale and their zero point.
Values quantize_dynamically(const Value& source) {
  constexpr int top = 255;
  const Value x = astype(source, f32);
  const Axes all = axis_range(0, x->rank());
  const Value low = minimum(reduction(Op::minimum, x, all), 0);
  const Value high = maximum(reduction(Op::maximum, x, all), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / top);
  const Value zero = to_integer(-low / scale, nullptr, Element::uint8);
  return {to_integer(x / scale, zero, Element::uint8), scale, zero};
}

/// A vector of a matrix product's left operand has a number per row.
Value per_row(const Value& x) { return x && x->rank() == 1 ? expand_dims(x, {1}) : x; }
Value compact(const Value& x) { return x && is_single(x) ? scalar(x) : x; }

Value integer_product(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero) {
  return matmul(centred(a, per_row(compact(a_zero))), centred(b, compact(b_zero)));
}

Value integer_convolution(const Call& call, const Value& x_zero, const Value& w,
                          const Value& w_zero, const Value& bias) {
  return convolve(call, centred(call[0], compact(x_zero)),
                  centred(w, w_zero ? along(w_zero, 0, w->rank()) : nullptr), bias);
}

/// Quantises a real result by the scale and optional zero point in the inputs from `first` on.
Value requantize(const Call& call, const Value& x, int first) {
  const Value zero = call.has(first + 1) ? scalar(call[first + 1]) : nullptr;
  return to_integer(x / widen(scalar(call[first])), zero,
                    element_of((zero ? zero : call[0])->dtype));
}

/// The real values of the tensor, scale and optional zero point in the inputs from `first` on.
Value real_operand(const Call& call, int first) {
  return widen(centred(call[first], compact(call.optional(first + 2)))) * scalar(call[first + 1]);
}

Results quantized_matmul(const Call& call) {
  return requantize(call, quantized_product(call[0], call[1], call[2], call[3], call[4], call[5]),
                    6);
}

Results quantized_convolution(const Call& call) {
  const Value total = integer_convolution(call, call[2], call[3], call[5], call.optional(8));
  const Value scale = scalar(call[1]) * along(call[4], 1, total->rank());
  return requantize(call, affine(widen(total), scale, nullptr), 6);
}

Results dynamic_matmul(const Call& call) {
  const Values a = quantize_dynamically(call[0]);
  return affine(quantized_product(a[0], a[1], a[2], call[1], call[2], call.optional(3)), nullptr,
                call.optional(4));
}

Results matmul_to_float(const Call& call) {
  const Value product =
      quantized_product(call[0], call[2], call.optional(4), call[1], call[3], call.optional(5));
  return astype(affine(product, nullptr, call.optional(6)), call[2]->dtype);
}

Results quantized_gemm(const Call& call) {
  const auto operand = [&](int input, Name flag) {
    return call.flag(flag) ? transpose(call(input, 2), {1, 0}) : call(input, 2);
  };
  const Value total =
      affine(integer_product(operand(0, "transA"), call[2], operand(3, "transB"), call[5]), nullptr,
             call.optional(6));
  const Value result = affine(widen(total), call[1] * call[4] * call.real("alpha", 1), nullptr);
  return call.has(7) ? requantize(call, result, 7) : result;
}

template <Op op>
Results quantized_pair(const Call& call) {
  return requantize(call, binary(op, real_operand(call, 0), real_operand(call, 3)), 6);
}

Results quantized_global_pool(const Call& call) {
  const int first = call.flag("channels_last") ? 1 : 2;
  return requantize(
      call, mean(real_operand(call, 0), axis_range(first, call[0]->rank() + first - 2), true), 3);
}

constexpr Operator quantization_table[] = {
    {"QuantizeLinear", quantize, Narrow::handled},
    {"DequantizeLinear", dequantize, Narrow::handled},
    {"DynamicQuantizeLinear",
     [](const Call& call) -> Results { return quantize_dynamically(call[0]); }},
    {"MatMulInteger",
     [](const Call& call) -> Results {
       return integer_product(call[0], call.optional(2), call[1], call.optional(3));
     }},
    {"ConvInteger",
     [](const Call& call) -> Results {
       return integer_convolution(call, call.optional(2), call[1], call.optional(3), nullptr);
     }},
    {"QLinearMatMul", quantized_matmul},
    {"QLinearConv", quantized_convolution},
    {"com.microsoft.QuantizeLinear", quantize, Narrow::handled},
    {"com.microsoft.DequantizeLinear", dequantize, Narrow::handled},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.QGemm", quantized_gemm},
    {"com.microsoft.QLinearAdd", quantized_pair<Op::add>},
    {"com.microsoft.QLinearMul", quantized_pair<Op::multiply>},
    {"com.microsoft.QLinearSigmoid",
     [](const Call& call) -> Results {
       return requantize(call, sigmoid(real_operand(call, 0)), 3);
     }},
    {"com.microsoft.QLinearGlobalAveragePool", quantized_global_pool},
};

}  // namespace

Value quantized_product(const Value& a, const Value& a_scale, const Value& a_zero, const Value& b,
                        const Value& b_scale, const Value& b_zero) {
  const Value scale = widen(per_row(compact(a_scale))) * widen(compact(b_scale));
  return affine(widen(integer_product(a, a_zero, b, b_zero)), scale, nullptr);
}

Operators quantization_operators() { return quantization_table; }

}  // namespace frit::onnx
