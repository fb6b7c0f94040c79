// Memory shared with other libraries: DLPack capsules, the buffer protocol and bare addresses.
#include <dlpack/dlpack.h>

#include <algorithm>
#include <array>
#include <frit/blob.hpp>
#include <tuple>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// DLPack 1's envelope, which the headers that distributions package may lack.
struct Versioned {
  std::uint32_t major = 1, minor = 0;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  std::uint64_t flags = 0;
  DLTensor dl_tensor{};
};
constexpr std::uint64_t read_only_flag = 1, copied_flag = 2;

/// A consumer renames a capsule, to show that the tensor is now its own to delete.
struct CapsuleNames {
  const char *fresh, *used;
};
template <class Envelope>
constexpr CapsuleNames names_of{"dltensor", "used_dltensor"};
template <>
constexpr CapsuleNames names_of<Versioned>{"dltensor_versioned", "used_dltensor_versioned"};

struct Delete {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};
using Export = std::unique_ptr<DLManagedTensor, Delete>;

Export share(const Tensor& tensor, const std::optional<Device>& consumer) {
  const WithoutGil unlocked;
  return Export(to_dlpack(tensor, consumer));
}

template <class Envelope>
Envelope* envelope_in(PyObject* capsule) {
  const char* name = names_of<Envelope>.fresh;
  return PyCapsule_IsValid(capsule, name) == 0
             ? nullptr
             : static_cast<Envelope*>(PyCapsule_GetPointer(capsule, name));
}

template <class Envelope>
nb::object capsule_for(Envelope* envelope) {
  PyObject* capsule = PyCapsule_New(envelope, names_of<Envelope>.fresh, [](PyObject* self) {
    if (Envelope* unused = envelope_in<Envelope>(self)) unused->deleter(unused);
    run_releases();
  });
  if (capsule != nullptr) return nb::steal(capsule);
  envelope->deleter(envelope);
  throw nb::python_error();
}

nb::object to_capsule(const Tensor& tensor, const std::optional<Device>& consumer,
                      bool is_versioned, bool is_copy, bool is_read_only) {
  Export shared = share(tensor, consumer);
  if (!is_versioned) return capsule_for(shared.release());
  const DLTensor view = shared->dl_tensor;
  const auto deleter = [](Versioned* self) {
    Delete()(static_cast<DLManagedTensor*>(self->context));
    delete self;
  };
  return capsule_for(
      new Versioned{.context = shared.release(),
                    .deleter = deleter,
                    .flags = (is_copy ? copied_flag : 0) | (is_read_only ? read_only_flag : 0),
                    .dl_tensor = view});
}

/// The producer's deleter may want the GIL, so frit gets one that only queues it.
template <class Envelope>
Tensor consume(nb::handle capsule, Envelope* envelope, const Device& device) {
  const auto deleter = [](DLManagedTensor* self) {
    auto* original = static_cast<Envelope*>(std::unique_ptr<DLManagedTensor>(self)->manager_ctx);
    if (original->deleter != nullptr) release_later([original] { original->deleter(original); });
  };
  auto own =
      std::make_unique<DLManagedTensor>(DLManagedTensor{envelope->dl_tensor, envelope, deleter});
  Tensor tensor = from_dlpack(own.get(), device);
  std::ignore = own.release();
  PyCapsule_SetName(capsule.ptr(), names_of<Envelope>.used);
  return tensor;
}

Tensor from_capsule(nb::handle capsule, const Device& device) {
  if (auto* plain = envelope_in<DLManagedTensor>(capsule.ptr()))
    return consume(capsule, plain, device);
  auto* versioned = envelope_in<Versioned>(capsule.ptr());
  if (versioned == nullptr) throw nb::buffer_error("this is not an unused DLPack capsule");
  if (versioned->major != 1) throw nb::buffer_error("the capsule's DLPack version is not 1");
  Tensor tensor = consume(capsule, versioned, device);
  if ((versioned->flags & read_only_flag) == 0) return tensor;
  BlobOptions options{.release = [tensor] {}, .read_at_once = true};
  const DLTensor& view = versioned->dl_tensor;
  if (view.strides != nullptr) options.strides.assign(view.strides, view.strides + view.ndim);
  return from_blob(tensor.data(), tensor.shape(), tensor.dtype(), device, std::move(options));
}

Tensor from_address(std::uintptr_t address, const Shape& shape, const Shape& strides, DType dtype,
                    const Device& device, bool is_read_only, const std::optional<Event>& ready,
                    const nb::tuple& owners, bool read_at_once) {
  BlobOptions options{.strides = strides,
                      .release = [kept = keep(owners.ptr())] {},
                      .ready = ready,
                      .read_at_once = read_at_once};
  void* pointer = reinterpret_cast<void*>(address);
  const WithoutGil unlocked;
  return is_read_only ? from_blob(static_cast<const void*>(pointer), shape, dtype, device,
                                  std::move(options))
                      : from_blob(pointer, shape, dtype, device, std::move(options));
}

/// The address and the strides, in elements. They hold as long as the tensor lasts.
std::pair<std::uintptr_t, Shape> expose(const Tensor& tensor) {
  const Export shared = share(tensor, tensor.device());
  const DLTensor& view = shared->dl_tensor;
  return {reinterpret_cast<std::uintptr_t>(view.data), {view.strides, view.strides + view.ndim}};
}

/// By DType, in the notation of the struct module. bf16 has none, nor have those after f64.
constexpr std::array<const char*, 13> formats{"?", "b", "h", "i", "l", "B", "H",
                                              "I", "L", "e", "",  "f", "d"};

struct Buffer {
  Export shared;
  std::vector<Py_ssize_t> shape, strides;
};

bool has(int flags, int request) { return (flags & request) == request; }

void fill_buffer(nb::handle object, Py_buffer& view, int flags) {
  const nb::object source = object.attr("_for_buffer")();
  const auto tensor = nb::cast<Tensor>(source);
  auto buffer = std::make_unique<Buffer>(Buffer{share(tensor, std::nullopt)});
  const DLTensor& layout = buffer->shared->dl_tensor;
  const auto item = static_cast<Py_ssize_t>(size_of(tensor.dtype()));
  for (int axis = 0; axis < layout.ndim; ++axis) {
    buffer->shape.push_back(layout.shape[axis]);
    buffer->strides.push_back(layout.strides[axis] * item);
  }
  view = {.buf = layout.data,
          .len = tensor.size() * item,
          .itemsize = item,
          .readonly = source.is(object) ? 0 : 1,
          .ndim = layout.ndim,
          .format = const_cast<char*>(formats.at(static_cast<int>(tensor.dtype()))),
          .shape = buffer->shape.data(),
          .strides = buffer->strides.data()};
  if (has(flags, PyBUF_WRITABLE) && view.readonly != 0)
    throw nb::buffer_error("the tensor is a temporary slice, or its memory must not be written");
  const char order = !has(flags, PyBUF_STRIDES) || has(flags, PyBUF_C_CONTIGUOUS) ? 'C'
                     : has(flags, PyBUF_F_CONTIGUOUS)                             ? 'F'
                     : has(flags, PyBUF_ANY_CONTIGUOUS)                           ? 'A'
                                                                                  : '\0';
  if (order != '\0' && PyBuffer_IsContiguous(&view, order) == 0)
    throw nb::buffer_error("the tensor's memory is not contiguous in the order asked for");
  if (!has(flags, PyBUF_FORMAT)) view.format = nullptr;
  if (!has(flags, PyBUF_STRIDES)) view.strides = nullptr;
  if (!has(flags, PyBUF_ND)) view.shape = nullptr, view.ndim = 1;
  view.internal = buffer.release();
  view.obj = object.inc_ref().ptr();
}

}  // namespace

std::optional<Tensor> wrap_array(nb::handle array, const Device& device) {
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_CONTIG | PyBUF_FORMAT) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // NumPy marks the format of an array that is unaligned or byte-swapped.
  const auto* format = std::ranges::find(formats, std::string_view(view.format));
  const Shape shape(view.shape, view.shape + view.ndim);
  void* memory = view.buf;
  PyBuffer_Release(&view);
  if (format == formats.end()) return std::nullopt;
  return from_blob(memory, shape, static_cast<DType>(format - formats.begin()), device,
                   {.release = [kept = keep(array.ptr())] {}});
}

int get_buffer(PyObject* tensor, Py_buffer* view, int flags) noexcept {
  try {
    fill_buffer(tensor, *view, flags);
    return 0;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_BufferError, error.what());
  }
  view->obj = nullptr;
  return -1;
}

void release_buffer(PyObject* /*tensor*/, Py_buffer* view) noexcept {
  delete static_cast<Buffer*>(view->internal);
}

void bind_interchange(nb::module_& module) {
  module.def("to_capsule", to_capsule);
  module.def("from_capsule", from_capsule);
  module.def("from_address", from_address);
  module.def("expose", expose);
}

}  // namespace frit::python
