#include "api/kernel_arguments.hpp"

#include <algorithm>
#include <cmath>

#include "ir/arithmetic.hpp"
#include "ir/traverse.hpp"
#include "ops/shape.hpp"
#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::api {
namespace {

using ir::Expr;

bool matches(DType given, const foreign::Parameter& parameter) {
  if (!parameter.dtype || given == *parameter.dtype) return true;
  const bool same_size = size_of(given) == size_of(*parameter.dtype);
  // C has no standard name for a 16-bit float.
  return same_size && ((parameter.any_sign && !is_float(given) && !is_float(*parameter.dtype)) ||
                       (is_half(given) && *parameter.dtype == u16));
}

bool survives(const Expr& number, DType to) {
  const DType from = number->dtype;
  if (is_float(from) && !is_float(to)) return false;
  if (number->op != ir::Op::constant)
    return is_float(from) == is_float(to) && size_of(to) > size_of(from) &&
           (is_signed(to) || !is_signed(from));
  const auto exactly = [](const Expr& constant) -> long double {
    if (is_float(constant->dtype)) return constant->scalar.real;
    if (constant->dtype == u64) return static_cast<std::uint64_t>(constant->scalar.integer);
    return constant->scalar.integer;
  };
  return std::isnan(exactly(number)) || exactly(cast(number, to)) == exactly(number);
}

/// The element of a tensor that is given for a number.
Expr number_in(const Tensor& tensor, const std::string& place) {
  const ir::Value value = value_of(tensor);
  if (value->rank() != 0)
    refuse("{} is a number, but got the tensor {}", place, ops::describe(value));
  if (value->primitive == ir::Primitive::formula) return value->formula;
  if (value->primitive == ir::Primitive::constant)
    return ir::constant(value->dtype, value->data.get(0));
  if (runtime::Trace::current() != nullptr)
    refuse(
        "{} is a number, which inside jit must be a constant or one of the function's run-time "
        "scalars",
        place);
  return ir::constant(value->dtype, download(tensor).get(0));
}

void add_number(BoundArguments& bound, Expr number, const foreign::Parameter& parameter,
                const std::string& place) {
  if (parameter.is_pointer == true) refuse("{} is a pointer, but got a number", place);
  if (!matches(number->dtype, parameter)) {
    const DType wanted = parameter.dtype.value_or(number->dtype);
    if (!survives(number, wanted))
      refuse("{} is {}, which cannot hold the {} {}; convert it yourself", place, name_of(wanted),
             name_of(number->dtype),
             number->op == ir::Op::constant ? to_string(number) : "that was given");
    number = cast(number, wanted);
  }
  const std::size_t bytes = size_of(number->dtype);
  if (parameter.bytes != 0 && parameter.bytes != static_cast<int>(bytes))
    refuse("{} has {} bytes, but got {}", place, parameter.bytes, name_of(number->dtype));
  bound.arguments.push_back({-1, cast(bitcast(number, unsigned_type(bytes)), i64)});
  bound.types.push_back({false, number->dtype});
}

void add_tensor(BoundArguments& bound, const Tensor& tensor, const foreign::Parameter& parameter,
                const std::string& place, const Device& device) {
  const Handle& handle = Access::handle(tensor);
  require_on(device, tensor.device(), place, "the kernel");
  if (!matches(tensor.dtype(), parameter))
    refuse("{} points to {}, but the tensor is {}", place, name_of(parameter.dtype.value_or(f32)),
           name_of(tensor.dtype()));
  const bool is_const = handle->constant || (handle->wraps() && handle->share()->read_only);
  if (is_const && parameter.is_pointer == true && !parameter.read_only)
    refuse("{} may be written, but the tensor is a constant or wraps memory that must not be",
           place);
  const auto position =
      static_cast<int>(std::ranges::find(bound.tensors, handle) - bound.tensors.begin());
  if (position == count(bound.tensors)) {
    bound.tensors.push_back(handle);
    bound.written.push_back(false);
  }
  if (!parameter.read_only && !is_const) bound.written[position] = true;
  bound.arguments.push_back({position});
  // Where the signature has been checked, the C compiler need not check again.
  bound.types.push_back(
      {true, parameter.is_pointer ? std::nullopt : std::optional(tensor.dtype())});
}

}  // namespace

BoundArguments bind_arguments(const std::string& name,
                              const std::optional<foreign::Signature>& signature,
                              const std::vector<KernelArgument>& given, const Device& device) {
  if (signature && signature->size() != given.size())
    refuse("the kernel '{}' takes {} arguments, but got {}", name, signature->size(), given.size());
  BoundArguments bound;
  for (int i = 0; i < count(given); ++i) {
    const foreign::Parameter parameter = signature ? (*signature)[i] : foreign::Parameter();
    const std::string place =
        fmt::format("argument {}{} of the kernel '{}'", i + 1,
                    parameter.declaration.empty() ? "" : " (" + parameter.declaration + ")", name);
    const auto& [tensor, dtype, bits, loses_writes] = Access::parts(given[i]);
    const bool is_number =
        parameter.is_pointer == false || (parameter.bytes != 0 && parameter.bytes != sizeof(void*));
    if (dtype) {
      add_number(
          bound,
          ir::constant(*dtype, ir::read_element(reinterpret_cast<const std::byte*>(&bits), *dtype)),
          parameter, place);
    } else if (tensor && is_number) {
      add_number(bound, number_in(*tensor, place), parameter, place);
    } else if (tensor) {
      add_tensor(bound, *tensor, parameter, place, device);
      if (loses_writes && !parameter.read_only)
        refuse_lost_write(fmt::format("{}, which is not const,", place));
    } else {
      if (is_number) refuse("{} is a number, but got a null pointer", place);
      bound.arguments.emplace_back();
      bound.types.push_back({true, std::nullopt});
    }
  }
  return bound;
}

}  // namespace frit::api
