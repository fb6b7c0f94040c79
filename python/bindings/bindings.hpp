#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <frit/size.hpp>

#include "interpreter.hpp"

/// The module frit._core. It is private: python/frit/ gives it names, defaults and conversions.
namespace frit::python {

namespace nb = nanobind;

using Unlocked = nb::call_guard<WithoutGil>;

/// The base of the Python class Tensor.
class Handle {
 public:
  explicit Handle(Tensor tensor);
  ~Handle();
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;

  [[nodiscard]] const Tensor& tensor() const { return *tensor_; }

  bool is_view = false;  ///< whether it would be one of another tensor in NumPy
  bool is_row = false;   ///< whether a loop over that tensor gave it

 private:
  std::optional<Tensor> tensor_;
  bool is_traced_;
};

/// Null if the object is not a tensor.
const Tensor* tensor_in(nb::handle object) noexcept;
nb::object object_for(Tensor tensor);

/// The base of the Python class Size. A size that is not open is an int there.
struct OpenSize {
  Size size;
};

/// Accepts an open size, or anything that has `__index__`.
bool read_size(nb::handle object, Size& size) noexcept;
nb::object object_for(const Size& size);

/// A tensor, a bool, an int or a float.
Operand operand_of(nb::handle object);

/// Functions of one type share their glue, which keeps this file quick to compile.
template <class Function>
void define(nb::module_& module, std::initializer_list<std::pair<const char*, Function*>> table) {
  for (const auto& [name, function] : table) module.def(name, function);
}

/// While one exists, this thread runs a Python function for a trace.
class Tracing {
 public:
  Tracing();
  ~Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  static bool is_under_way();
  /// Frees the traced tensors that only cycles refer to, which would count as kept by the function.
  static void collect_garbage();
};

/// Shares a NumPy array that is aligned, row-major and writable, and of a plain dtype.
std::optional<Tensor> wrap_array(nb::handle array, const Device& device);
int get_buffer(PyObject* tensor, Py_buffer* view, int flags) noexcept;
void release_buffer(PyObject* tensor, Py_buffer* view) noexcept;

/// The first of a tuple of guards that no longer holds, or null.
PyObject* broken_guard(nb::handle guards);

void bind_tensors(nb::module_& module);
void bind_sizes(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_indexing(nb::module_& module);
void bind_linalg(nb::module_& module);
void bind_interchange(nb::module_& module);
void bind_programs(nb::module_& module);
void bind_guards(nb::module_& module);
void bind_jit(nb::module_& module);
void bind_control(nb::module_& module);
void bind_training(nb::module_& module);
void bind_distributed(nb::module_& module);
void bind_solver(nb::module_& module);
void bind_language_models(nb::module_& module);

}  // namespace frit::python

namespace nanobind::detail {

template <>
struct type_caster<frit::Tensor> {
  NB_TYPE_CASTER(frit::Tensor, const_name("frit.Tensor"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    const frit::Tensor* tensor = frit::python::tensor_in(source);
    if (tensor != nullptr) value = *tensor;
    return tensor != nullptr;
  }
  static handle from_cpp(const frit::Tensor& tensor, rv_policy, cleanup_list*) noexcept {
    try {
      return frit::python::object_for(tensor).release();
    } catch (const std::exception&) {
      return PyErr_NoMemory();
    }
  }
};

template <>
struct type_caster<frit::Size> {
  NB_TYPE_CASTER(frit::Size, const_name("int"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    return frit::python::read_size(source, value);
  }
  static handle from_cpp(const frit::Size& size, rv_policy, cleanup_list*) noexcept {
    try {
      return frit::python::object_for(size).release();
    } catch (const std::exception&) {
      return PyErr_NoMemory();
    }
  }
};

/// A dtype crosses as its number.
template <>
struct type_caster<frit::DType> {
  NB_TYPE_CASTER(frit::DType, const_name("int"))

  bool from_python(handle source, std::uint32_t, cleanup_list*) noexcept {
    std::uint8_t number = 0;
    if (!try_cast(source, number)) return false;
    value = static_cast<frit::DType>(number);
    return value <= frit::f8_e5m2;
  }
  static handle from_cpp(frit::DType dtype, rv_policy, cleanup_list*) noexcept {
    return PyLong_FromLong(static_cast<long>(dtype));
  }
};

}  // namespace nanobind::detail
