#include <frit/linalg.hpp>

#include "bindings.hpp"

namespace frit::python {

void bind_linalg(nb::module_& module) {
  module.def("vector_norm", linalg::vector_norm);
  module.def("matrix_norm", linalg::matrix_norm, Unlocked());
  module.def("svdvals", linalg::svdvals, Unlocked());
  module.def("solve", linalg::solve, Unlocked());
  module.def("inv", linalg::inv, Unlocked());
  module.def("det", linalg::det, Unlocked());
  module.def("cholesky", linalg::cholesky, Unlocked());
  module.def(
      "slogdet",
      [](const Tensor& x) {
        const linalg::SignAndLog both = linalg::slogdet(x);
        return std::vector{both.sign, both.logabsdet};
      },
      Unlocked());
  module.def(
      "qr",
      [](const Tensor& x, bool complete) {
        const linalg::QR both = linalg::qr(x, complete);
        return std::vector{both.q, both.r};
      },
      Unlocked());
}

}  // namespace frit::python
