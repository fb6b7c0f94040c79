#pragma once

#include <functional>

namespace frit {

/// The cores that this process may use, given its affinity and its cgroup's quota.
int available_cores();

/// The threads of a CPU device unless the caller chooses: FRIT_THREADS, or else available_cores().
int default_threads();

/// Calls `body` with 0 to count - 1, started in that order, on short-lived threads. The first
/// exception stops further calls and is thrown again.
void parallel_for(int count, const std::function<void(int)>& body);

}  // namespace frit
