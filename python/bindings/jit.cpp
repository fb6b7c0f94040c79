// The path of a replay, which is in C++ for its speed. frit/_jit.py has all that happens rarely.
#include <nanobind/stl/tuple.h>

#include <cstring>
#include <frit/dynamic_jit.hpp>
#include <limits>
#include <memory_resource>

#include "bindings.hpp"

namespace frit::python {
namespace {

// NumPy's types, which the GIL guards. Its scalars are run-time scalars.
nb::handle array_type;
std::vector<std::pair<PyTypeObject*, DType>> scalar_types;

/// Whether a tensor is a view of another, such as `x[0]`, that only the call or a loop refers to.
bool is_nameless_view(nb::handle tensor, int depth) {
  // Its container and Signature::add hold it, and so does the caller's stack if it is an argument.
  const Py_ssize_t nameless = depth == 1 ? 3 : 2;
  const Handle& handle = *nb::inst_ptr<Handle>(tensor);
  return handle.is_view && (handle.is_row || Py_REFCNT(tensor.ptr()) <= nameless) &&
         !tensor.attr("_live_source")().is_none();
}

/// Splits a call's arguments into tensors and a key that describes all the rest.
class Signature {
 public:
  explicit Signature(nb::handle function) : function_(function) {
    constexpr std::size_t usual_arguments = 8, usual_key_bytes = 128;
    arguments_.reserve(usual_arguments);
    kept_.reserve(usual_arguments);
    key_.reserve(usual_key_bytes);
  }

  void add(nb::handle value, int depth = 0) {
    constexpr int deepest = 100;
    if (depth > deepest) throw nb::value_error("jit: an argument is nested more than 100 deep");
    PyObject* object = value.ptr();
    if (const Tensor* tensor = tensor_in(value)) {
      arguments_.push_back({.tensor = tensor,
                            .loses_writes = is_nameless_view(value, depth),
                            .parameter = parameter_});
      // Another thread may take the tensor out of its container during the call.
      kept_.push_back(nb::borrow(value));
      key_ += 'T';
    } else if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
      const bool is_list = PyList_CheckExact(object);
      key_ += is_list ? '[' : '(';
      for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
        if (depth == 0) parameter_ = static_cast<int>(i);
        add(nb::borrow(is_list ? PyList_GetItem(object, i) : PyTuple_GetItem(object, i)),
            depth + 1);
      }
      key_ += ')';
    } else if (PyDict_CheckExact(object)) {
      key_ += '{';
      for (const auto [name, item] : nb::borrow<nb::dict>(value)) {
        const nb::object held = nb::borrow(item);
        if (!add_plain(name))
          add_number('#', nb::cast<std::int64_t>(function_.attr("_number")(name)));
        if (depth == 0) parameter_ = parameter_named(name);
        add(held, depth + 1);
      }
      key_ += '}';
    } else if (!add_plain(value) && !add_scalar(value) && !add_array(value)) {
      const nb::object simpler =
          function_.attr("_simplify")(value, kept_.empty() ? nb::none() : kept_.front());
      if (tensor_in(simpler) == nullptr) key_ += '?';
      add(simpler, depth + 1);
    }
  }

  [[nodiscard]] std::span<const DynamicJit::Argument> arguments() const { return arguments_; }
  [[nodiscard]] std::string_view key() const { return key_; }

 private:
  /// The number that a keyword has among the open axes, or else one that none has.
  [[nodiscard]] int parameter_named(nb::handle keyword) const {
    static const nb::handle name = PyUnicode_InternFromString("_open_keywords");
    PyObject* number = PyDict_GetItem(nb::getattr(function_, name).ptr(), keyword.ptr());
    return number == nullptr ? std::numeric_limits<int>::max() : nb::cast<int>(nb::handle(number));
  }

  template <class Number>
  void add_number(char tag, Number number) {
    key_ += tag;
    key_.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }

  bool add_plain(nb::handle value) {
    PyObject* object = value.ptr();
    std::int64_t integer = 0;
    Py_ssize_t length = 0;
    if (value.is_none() || PyBool_Check(object)) {
      key_ += value.is_none() ? 'n' : object == Py_True ? 't' : 'f';
    } else if (PyLong_CheckExact(object) && nb::try_cast(value, integer)) {
      add_number('i', integer);
    } else if (PyFloat_CheckExact(object)) {
      add_number('d', PyFloat_AsDouble(object));
    } else if (PyUnicode_CheckExact(object)) {
      const char* text = PyUnicode_AsUTF8AndSize(object, &length);
      if (text == nullptr) return PyErr_Clear(), false;
      add_number('s', length);
      key_.append(text, length);
    } else {
      return false;
    }
    return true;
  }

  bool add_scalar(nb::handle value) {
    for (const auto& [type, dtype] : scalar_types) {
      if (Py_TYPE(value.ptr()) != type) continue;
      Py_buffer view;
      if (PyObject_GetBuffer(value.ptr(), &view, PyBUF_SIMPLE) != 0) throw nb::python_error();
      DynamicJit::Argument scalar{.dtype = dtype};
      std::memcpy(scalar.scalar.data(), view.buf, size_of(dtype));
      PyBuffer_Release(&view);
      arguments_.push_back(scalar);
      key_ += 'S';
      return true;
    }
    return false;
  }

  /// The usual NumPy array, on `cpu`.
  bool add_array(nb::handle value) {
    static const nb::handle host = PyUnicode_InternFromString("_native_host");
    if (!value.type().is(array_type) || Tracing::is_under_way()) return false;
    const Device device = kept_.empty() ? nb::cast<Device>(nb::getattr(function_, host))
                                        : tensor_in(kept_.front())->device();
    std::optional<Tensor> tensor =
        device.name() == "cpu" ? wrap_array(value, device) : std::nullopt;
    if (tensor) add(object_for(std::move(*tensor)));
    return tensor.has_value();
  }

  nb::handle function_;
  int parameter_ = 0;  ///< the one that is being added
  // A usual call fits in `space_`, and so allocates nothing here.
  std::array<std::byte, 512> space_;
  std::pmr::monotonic_buffer_resource memory_{space_.data(), space_.size()};
  std::pmr::vector<DynamicJit::Argument> arguments_{&memory_};
  std::pmr::vector<nb::object> kept_{&memory_};
  std::pmr::string key_{&memory_};
};

DynamicJit::Results trace(nb::handle function, nb::handle epoch, nb::handle args, nb::handle kwargs,
                          const std::vector<Tensor>& parameters) {
  const nb::gil_scoped_acquire locked;
  DynamicJit::Results results;
  {
    const Tracing tracing;
    const nb::object traced =
        function.attr("_trace")(epoch, args, kwargs.is_valid() ? kwargs : nb::dict(), parameters);
    results.tensors = nb::cast<std::vector<Tensor>>(traced[0]);
    const nb::object structure = traced[1];
    results.structure = keep(structure.ptr());
  }
  Tracing::collect_garbage();
  return results;
}

/// The number under which this call finds or leaves its trace, or None within another trace.
nb::object epoch_of(nb::handle function) {
  static const nb::handle name = PyUnicode_InternFromString("_valid");
  if (Tracing::is_under_way()) return nb::none();
  const nb::object valid = nb::getattr(function, name);
  if (!valid.is_none() && broken_guard(PyTuple_GetItem(valid.ptr(), 1)) == nullptr)
    return nb::borrow(PyTuple_GetItem(valid.ptr(), 0));
  return function.attr("_new_epoch")();
}

/// `kwargs` is null in a call without any.
nb::object call(nb::handle self, nb::handle args, nb::handle kwargs) {
  if (!nb::inst_ready(self)) throw nb::type_error("jit: the function is not initialised");
  const nb::object epoch = epoch_of(self);
  Signature signature(self);
  signature.add(epoch);
  signature.add(args);
  const bool has_keywords = kwargs.is_valid() && nb::len(kwargs) > 0;
  if (has_keywords) signature.add(kwargs);
  const auto on_trace = [&](const std::vector<Tensor>& parameters) {
    return trace(self, epoch, args, has_keywords ? kwargs : nb::handle(), parameters);
  };
  // A structure that is a tuple is a check of the arguments, and then the structure proper.
  const auto before_run = [&](const void* structure) {
    const nb::handle pair = static_cast<const PyObject*>(structure);
    if (!PyTuple_CheckExact(pair.ptr())) return;
    const nb::gil_scoped_acquire locked;
    pair[0](args, has_keywords ? kwargs : nb::none());
  };
  DynamicJit& function = *nb::inst_ptr<DynamicJit>(self);
  DynamicJit::Results results =
      (WithoutGil(), function(signature.arguments(), signature.key(), std::cref(on_trace),
                              std::cref(before_run)));
  // None stands for one tensor, True for a tuple of them, and else a function builds the result.
  nb::handle structure = static_cast<const PyObject*>(results.structure.get());
  if (PyTuple_CheckExact(structure.ptr())) structure = PyTuple_GetItem(structure.ptr(), 1);
  if (structure.is_none()) return object_for(std::move(results.tensors.at(0)));
  nb::object tensors = nb::steal(PyTuple_New(std::ssize(results.tensors)));
  if (!tensors.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(results.tensors); ++i)
    PyTuple_SetItem(tensors.ptr(), i, object_for(std::move(results.tensors[i])).release().ptr());
  if (structure.ptr() == Py_True) return tensors;
  return structure(tensors, args, has_keywords ? kwargs : nb::none());
}

/// The type's call slot. A `__call__` method would copy the arguments twice on their way here.
PyObject* call_slot(PyObject* self, PyObject* args, PyObject* kwargs) {
  try {
    return call(self, args, kwargs).release().ptr();
  } catch (const std::exception&) {
    // Only a bound function turns an exception into Python's.
    static const nb::handle rethrow = nb::cpp_function([] { throw; }).release();
    return PyObject_CallNoArgs(rethrow.ptr());
  }
}

}  // namespace

void bind_jit(nb::module_& module) {
  bind_guards(module);
  module.def("set_array_type", [](nb::type_object type) { array_type = type.release(); });
  module.def("add_scalar_type", [](nb::type_object type, DType dtype) {
    scalar_types.emplace_back(reinterpret_cast<PyTypeObject*>(type.release().ptr()), dtype);
  });
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {0, nullptr}};
  nb::class_<DynamicJit>(module, "Jit", nb::type_slots(slots))
      .def("__init__", [](DynamicJit* self) { new (self) DynamicJit(DynamicJit::once()); })
      .def("__init__",
           [](DynamicJit* self, std::optional<DType> precision, bool tf32, bool fast_math,
              bool tune, bool winograd, bool images,
              const std::vector<std::tuple<int, int, std::string>>& open_axes) {
             JitOptions options{.precision = precision,
                                .fast_math = fast_math,
                                .tune = tune,
                                .winograd = winograd,
                                .images = images,
                                .tf32 = tf32};
             for (const auto& [parameter, axis, name] : open_axes)
               options.open_axes.push_back({parameter, axis, name});
             new (self) DynamicJit(options);
           })
      .def("_save", &DynamicJit::save, Unlocked())
      .def("_to_bytes", [](const DynamicJit& self, const PlanOptions& options) {
        const std::string plan = (WithoutGil(), self.to_bytes(options));
        return nb::bytes(plan.data(), plan.size());
      });
}

}  // namespace frit::python
