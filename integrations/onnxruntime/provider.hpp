#pragma once

#include <frit/model.hpp>

#include "api.hpp"

namespace frit::plugin {

/// The provider of one session.
class Provider : public OrtEp {
 public:
  Provider(ModelOptions options, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support);
  void compile(const OrtGraph** graphs, const OrtNode** nodes, std::size_t total,
               OrtNodeComputeInfo** results) const;
  void log(const std::string& message) const;

  const ModelOptions options_;
  const OrtLogger* logger_;
  /// Of the graph that was last asked about. Its groups come next, and do not tell.
  bool is_in_subgraph_ = false;
};

}  // namespace frit::plugin
