#include "groups.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <unordered_map>

namespace frit::plugin {

// Each node gets a turn, which is odd if it is claimed and even if not, and is never before that of
// a node whose result it reads. The nodes of one odd turn are a group.
std::vector<Nodes> group_nodes(const Nodes& nodes,
                               const std::function<bool(const OrtNode*)>& is_claimed) {
  struct Place {
    int turn = 0;
    bool is_constant = true;  ///< it reads nothing but constants, and what is made of them
    std::vector<std::size_t> readers;
  };
  std::vector<Place> places(nodes.size());
  std::unordered_map<std::string, std::size_t> makers;
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    Place& place = places[n];
    for (const OrtValueInfo* value : uses_of(nodes[n])) {
      const auto found = makers.find(name_of(value));
      if (found == makers.end()) {
        place.is_constant = place.is_constant && is_constant(value);
        continue;
      }
      Place& maker = places[found->second];
      maker.readers.push_back(n);
      place.turn = std::max(place.turn, maker.turn);
      place.is_constant = place.is_constant && maker.is_constant;
    }
    if ((place.turn % 2 == 1) != is_claimed(nodes[n])) ++place.turn;
    for (const OrtValueInfo* value : outputs_of(nodes[n])) makers[name_of(value)] = n;
  }
  // A weight is dequantised in the group of its first reader, where it can stay packed.
  for (std::size_t n = nodes.size(); n-- > 0;) {
    Place& place = places[n];
    if (!place.is_constant || place.turn % 2 == 0 || place.readers.empty()) continue;
    int latest = INT_MAX;
    for (const std::size_t reader : place.readers) latest = std::min(latest, places[reader].turn);
    place.turn = latest % 2 == 1 ? latest : latest - 1;
  }
  std::map<int, Nodes> by_turn;
  for (std::size_t n = 0; n < nodes.size(); ++n) {
    if (places[n].turn % 2 == 1) by_turn[places[n].turn].push_back(nodes[n]);
  }
  std::vector<Nodes> groups;
  for (auto& [turn, group] : by_turn) groups.push_back(std::move(group));
  return groups;
}

}  // namespace frit::plugin
