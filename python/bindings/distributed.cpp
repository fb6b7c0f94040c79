#include <frit/distributed.hpp>

#include "bindings.hpp"

namespace frit::python {

void bind_distributed(nb::module_& module) {
  using namespace distributed;
  module.def("own_rank", distributed::rank, Unlocked());
  module.def("rank_count", distributed::size, Unlocked());
  module.def("local_rank", local_rank, Unlocked());
  module.def("local_device", local_device, Unlocked());
  module.def("transport", transport, Unlocked());
  module.def(
      "all_reduce",
      [](const Tensor& x, int reduction) {
        return all_reduce(x, static_cast<Reduction>(reduction));
      },
      Unlocked());
  module.def("all_gather", all_gather, Unlocked());
  module.def("reduce_scatter", reduce_scatter, Unlocked());
  module.def("broadcast_from", distributed::broadcast, Unlocked());
  module.def("exchange", distributed::exchange, Unlocked());
  module.def("barrier", distributed::barrier, Unlocked());
  module.def("average_gradients", average_gradients, Unlocked());
}

}  // namespace frit::python
