#pragma once

#include <frit/model.hpp>

#include "elements.hpp"
#include "model_writer.hpp"

namespace frit::plugin {

/// A group of nodes as one model of frit's. Calls may run side by side.
class FusedNode : public OrtNodeComputeInfo {
 public:
  /// `graph` has the nodes, and `node` stands for them in the session.
  FusedNode(const OrtGraph* graph, const OrtNode* node, Shapes shapes, const ModelOptions& options);

 private:
  struct Output {
    std::size_t position = 0;
    Element element;
  };

  void run(OrtKernelContext* context) const;

  Model model_;
  std::map<std::string, std::size_t> inputs_;  ///< their positions in the node
  std::map<std::string, Output> outputs_;
};

}  // namespace frit::plugin
