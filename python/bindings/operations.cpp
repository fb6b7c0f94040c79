#include <frit/grad.hpp>
#include <frit/nn_ops.hpp>
#include <frit/ops.hpp>
#include <frit/quantize.hpp>
#include <frit/weight_file.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

void bind_elementwise(nb::module_& module) {
  define<Tensor(const Tensor&)>(
      module, {{"negative", operator-}, {"bitwise_invert", operator~}, {"abs", abs}, {"sign", sign},
               {"floor", floor}, {"ceil", ceil}, {"round", round}, {"trunc", trunc},
               {"isnan", isnan}, {"isinf", isinf}, {"sqrt", sqrt}, {"exp", exp}, {"expm1", expm1},
               {"log", log}, {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tan", tan},
               {"asin", asin}, {"acos", acos}, {"atan", atan}, {"sinh", sinh}, {"cosh", cosh},
               {"tanh", tanh}, {"erf", erf}, {"relu", relu}, {"sigmoid", sigmoid}, {"gelu", gelu},
               {"stop_gradient", stop_gradient},
{"isfinite", isfinite}, {"signbit", signbit}, {"square", square}, {"reciprocal", reciprocal}, {"rsqrt", rsqrt}, {"log2", log2}, {"log10", log10}, {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh}, {"logical_not", logical_not}, {"flatten", flatten}, {"matrix_transpose", matrix_transpose}});
  module.def("silu", [](const Tensor& x) { return silu(x); });
  module.def("constant", constant, Unlocked());
  module.def("copy_constants", copy_constants, Unlocked());
  using Binary = Tensor(const Operand&, const Operand&);
  // clang-format off
  const std::initializer_list<std::pair<const char*, Binary*>> binary{
      {"add", operator+}, {"subtract", operator-}, {"multiply", operator*}, {"divide", operator/},
      {"bitwise_and", operator&}, {"bitwise_or", operator|}, {"bitwise_xor", operator^},
      {"bitwise_left_shift", operator<<}, {"bitwise_right_shift", operator>>},
      {"equal", operator==}, {"not_equal", operator!=}, {"less", operator<},
      {"less_equal", operator<=}, {"greater", operator>}, {"greater_equal", operator>=},
      {"logical_and", logical_and}, {"logical_or", logical_or}, {"logical_xor", logical_xor},
      {"floor_divide", floor_divide}, {"remainder", remainder}, {"pow", pow}, {"atan2", atan2},
      {"hypot", hypot}, {"logaddexp", logaddexp}, {"copysign", copysign}, {"nextafter", nextafter},
      {"minimum", minimum}, {"maximum", maximum}};
  // clang-format on
  for (const auto& [name, function] : binary) {
    module.def(name, [apply = function](nb::handle a, nb::handle b) {
      return apply(operand_of(a), operand_of(b));
    });
  }
  module.def("where", [](const Tensor& condition, nb::handle a, nb::handle b) {
    return where(condition, operand_of(a), operand_of(b));
  });
  module.def("isclose", [](nb::handle a, nb::handle b, double relative, double absolute, bool nan) {
    return isclose(operand_of(a), operand_of(b), {relative, absolute, nan});
  });
  module.def("result_type", result_type);
  define<Tensor(const Tensor&, DType)>(module, {{"astype", astype}, {"bitcast", bitcast}});
}

void bind_creation(nb::module_& module) {
  module.def("full", [](const Sizes& sizes, nb::handle element, DType dtype, const Device& device) {
    return full(sizes, operand_of(element), dtype, device);
  });
  define<Tensor(const Size&, const Size&, std::int64_t, DType, const Device&)>(
      module, {{"arange", arange}});
  module.def("arange_of_floats", &arange<double, double, double>, Unlocked());
  module.def("linspace", linspace, Unlocked());
  module.def("eye", eye);
  module.def("meshgrid", meshgrid);
  module.def("random_bits", &random_bits<Sizes>);
  define<Tensor(const Sizes&, const Tensor&, DType)>(
      module, {{"random_uniform", random_uniform}, {"random_normal", random_normal}});
}

void bind_arrangement(nb::module_& module) {
  define<Tensor(const Tensor&, const Sizes&)>(
      module, {{"reshape", reshape}, {"broadcast_to", broadcast_to}});
  define<Tensor(const Tensor&, const Shape&)>(module, {{"transpose", transpose}, {"tile", tile}});
  define<Tensor(const std::vector<Tensor>&, int)>(module,
                                                  {{"concatenate", concatenate}, {"stack", stack}});
  define<Tensor(const Tensor&, std::int64_t)>(module, {{"tril", tril}, {"triu", triu}});
  define<Tensor(const Tensor&, int, int)>(module, {{"swapaxes", swapaxes}, {"diff", diff}});
  define<Tensor(const Tensor&, const Size&, int)>(module, {{"repeat", repeat}});
  module.def("moveaxis", moveaxis);
  module.def("broadcast_shapes", broadcast_shapes);
  module.def("broadcast_arrays", broadcast_arrays);
  module.def("split", split);
  module.def("split_at", split_at);
  module.def("unstack", unstack);
  module.def("roll", roll);
  module.def("pad", [](const Tensor& x, const Shape& before, const Shape& after, int mode,
                       double fill) { return pad(x, before, after, PadMode(mode), fill); });
}

void bind_reductions(nb::module_& module) {
  define<Tensor(const Tensor&, const Axes&, bool)>(module, {{"sum", sum},
                                                            {"prod", prod},
                                                            {"min", min},
                                                            {"max", max},
                                                            {"mean", mean},
                                                            {"logsumexp", logsumexp},
                                                            {"count_nonzero", count_nonzero},
                                                            {"any", any},
                                                            {"all", all}});
  define<Tensor(const Tensor&, const Axes&, bool, double)>(module, {{"var", var}, {"std", stddev}});
  define<Tensor(const Tensor&, std::optional<int>, bool)>(module,
                                                          {{"argmin", argmin}, {"argmax", argmax}});
  define<Tensor(const Tensor&, int)>(module, {{"cummin", cummin},
                                              {"cummax", cummax},
                                              {"softmax", softmax},
                                              {"log_softmax", log_softmax},
                                              {"flip", flip},
                                              {"expand_dims", expand_dims},
                                              {"squeeze", squeeze}});
  define<Tensor(const Tensor&, int, bool)>(
      module, {{"cumsum", cumsum}, {"cumprod", cumprod}, {"sort", sort}, {"argsort", argsort}});
  module.def("topk", [](const Tensor& x, std::int64_t k, int axis, bool largest) {
    const TopK chosen = topk(x, k, axis, largest);
    return std::vector{chosen.values, chosen.indices};
  });
  module.def("matmul", matmul);
  module.def("vecdot", vecdot);
  define<Tensor(const Tensor&, const Tensor&, int)>(module, {{"tensordot", tensordot}});
  define<Tensor(const Tensor&, const Tensor&, const Axes&, const Axes&)>(
      module, {{"tensordot", tensordot}});
  module.def("rfft", rfft);
  module.def("einsum", [](const std::string& equation, const std::vector<Tensor>& operands) {
    return einsum(equation, operands);
  });
}

void bind_layers(nb::module_& module) {
  module.def("layer_norm", layer_norm);
  module.def("one_hot", one_hot);
  module.def("interpolate", [](const Tensor& x, const Sizes& sizes, int mode, bool align_corners) {
    return interpolate(x, sizes, Interpolation(mode), align_corners);
  });
  for (const auto& [name, function] :
       {std::pair{"conv", &conv}, {"conv_transpose", &conv_transpose}}) {
    module.def(name, [apply = function](const Tensor& x, const Tensor& weights,
                                        const Shape& strides, const Shape& padding,
                                        const Shape& dilations, std::int64_t groups) {
      return apply(x, weights, {strides, padding, dilations, groups});
    });
  }
  for (const auto& [name, function] : {std::pair{"max_pool", &max_pool}, {"avg_pool", &avg_pool}}) {
    module.def(name, [apply = function](const Tensor& x, const Shape& kernel, const Shape& strides,
                                        const Shape& padding, bool ceil_mode) {
      return apply(x, kernel, {strides, padding, ceil_mode});
    });
  }
  module.def("attention",
             [](const Tensor& query, const Tensor& key, const Tensor& value,
                const std::optional<Tensor>& mask, bool causal, std::optional<double> scale) {
               return attention(query, key, value, {mask, causal, scale});
             });
}

void bind_quantization(nb::module_& module) {
  using Table = std::optional<Tensor>;
  module.def("quantize", [](const Tensor& x, const std::string& encoding, std::int64_t group_size) {
    const Quantized result = quantize(x, encoding, group_size);
    std::vector parts{result.data};
    for (const Table& table : {result.scales, result.zero_points}) {
      if (table) parts.push_back(*table);
    }
    return parts;
  });
  module.def("dequantize", [](const Tensor& data, const std::string& encoding, const Table& scales,
                              const Table& zero_points, DType dtype) {
    return dequantize({data, encoding, scales, zero_points}, dtype);
  });
  module.def("quantized_matmul",
             [](const Tensor& x, const Tensor& data, const std::string& encoding,
                const Table& scales, const Table& zero_points) {
               return quantized_matmul(x, {data, encoding, scales, zero_points});
             });
}

}  // namespace

Operand operand_of(nb::handle object) {
  if (const Tensor* tensor = tensor_in(object)) return *tensor;
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  if (std::int64_t number = 0; nb::try_cast(object, number)) return number;
  if (std::uint64_t number = 0; nb::try_cast(object, number)) return number;
  PyErr_Format(PyExc_OverflowError, "%R does not fit in 64 bits", object.ptr());
  throw nb::python_error();
}

void bind_operations(nb::module_& module) {
  bind_elementwise(module);
  bind_creation(module);
  bind_arrangement(module);
  bind_reductions(module);
  bind_layers(module);
  bind_quantization(module);
}

}  // namespace frit::python
