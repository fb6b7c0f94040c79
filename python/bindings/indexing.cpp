// Indexing and searching. frit/_indexing.py reduces the items of a key to the few types here.
#include <nanobind/ndarray.h>

#include <frit/indexing.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

template <class Element>
using HostIndices = nb::ndarray<const Element, nb::c_contig, nb::device::cpu>;

template <class Element>
IndexArray index_array_of(const HostIndices<Element>& array) {
  return {{array.data(), array.data() + array.size()},
          {array.shape_ptr(), array.shape_ptr() + array.ndim()},
          std::is_same_v<Element, bool>};
}

Index index_of(nb::handle item) {
  if (item.is_none()) return newaxis;
  if (item.ptr() == Py_Ellipsis) return ellipsis;
  if (const Tensor* indices = tensor_in(item)) return *indices;
  if (PySlice_Check(item.ptr())) {
    const auto bound = [&](const char* name) {
      return nb::cast<std::optional<Size>>(item.attr(name));
    };
    return Slice{bound("start"), bound("stop"), bound("step").value_or(1).value()};
  }
  if (PyLong_Check(item.ptr()) || nb::isinstance<OpenSize>(item)) return nb::cast<Size>(item);
  if (HostIndices<bool> mask; nb::try_cast(item, mask, false)) return index_array_of<bool>(mask);
  return index_array_of<std::int64_t>(nb::cast<HostIndices<std::int64_t>>(item, false));
}

Key key_of(const nb::list& items) {
  Key key;
  for (const nb::handle item : items) key.push_back(index_of(item));
  return key;
}

void bind_searching(nb::module_& module) {
  module.def("searchsorted", [](const Tensor& sorted, nb::handle values, bool right) {
    return searchsorted(sorted, operand_of(values), right);
  });
  module.def("isin", [](nb::handle elements, nb::handle candidates) {
    return isin(operand_of(elements), operand_of(candidates));
  });
  module.def("nonzero", nonzero, Unlocked());
  module.def(
      "unique",
      [](const Tensor& x) {
        const Unique found = unique(x);
        return std::vector{found.values, found.indices, found.inverse_indices, found.counts};
      },
      Unlocked());
  module.def(
      "repeat_each",
      [](const Tensor& x, const Tensor& counts, int axis) { return repeat(x, counts, axis); },
      Unlocked());
}

}  // namespace

void bind_indexing(nb::module_& module) {
  module.def("gather", [](const Tensor& x, const nb::list& items, int mode) {
    const Key key = key_of(items);
    const WithoutGil unlocked;
    return gather(x, key, IndexMode(mode));
  });
  module.def("scatter",
             [](const Tensor& x, const nb::list& items, const Tensor& updates, int how, int mode) {
               const Key key = key_of(items);
               const WithoutGil unlocked;
               return scatter(x, key, updates, Combine(how), IndexMode(mode));
             });
  module.def("take", [](const Tensor& x, const Tensor& indices, int axis, int mode) {
    return take(x, indices, axis, IndexMode(mode));
  });
  module.def("take_along_axis", [](const Tensor& x, const Tensor& indices, int axis, int mode) {
    return take_along_axis(x, indices, axis, IndexMode(mode));
  });
  module.def("put_along_axis", [](const Tensor& x, const Tensor& indices, const Tensor& updates,
                                  int axis, int how, int mode) {
    return put_along_axis(x, indices, updates, axis, Combine(how), IndexMode(mode));
  });
  module.def("scatter_add",
             [](const Tensor& x, const Tensor& indices, const Tensor& updates, int axis, int mode) {
               return scatter_add(x, indices, updates, axis, IndexMode(mode));
             });
  bind_searching(module);
}

}  // namespace frit::python
