#include "flood_maps.hpp"

namespace frit::sim {

std::vector<std::string> kept_maps(const SolverOptions& options) {
  std::vector<std::string> names;
  if (options.max_depth || options.max_level) names.emplace_back("max_depth");
  if (options.max_speed) names.emplace_back("max_speed");
  if (options.max_hazard) names.emplace_back("max_hazard");
  if (options.arrival_time) names.emplace_back("arrival_time");
  return names;
}

Fields updated_maps(const SolverOptions& options, const Fields& cells, const Fields& maps,
                    const Tensor& time) {
  const Tensor& depth = cells[0];
  const Tensor is_flooded = depth > options.flood_depth;
  const Tensor discharge = sqrt(cells[1] * cells[1] + cells[2] * cells[2]);
  Fields next;
  for (const std::string& name : kept_maps(options)) {
    const Tensor& earlier = maps[next.size()];
    if (name == "max_depth") {
      next.push_back(maximum(earlier, depth));
    } else if (name == "arrival_time") {
      next.push_back(where(is_flooded & (earlier == INFINITY), time, earlier));
    } else {
      const Tensor now = name == "max_speed" ? discharge / depth : discharge + 0.5 * depth;
      next.push_back(where(is_flooded & (now > earlier), now, earlier));
    }
  }
  return next;
}

void present_maps(const Setup& setup, NamedTensors& fields) {
  const SolverOptions& options = setup.options;
  if (options.max_level) {
    const Tensor depth = fields.at("max_depth");
    const Tensor level = setup.fixed.empty()
                             ? depth + setup.lowest_bed
                             : setup.fixed[coarse_bed] + (setup.fixed[fine_bed] + depth);
    fields["max_level"] = where(depth > options.flood_depth, level, NAN);
    if (!options.max_depth) fields.erase("max_depth");
  }
  if (options.arrival_time) {
    const Tensor time = fields.at("arrival_time");
    fields["arrival_time"] = where(isinf(time), NAN, time);
  }
}

}  // namespace frit::sim
