#include "runtime/stream.hpp"

#include "runtime/trace.hpp"
#include "support/error.hpp"

namespace frit::runtime {

void require_on(const Stream& wanted, const Stream& actual, std::string_view what,
                std::string_view owner) {
  if (&wanted == &actual) return;
  if (const Trace* trace = Trace::current();
      trace != nullptr && (&actual == Trace::any_stream().get() || trace->joins(wanted, actual)))
    return;
  const std::string first = actual.device->name(), second = wanted.device->name();
  refuse("{} and {} are on different devices, {} and {}{}; move one with Tensor::to", what, owner,
         first, second, first == second ? " with another stream or number of threads" : "");
}

}  // namespace frit::runtime
