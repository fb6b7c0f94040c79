// The Python state that a trace depends on: how a call checks it, and how a trace is observed.
// frit/_guards.py makes the guards.
#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// As in frit/_guards.py.
enum class GuardKind {
  entry,
  cell,
  object,
  lacks,
  items,
  element,
  attribute,
  call,
  bytes,
  function
};

/// The same object, or equal numbers, strings or tuples, which no function can tell apart.
bool is_same(PyObject* a, PyObject* b) {
  if (a == b) return true;
  if (a == nullptr || b == nullptr || Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    const double first = PyFloat_AsDouble(a), second = PyFloat_AsDouble(b);
    return std::memcmp(&first, &second, sizeof(first)) == 0;
  }
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
    return PyObject_RichCompareBool(a, b, Py_EQ) == 1;
  if (!PyTuple_CheckExact(a) || Py_SIZE(a) != Py_SIZE(b)) return false;
  if (Py_EnterRecursiveCall("") != 0) return PyErr_Clear(), false;
  bool result = true;
  for (Py_ssize_t i = 0; result && i < Py_SIZE(a); ++i)
    result = is_same(PyTuple_GetItem(a, i), PyTuple_GetItem(b, i));
  Py_LeaveRecursiveCall();
  return result;
}

/// Whether a function has the code, the defaults and the keywords' defaults in a tuple.
bool has_parts(PyObject* function, PyObject* parts) {
  static const std::array names{PyUnicode_InternFromString("__code__"),
                                PyUnicode_InternFromString("__defaults__"),
                                PyUnicode_InternFromString("__kwdefaults__")};
  for (Py_ssize_t i = 0; i < std::ssize(names); ++i) {
    if (nb::getattr(function, names[i], nb::handle()).ptr() != PyTuple_GetItem(parts, i))
      return false;
  }
  return true;
}

/// Takes a new reference. An error stands for no value.
bool gives(PyObject* result, PyObject* expected) {
  const nb::object held = nb::steal(result);
  if (result == nullptr) PyErr_Clear();
  return is_same(result, expected);
}

/// `expected` is a tuple: a list's elements, or a dict's keys and values in turn.
bool has_items(PyObject* container, PyObject* expected) {
  const Py_ssize_t size = Py_SIZE(expected);
  const auto is_item = [&](PyObject* now, Py_ssize_t i) {
    return is_same(now, PyTuple_GetItem(expected, i));
  };
  if (PyList_Check(container)) {
    bool result = Py_SIZE(container) == size;
    for (Py_ssize_t i = 0; result && i < size; ++i)
      result = is_item(PyList_GetItem(container, i), i);
    return result;
  }
  if (2 * PyDict_Size(container) != size) return false;
  PyObject *key = nullptr, *value = nullptr;
  for (Py_ssize_t next = 0, i = 0; PyDict_Next(container, &next, &key, &value) != 0; i += 2) {
    if (!is_item(key, i) || !is_item(value, i + 1)) return false;
  }
  return true;
}

bool lacks_all(PyObject* dict, PyObject* names) {
  PyObject* key = nullptr;
  for (Py_ssize_t next = 0; PyDict_Next(dict, &next, &key, nullptr) != 0;) {
    if (PyUnicode_CheckExact(key) && PySet_Contains(names, key) != 0) return false;
  }
  return true;
}

/// Compares the elements from `axis` on with those at `expected`, and moves that past them.
bool has_elements(const Py_buffer& view, int axis, const char* start, const char*& expected) {
  const bool is_row = axis + 1 == view.ndim && view.strides[axis] == view.itemsize;
  if (is_row || axis == view.ndim) {
    const Py_ssize_t size = view.itemsize * (is_row ? view.shape[axis] : 1);
    return std::memcmp(start, std::exchange(expected, expected + size), size) == 0;
  }
  for (Py_ssize_t i = 0; i < view.shape[axis]; ++i) {
    if (!has_elements(view, axis + 1, start + i * view.strides[axis], expected)) return false;
  }
  return true;
}

bool has_bytes(PyObject* buffer, PyObject* bytes) {
  Py_buffer view;
  if (PyObject_GetBuffer(buffer, &view, PyBUF_STRIDES) != 0) return PyErr_Clear(), false;
  const char* expected = PyBytes_AsString(bytes);
  const bool result = view.len == PyBytes_Size(bytes) &&
                      (PyBuffer_IsContiguous(&view, 'C') != 0
                           ? view.len == 0 || std::memcmp(view.buf, expected, view.len) == 0
                           : has_elements(view, 0, static_cast<const char*>(view.buf), expected));
  PyBuffer_Release(&view);
  return result;
}

/// A guard is (kind, holder, key, value), with no value for what is unset.
bool holds(PyObject* guard) {
  PyObject *holder = PyTuple_GetItem(guard, 1), *key = PyTuple_GetItem(guard, 2);
  PyObject* value = Py_SIZE(guard) > 3 ? PyTuple_GetItem(guard, 3) : nullptr;
  switch (static_cast<GuardKind>(PyLong_AsLong(PyTuple_GetItem(guard, 0)))) {
    case GuardKind::entry: {
      PyObject* now = PyDict_GetItemWithError(holder, key);
      if (now == nullptr) PyErr_Clear();
      return is_same(now, value);
    }
    case GuardKind::cell: {
      static PyObject* const contents = PyUnicode_InternFromString("cell_contents");
      return gives(PyObject_GetAttr(holder, contents), value);
    }
    case GuardKind::object:
      return reinterpret_cast<PyObject*>(Py_TYPE(holder)) == key &&
             (value == nullptr || gives(PyObject_GenericGetDict(holder, nullptr), value));
    case GuardKind::lacks: return lacks_all(holder, key);
    case GuardKind::items: return has_items(holder, value);
    case GuardKind::element: return gives(PyObject_GetItem(holder, key), value);
    case GuardKind::attribute: return gives(PyObject_GetAttr(holder, key), value);
    case GuardKind::call: return gives(PyObject_CallFunctionObjArgs(key, holder, nullptr), value);
    case GuardKind::bytes: return has_bytes(holder, value);
    case GuardKind::function: return has_parts(holder, value);
  }
  return false;
}

/// The profiler's hook.
struct Observation {
  void operator()(nb::handle frame, std::string_view event, nb::handle builtin) {
    const bool enters = event.ends_with("call");
    if (ignored_depth > 0) {
      ignored_depth += enters ? 1 : -1;
    } else if (enters) {
      try {
        const nb::object ignores = event == "call" ? on_frame(frame) : on_builtin(frame, builtin);
        ignored_depth = ignores.ptr() == Py_True ? 1 : 0;
      } catch (const nb::python_error& raised) {
        error.emplace(raised);
        throw;
      }
    }
  }

  nb::object on_frame, on_builtin;
  int ignored_depth = 0;
  std::optional<nb::python_error> error;  ///< after which Python calls the hook no more
};

/// Calls `function`, and before each call within it `on_frame(frame)` or `on_builtin(frame,
/// builtin)`. If that gives True, the calls inside that one are not reported.
nb::object call_observed(nb::handle function, nb::object on_frame, nb::object on_builtin) {
  const auto observation =
      std::make_shared<Observation>(Observation{std::move(on_frame), std::move(on_builtin)});
  const nb::module_ sys = nb::module_::import_("sys");
  const nb::object set_profile = sys.attr("setprofile"), profiler = sys.attr("getprofile")();
  set_profile(nb::cpp_function(
      [observation](nb::handle frame, const nb::str& event, nb::handle builtin) {
        (*observation)(frame, event.c_str(), builtin);
      },
      nb::arg(), nb::arg(), nb::arg().none()));
  nb::object result = nb::steal(PyObject_CallNoArgs(function.ptr()));
  {
    const nb::error_scope raised;
    // Before Python 3.12, cProfile has a hook in C, which only it can put back.
    const bool is_in_c = PyCallable_Check(profiler.ptr()) == 0;
    set_profile(is_in_c ? nb::none() : profiler);
    if (is_in_c && nb::hasattr(profiler, "enable")) profiler.attr("enable")();
  }
  if (!result.is_valid()) throw nb::python_error();
  // The function caught it, and went on unobserved.
  if (observation->error) throw nb::python_error(*observation->error);
  return result;
}

}  // namespace

PyObject* broken_guard(nb::handle guards) {
  for (Py_ssize_t i = 0; i < Py_SIZE(guards.ptr()); ++i) {
    if (PyObject* guard = PyTuple_GetItem(guards.ptr(), i); !holds(guard)) return guard;
  }
  return nullptr;
}

void bind_guards(nb::module_& module) {
  module.def("broken_guard", [](const nb::tuple& guards) {
    PyObject* guard = broken_guard(guards);
    return guard == nullptr ? nb::none() : nb::borrow(guard);
  });
  // Neither runs a __getattribute__ of the user's, and a class's dict comes without its proxy.
  module.def("own_dict", [](nb::handle owner) {
    PyObject* dict = PyObject_GenericGetDict(owner.ptr(), nullptr);
    if (dict == nullptr) PyErr_Clear();
    return dict == nullptr ? nb::none() : nb::steal(dict);
  });
  module.def("class_dict", [](nb::type_object type) {
    PyObject* dict = PyObject_GenericGetDict(type.ptr(), nullptr);
    if (dict == nullptr) throw nb::python_error();
    return nb::steal(dict);
  });
  module.def("call_observed", call_observed);
}

}  // namespace frit::python
