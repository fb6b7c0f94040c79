#include <utility>

#include "bindings.hpp"

namespace frit::python {
namespace {

// The GIL guards these.
nb::handle tensor_class;
std::int64_t traced_handles = 0;

thread_local int tracing_depth = 0;

/// The row-major memory of a NumPy array.
class HostArray {
 public:
  HostArray(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~HostArray() { PyBuffer_Release(&view_); }
  HostArray(const HostArray&) = delete;
  HostArray& operator=(const HostArray&) = delete;

  [[nodiscard]] void* data() const { return view_.buf; }
  [[nodiscard]] std::size_t count(DType dtype) const { return view_.len / size_of(dtype); }

 private:
  Py_buffer view_{};
};

Tensor upload(nb::handle array, const Shape& shape, DType dtype, const Device& device) {
  const HostArray source(array, PyBUF_SIMPLE);
  const WithoutGil unlocked;
  return tensor(source.data(), source.count(dtype), shape, dtype, device);
}

void download(const Tensor& tensor, nb::handle array, DType dtype) {
  const HostArray destination(array, PyBUF_WRITABLE);
  if (std::cmp_not_equal(destination.count(dtype), tensor.size()))
    throw nb::value_error("the array does not have the tensor's size");
  const WithoutGil unlocked;
  tensor.read(destination.data(), dtype);
}

}  // namespace

Handle::Handle(Tensor tensor) : tensor_(std::move(tensor)), is_traced_(tracing_depth > 0) {
  if (is_traced_) ++traced_handles;
}

Handle::~Handle() {
  if (is_traced_) --traced_handles;
  tensor_.reset();
  run_releases();
}

const Tensor* tensor_in(nb::handle object) noexcept {
  const bool is_tensor =
      tensor_class.is_valid() &&
      PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(tensor_class.ptr())) &&
      nb::inst_ready(object);
  return is_tensor ? &nb::inst_ptr<Handle>(object)->tensor() : nullptr;
}

nb::object object_for(Tensor tensor) {
  nb::object object = nb::inst_alloc(tensor_class);
  new (nb::inst_ptr<Handle>(object)) Handle(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

Tracing::Tracing() { ++tracing_depth; }
Tracing::~Tracing() { --tracing_depth; }

bool Tracing::is_under_way() { return tracing_depth > 0; }

void Tracing::collect_garbage() {
  if (tracing_depth == 0 && traced_handles > 0) nb::module_::import_("gc").attr("collect")();
}

void bind_tensors(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                {Py_bf_releasebuffer, reinterpret_cast<void*>(release_buffer)},
                                {0, nullptr}};
  const nb::class_<Handle> base(module, "Handle", nb::type_slots(slots));
  module.def("set_tensor_class", [](nb::type_object type) { tensor_class = type.release(); });
  module.def("is_tracing", Tracing::is_under_way);

  module.def("note_view", [](Handle& view, bool is_row) {
    view.is_view = true;
    view.is_row = is_row;
  });
  module.def("dtype", [](const Tensor& x) { return x.dtype(); });
  module.def("shape", [](const Tensor& x) { return nb::tuple(nb::cast(sizes_of(x))); });
  module.def("device", [](const Tensor& x) { return x.device(); });
  module.def(
      "address", [](const Tensor& x) { return reinterpret_cast<std::uintptr_t>(x.data()); },
      Unlocked());
  module.def(
      "to", [](const Tensor& x, const Device& device) { return x.to(device); }, Unlocked());
  module.def(
      "assign", [](const Tensor& x, const Tensor& source) { x.assign(source); }, Unlocked());
  module.def("eval", eval, Unlocked());
  module.def("upload", upload);
  module.def("download", download);
  module.def("load_arrays", load_arrays, Unlocked());
  module.def("save_arrays", save_arrays, Unlocked());
}

}  // namespace frit::python
