#include "onnx/operators/quantization.hpp"

#include "interpret/reference.hpp"
#include "onnx/operators.hpp"
#include "onnx/operators/casts.hpp"
#include "onnx/operators/levels.hpp"
#include "onnx/operators/windows.hpp"
#include "ops/bytes.hpp"

namespace frit::onnx {
namespace {

constexpr Name scale_noun = "scale", zero_noun = "zero point";

bool is_single(const Value& x) { return ir::product(x->shape).known() == 1; }

[[noreturn]] void refuse_misfit(const Call& call, Name noun, int input, const Value& levels,
                                const std::string& needs) {
  refuse("the {} '{}' is {}, which does not fit {}: it needs {}", noun, call.node.inputs.at(input),
         describe(call[input]), describe(levels), needs);
}

/// The numbers of a scale or zero point, ready to broadcast against `levels`, or null.
Value parameter(const Call& call, Name noun, int input, const Value& levels,
                std::optional<int> axis = {}) {
  if (input < 0 || !call.has(input)) return nullptr;
  const Value given = decode({call[input], call.item(input).narrow});
  if (is_single(given)) return scalar(given);
  if (!axis || *axis < 0) refuse_misfit(call, noun, input, levels, "one number");
  if (given->rank() == 1 && same_size(given->shape[0], levels->shape.at(*axis)))
    return along(given, *axis, levels->rank());
  // A batch of matrices may have numbers of its own for each.
  Shape each = levels->shape;
  if (count(each) > 1 && *axis >= count(each) - 2) each[2 * count(each) - 3 - *axis] = 1;
  if (each != levels->shape && same_shape(given->shape, each)) return given;
  refuse_misfit(
      call, noun, input, levels,
      fmt::format("one number, or {} for axis {}", ir::to_string(levels->shape[*axis]), *axis));
}

/// The same for QuantizeLinear and DequantizeLinear, which also have blocks.
Value linear_parameter(const Call& call, Name noun, int input) {
  const Value& x = call[0];
  const int64_t block = bounded("block_size", call.integer("block_size", 0), 0);
  if (!call.has(input) || is_single(call[input])) return parameter(call, noun, input, x);
  const int axis = call.axis(1);
  if (block == 0 && call[input]->rank() == 1) return parameter(call, noun, input, x, axis);
  if (block == 0) refuse_misfit(call, noun, input, x, "one axis, unless block_size is given");
  Shape blocks = x->shape;
  blocks[axis] = ir::ceil_div(blocks[axis], block);
  if (!same_shape(call[input]->shape, blocks)) {
    refuse_misfit(call, noun, input, x,
                  fmt::format("the shape {} for a block_size of {}", ir::to_string(blocks), block));
  }
  return slice(repeat(decode({call[input], call.item(input).narrow}), axis, block), axis, 0,
               x->shape[axis]);
}

Results quantize(const Call& call) {
  const Element element = call.has(2) ? Item(call[2], call.item(2).narrow).element()
                                      : call.element("output_dtype", Element::uint8);
  const DType precision =
      storage_type(call.element("precision", element_of(float_type(decode(call.item(1))->dtype))));
  const Value x = astype(call[0], precision);
  const Value scale = astype(linear_parameter(call, scale_noun, 1), precision);
  const Value zero = linear_parameter(call, zero_noun, 2);
  if (precision == f32 && !is_narrow_float(element))
    return Item(quantized(call, x, scale, zero, element), element);
  const Value quotient = widen(astype(widen(x) / widen(scale), precision));
  if (is_narrow_float(element)) return encode(call, affine(quotient, nullptr, zero), element);
  return Item(to_integer(quotient, zero, element), element);
}

/// Whether an input is the zero point that ONNX prescribes for narrow floats, which changes
/// nothing.
bool is_float_zero(const Call& call, int input) {
  if (!call.has(input) || !is_narrow_float(call.item(input).narrow) ||
      !call.importer.constant_folder().is_constant(call[input]))
    return false;
  const Value numbers = decode(call.item(input));
  const Value all = reduction(Op::bit_and, equal(numbers, 0), axis_range(0, numbers->rank()));
  return interpret::evaluate(all).integer(0) != 0;
}

Results dequantize(const Call& call) {
  if (call.has(2) && call.item(2).element() != call.item(0).element())
    refuse("the zero point '{}' must have the type of '{}'", call.node.inputs[2],
           call.node.inputs[0]);
  const DType dtype =
      storage_type(call.element("output_dtype", element_of(decode(call.item(1))->dtype)));
  const Value scale = linear_parameter(call, scale_noun, 1);
  const Value zero = linear_parameter(call, zero_noun, 2);
  return astype(dequantized(decode({call[0], call.item(0).narrow}), scale,
                            is_float_zero(call, 2) ? nullptr : zero),
                dtype);
}

Value integer_product(const Quantized& a, const Quantized& b) {
  return matmul(centred(a.levels, a.zero), centred(b.levels, b.zero));
}

/// The operands of a matrix product may have numbers for each row, or for each column.
Quantized rows_input(const Call& call, const Value& levels, int scale, int zero) {
  return quantized_input(call, levels, scale, zero, levels->rank() - 2);
}
Quantized columns_input(const Call& call, const Value& levels, int scale, int zero) {
  return quantized_input(call, levels, scale, zero, levels->rank() > 1 ? levels->rank() - 1 : -1);
}

Value integer_convolution(const Call& call, const Quantized& x, const Quantized& w,
                          const Value& bias) {
  return convolve(call, centred(x.levels, x.zero), centred(w.levels, w.zero), bias);
}

/// Quantises a real result by the scale and optional zero point in the inputs from `first` on.
/// Without a zero point, it has the type of input `like`.
Value requantize(const Call& call, const Value& x, int first, int like = 0) {
  const Quantized y = quantized_input(call, x, first, first + 1);
  return quantized(call, astype(x, f32), astype(y.scale, f32), y.zero,
                   element_of((y.zero ? y.zero : call[like])->dtype));
}

/// The real values of the tensor, scale and optional zero point in the inputs from `first` on.
Value real_operand(const Call& call, int first) {
  const Quantized x = quantized_input(call, call[first], first + 1, first + 2);
  return dequantized(x.levels, x.scale, x.zero);
}

/// What a float operator gives for these inputs, with the node's attributes.
Items as_floats(const Call& call, std::string_view name, Items inputs) {
  Call inner = call;
  inner.inputs = std::move(inputs);
  inner.opset = call.integer("opset", newest_opset);
  return apply(*find_operator(name), inner);
}

Results quantized_matmul(const Call& call) {
  return requantize(
      call, quantized_product(rows_input(call, call[0], 1, 2), columns_input(call, call[3], 4, 5)),
      6);
}

Results quantized_convolution(const Call& call) {
  const bool is_last = call.flag("channels_last");
  const Quantized x = quantized_input(call, is_last ? move_axis(call[0], -1, 1) : call[0], 1, 2);
  const Quantized w = quantized_input(call, call[3], 4, 5, 0);
  const Value total = integer_convolution(call, x, w, call.optional(8));
  const Value scale = x.scale * along(reshape_to(w.scale, {-1}), 1, total->rank());
  const Value y = requantize(call, affine(widen(total), scale, nullptr), 6);
  return is_last ? move_axis(y, 1, -1) : y;
}

Results dynamic_matmul(const Call& call) {
  return affine(
      quantized_product(quantize_dynamically(call[0]), columns_input(call, call[1], 2, 3)), nullptr,
      call.optional(4));
}

Results matmul_to_float(const Call& call) {
  const Value product =
      quantized_product(rows_input(call, call[0], 2, 4), columns_input(call, call[1], 3, 5));
  return astype(affine(product, nullptr, call.optional(6)), call[2]->dtype);
}

Results quantized_gemm(const Call& call) {
  const auto operand = [&](int input, Name flag) {
    return call.flag(flag) ? transpose(call(input, 2), {1, 0}) : call(input, 2);
  };
  const Quantized a = quantized_input(call, operand(0, "transA"), 1, 2);
  const Quantized b = columns_input(call, operand(3, "transB"), 4, 5);
  const Value total = affine(integer_product(a, b), nullptr, call.optional(6));
  const Value result = affine(widen(total), a.scale * b.scale * call.real("alpha", 1), nullptr);
  return call.has(7) ? requantize(call, result, 7) : result;
}

template <Op op>
Results quantized_pair(const Call& call) {
  return requantize(call, binary(op, real_operand(call, 0), real_operand(call, 3)), 6);
}

/// com.microsoft.QLinearNAME is NAME between a dequantisation and a quantisation.
Results quantized_unary(const Call& call) {
  constexpr std::string_view prefix = "com.microsoft.QLinear";
  const bool is_last = call.flag("channels_last");
  const Value x = real_operand(call, 0);
  const Value y = as_floats(call, std::string_view(call.node.op).substr(prefix.size()),
                            {is_last ? move_axis(x, -1, 1) : x})[0]
                      .value;
  return requantize(call, is_last ? move_axis(y, 1, -1) : y, 3);
}

Results quantized_concat(const Call& call) {
  Items parts;
  for (int first = 2; first < count(call.inputs); first += 3)
    parts.emplace_back(real_operand(call, first));
  return requantize(call, as_floats(call, "Concat", parts)[0].value, 0, 2);
}

Results quantized_where(const Call& call) {
  return requantize(call, where(call[0], real_operand(call, 1), real_operand(call, 4)), 7, 1);
}

Results quantized_embedding(const Call& call) {
  constexpr int first_table = 2, tables = 5, to_scale = 6, to_zero = 11;
  Items inputs = call.inputs;
  inputs.resize(first_table + to_scale);
  for (int input = first_table; input < first_table + tables; ++input) {
    if (!call.has(input)) continue;
    const Quantized table = quantized_input(call, call[input], input + to_scale, input + to_zero);
    inputs[input] = dequantized(table.levels, table.scale, table.zero);
  }
  return as_floats(call, "com.microsoft.EmbedLayerNormalization", inputs);
}

constexpr Operator quantization_table[] = {
    {"QuantizeLinear", quantize, Narrow::handled},
    {"DequantizeLinear", dequantize, Narrow::handled},
    {"DynamicQuantizeLinear",
     [](const Call& call) -> Results {
       const Quantized y = quantize_dynamically(call[0]);
       return Values{y.levels, y.scale, y.zero};
     }},
    {"MatMulInteger",
     [](const Call& call) -> Results {
       return integer_product(rows_input(call, call[0], -1, 2),
                              columns_input(call, call[1], -1, 3));
     }},
    {"ConvInteger",
     [](const Call& call) -> Results {
       return integer_convolution(call, quantized_input(call, call[0], -1, 2),
                                  quantized_input(call, call[1], -1, 3, 0), nullptr);
     }},
    {"QLinearMatMul", quantized_matmul},
    {"QLinearConv", quantized_convolution},
    {"com.microsoft.QuantizeLinear", quantize, Narrow::handled},
    {"com.microsoft.DequantizeLinear", dequantize, Narrow::handled},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
    {"com.microsoft.QEmbedLayerNormalization", quantized_embedding},
    {"com.microsoft.QGemm", quantized_gemm},
    {"com.microsoft.QLinearAdd", quantized_pair<Op::add>},
    {"com.microsoft.QLinearAveragePool", quantized_unary},
    {"com.microsoft.QLinearConcat", quantized_concat},
    {"com.microsoft.QLinearConv", quantized_convolution},
    {"com.microsoft.QLinearGlobalAveragePool", quantized_unary},
    {"com.microsoft.QLinearLeakyRelu", quantized_unary},
    {"com.microsoft.QLinearMul", quantized_pair<Op::multiply>},
    {"com.microsoft.QLinearSigmoid", quantized_unary},
    {"com.microsoft.QLinearSoftmax", quantized_unary},
    {"com.microsoft.QLinearWhere", quantized_where},
};

}  // namespace

Quantized quantized_input(const Call& call, const Value& levels, int scale, int zero,
                          std::optional<int> axis) {
  if (scale >= 0 && !is_float(call[scale]->dtype))
    refuse("the scale '{}' is {}, and not a float", call.node.inputs[scale], describe(call[scale]));
  if (axis >= levels->rank()) axis.reset();
  return {levels, parameter(call, scale_noun, scale, levels, axis),
          parameter(call, zero_noun, zero, levels, axis)};
}

Quantized quantize_dynamically(const Value& source) {
  constexpr int top = 255;
  const Value x = astype(source, f32);
  const Axes all = axis_range(0, x->rank());
  const Value low = minimum(reduction(Op::minimum, x, all), 0);
  const Value high = maximum(reduction(Op::maximum, x, all), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / top);
  const Value zero = to_integer(-low / scale, nullptr, Element::uint8);
  return {to_integer(x / scale, zero, Element::uint8), scale, zero};
}

Value quantized_product(const Quantized& a, const Quantized& b) {
  Value scale = widen(a.scale) * widen(b.scale);
  // The product lacks the axis that a vector has no size for.
  if (scale->rank() > 1 && std::min(a.levels->rank(), b.levels->rank()) == 1)
    scale = squeeze(scale, {scale->rank() - (b.levels->rank() == 1 ? 1 : 2)});
  return affine(widen(integer_product(a, b)), scale, nullptr);
}

Operators quantization_operators() { return quantization_table; }

}  // namespace frit::onnx
