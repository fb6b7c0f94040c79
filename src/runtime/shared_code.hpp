#pragma once

#include "runtime/executor.hpp"
#include "runtime/lru_cache.hpp"

namespace frit::runtime {

/// The elements of those inputs of a graph that are weights, by position.
using LateWeights = std::map<int, ir::Array>;

/// The graph with constants in the place of those inputs, which it keeps in its list.
ir::Graph with_weights(const ir::Graph& graph, const LateWeights& weights);

/// The code of one graph for all the sets of weights that it is given, as a network's layers are.
class SharedCode {
 public:
  /// Compiles if no earlier set had these layouts, and packs the weights.
  std::shared_ptr<plan::Executable> build(const ir::Graph& graph, const LateWeights& weights,
                                          const std::shared_ptr<PlanMemory>& memory,
                                          CompileRequest request);

 private:
  struct Code {
    ir::Layouts layouts;
    bool wide = false;
    plan::Plan plan;
    Modules modules;
    plan::MapRunner run_map;
  };
  static constexpr std::size_t most_kept = 4;

  std::mutex mutex_;
  LruCache<Code> codes_{most_kept};
};

}  // namespace frit::runtime
