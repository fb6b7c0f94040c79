#include "provider.hpp"

#include <algorithm>

#include "claims.hpp"
#include "fused_node.hpp"
#include "groups.hpp"

namespace frit::plugin {
namespace {

/// Whether anything outside a group needs one of its results. A model must have an output.
bool has_result(const Nodes& group) {
  const auto is_needed = [&](const OrtValueInfo* value) {
    if (value == nullptr) return false;
    if (get(ort().ValueInfo_IsGraphOutput, value)) return true;
    Nodes readers(get(ort().ValueInfo_GetValueNumConsumers, value));
    std::vector<std::int64_t> places(readers.size());
    if (readers.empty()) return false;
    check(ort().ValueInfo_GetValueConsumers(value, readers.data(), places.data(), readers.size()));
    return std::ranges::any_of(
        readers, [&](const OrtNode* reader) { return std::ranges::count(group, reader) == 0; });
  };
  return std::any_of(group.rbegin(), group.rend(), [&](const OrtNode* node) {
    return std::ranges::any_of(outputs_of(node), is_needed);
  });
}

}  // namespace

Provider::Provider(ModelOptions options, const OrtLogger* logger)
    : OrtEp{oldest_release}, options_(std::move(options)), logger_(logger) {
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** nodes, std::size_t total,
               OrtNodeComputeInfo** results, OrtNode**) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->compile(graphs, nodes, total, results); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** nodes, std::size_t total) noexcept {
    for (std::size_t i = 0; i < total; ++i) delete static_cast<FusedNode*>(nodes[i]);
  };
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
  const Nodes nodes = nodes_of(graph);
  is_in_subgraph_ = is_subgraph(graph);
  const std::map<const OrtNode*, std::string> left = nodes_to_leave(graph);
  for (const OrtNode* node : nodes) {
    if (!left.contains(node)) continue;
    log(std::string("frit leaves the node '") + get(ort().Node_GetName, node) + "' (" +
        get(ort().Node_GetOperatorType, node) + "): " + left.at(node));
  }
  const OrtNodeFusionOptions fusion{.ort_version_supported = oldest_release,
                                    .drop_constant_initializers = true};
  std::size_t taken = 0, groups = 0;
  for (const Nodes& group :
       group_nodes(nodes, [&](const OrtNode* node) { return !left.contains(node); })) {
    if (!has_result(group)) continue;
    check(host.providers->EpGraphSupportInfo_AddNodesToFuse(support, group.data(), group.size(),
                                                            &fusion));
    taken += group.size();
    ++groups;
  }
  log("frit takes " + std::to_string(taken) + " of " + std::to_string(nodes.size()) +
      " nodes, in " + std::to_string(groups) + " group(s), for " + options_.device.name());
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** nodes, std::size_t total,
                       OrtNodeComputeInfo** results) const {
  // A loop's body often declares the shapes of its first trip alone.
  const Shapes shapes = is_in_subgraph_ ? Shapes::open : Shapes::declared;
  std::vector<std::unique_ptr<FusedNode>> made;
  for (std::size_t i = 0; i < total; ++i)
    made.push_back(std::make_unique<FusedNode>(graphs[i], nodes[i], shapes, options_));
  for (std::size_t i = 0; i < total; ++i) results[i] = made[i].release();
}

void Provider::log(const std::string& message) const {
  check(ort().Logger_LogMessage(logger_, ORT_LOGGING_LEVEL_INFO, message.c_str(), __FILE__,
                                __LINE__, "claim"));
}

}  // namespace frit::plugin
