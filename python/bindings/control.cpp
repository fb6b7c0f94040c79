// Loops and branches. frit/_control.py calls these only inside a trace, where nothing waits and the
// GIL can stay.
#include <frit/control.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

using Tensors = std::vector<Tensor>;

Body body_for(const nb::callable& function) {
  return [&function](const Tensors& given) { return nb::cast<Tensors>(function(given)); };
}

}  // namespace

void bind_control(nb::module_& module) {
  module.def("scan", [](const nb::callable& body, const Tensors& init, const Tensors& xs,
                        const std::optional<Size>& length, bool reverse) {
    const auto step = [&](const Tensors& carry, const Tensors& x) {
      const nb::object pair = body(carry, x);
      return CarryAndRows{nb::cast<Tensors>(pair[0]), nb::cast<Tensors>(pair[1])};
    };
    const CarryAndRows last = scan(step, init, xs, {length, reverse});
    return std::pair(last.carry, last.ys);
  });
  module.def("while_loop", [](const nb::callable& condition, const nb::callable& body,
                              const Tensors& init) {
    return while_loop([&](const Tensors& carry) { return nb::cast<Tensor>(condition(carry)); },
                      body_for(body), init);
  });
  module.def("cond", [](const Tensor& predicate, const nb::callable& if_true,
                        const nb::callable& if_false, const Tensors& operands) {
    return cond(predicate, body_for(if_true), body_for(if_false), operands);
  });
}

}  // namespace frit::python
