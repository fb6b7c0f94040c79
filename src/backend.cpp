#include "backend.hpp"

#include "support/error.hpp"

namespace frit {

const Backend& backend_for(const Target& target) {
  switch (target.family) {
    default: refuse("'{}' has no kernels: it interprets the graph", target.name);
  }
}

}  // namespace frit
