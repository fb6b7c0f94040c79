// Open sizes. frit/_size.py makes them act as ints.
#include "bindings.hpp"

namespace frit::python {
namespace {

nb::handle size_class;  // the GIL guards it

}  // namespace

bool read_size(nb::handle object, Size& size) noexcept {
  if (nb::isinstance<OpenSize>(object) && nb::inst_ready(object)) {
    size = nb::inst_ptr<OpenSize>(object)->size;
    return true;
  }
  std::int64_t number = 0;
  if (!nb::try_cast(object, number)) return false;
  size = number;
  return true;
}

nb::object object_for(const Size& size) {
  if (!size.is_open()) return nb::int_(size.value());
  nb::object object = nb::inst_alloc(size_class);
  new (nb::inst_ptr<OpenSize>(object)) OpenSize{size};
  nb::inst_mark_ready(object);
  return object;
}

void bind_sizes(nb::module_& module) {
  const nb::class_<OpenSize> base(module, "OpenSize");
  module.def("set_size_class", [](nb::type_object type) { size_class = type.release(); });
  module.def("size_value", [](const Size& size) { return size.value(); });
  module.def("size_text", [](const Size& size) { return size.text(); });
  module.def("size_tensor", [](const Size& size, DType dtype, const Device& device) {
    return size.to_tensor(dtype, device);
  });
  module.def("size_add", [](const Size& a, const Size& b) { return a + b; });
  module.def("size_subtract", [](const Size& a, const Size& b) { return a - b; });
  module.def("size_multiply", [](const Size& a, const Size& b) { return a * b; });
  module.def("size_divide", [](const Size& a, const Size& b) { return a / b; });
  module.def("size_remainder", [](const Size& a, const Size& b) { return a % b; });
  module.def("size_equal", [](const Size& a, const Size& b) { return a == b; });
  module.def("size_less", [](const Size& a, const Size& b) { return a < b; });
}

}  // namespace frit::python
