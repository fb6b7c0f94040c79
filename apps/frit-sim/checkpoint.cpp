#include "checkpoint.hpp"

#include <bit>

namespace frit::sim {
namespace {

/// Version 2 added the water balance, the depth's remainder and the time of the start.
constexpr std::int64_t checkpoint_format = 2;

/// Of the values in f32, in which the presets do not depend on the C library's last digit.
std::uint32_t checksum(const Source& source, const Grid& grid) {
  std::uint32_t sum = 2166136261;
  for (std::int64_t y = 0; y < grid.cells[y_axis]; ++y) {
    for (std::int64_t x = 0; x < grid.cells[x_axis]; ++x)
      sum = (std::rotl(sum, 13) ^ std::bit_cast<std::uint32_t>(static_cast<float>(source(y, x)))) *
            16777619;
  }
  return sum;
}

/// The numbers that decide how a run goes on, and what its file holds. Their order is a part of the
/// format.
std::vector<double> fingerprint(const Scenario& scenario, std::int64_t version) {
  const Problem& problem = scenario.problem;
  const auto number = [](auto value) { return static_cast<double>(value); };
  std::vector<double> numbers{number(problem.equation),
                              number(problem.scheme),
                              problem.size[0],
                              problem.size[1],
                              problem.courant.value_or(0),
                              Law(problem).gravity(),
                              problem.gamma,
                              problem.manning,
                              problem.rain,
                              problem.dry_depth,
                              number(scenario.grid.cells[0]),
                              number(scenario.grid.cells[1]),
                              scenario.records.end,
                              scenario.records.interval,
                              scenario.samples.interval,
                              number(scenario.max_depth)};
  for (const Boundary* side : {&problem.west, &problem.east, &problem.south, &problem.north}) {
    numbers.push_back(number(side->kind));
    std::vector<std::string> fields = field_names(problem.equation);
    fields.emplace_back("surface");
    for (const std::string& field : fields) {
      numbers.push_back(number(side->values.count(field)));
      if (side->values.contains(field)) numbers.push_back(side->values.at(field));
    }
  }
  for (const Gauge& gauge : scenario.gauges)
    numbers.insert(numbers.end(), {number(gauge.cell[0]), number(gauge.cell[1])});
  numbers.insert(numbers.end(), scenario.grid.origin.begin(), scenario.grid.origin.end());
  for (const auto& [name, source] : scenario.initial) {
    if (version > 1 || name != "max_depth") numbers.push_back(checksum(source, scenario.grid));
  }
  return numbers;
}

}  // namespace

void Checkpoint::save(const std::filesystem::path& path, const Scenario& scenario) const {
  const Device host("reference");
  const Clock& clock = progress.clock;
  NamedTensors arrays = fields;
  arrays["version"] = tensor<std::int64_t>({checkpoint_format}, host);
  arrays["scenario"] = tensor(fingerprint(scenario, checkpoint_format), host);
  arrays["times"] = tensor<double>({clock.target, clock.tick, clock.rate}, host);
  arrays["counts"] = tensor<std::int64_t>({clock.ticks_left, clock.steps, records, samples}, host);
  arrays["start_time"] = tensor<double>({start_time}, host);
  const Books& books = progress.books.value();
  arrays["balance"] = tensor<double>({books.since, books.volume}, host);
  arrays["ledger"] = tensor(books.ledger, host);
  save_arrays(path, arrays);
}

Checkpoint Checkpoint::load(const std::filesystem::path& path, const Scenario& scenario,
                            DType precision) {
  Checkpoint checkpoint{load_arrays(path, Device("reference"))};
  const auto take = [&](const std::string& name, std::int64_t size) {
    const auto entry = checkpoint.fields.extract(name);
    if (!entry || (size != 0 && entry.mapped().size() != size))
      reject("{} is no checkpoint of frit sim", path.string());
    return entry.mapped();
  };
  const auto version = take("version", 1).item<std::int64_t>();
  if (version < 1 || version > checkpoint_format) {
    reject("{} has the format version {}, but this frit reads versions up to {}", path.string(),
           version, checkpoint_format);
  }
  if (take("scenario", 0).to_vector<double>() != fingerprint(scenario, version))
    reject("{} is from another scenario, or from this one before it was changed", path.string());
  const std::vector times = take("times", 3).to_vector<double>();
  const std::vector counts = take("counts", 4).to_vector<std::int64_t>();
  checkpoint.progress.clock = {times[0], times[1], counts[0], counts[1], times[2]};
  checkpoint.records = counts[2];
  checkpoint.samples = counts[3];
  if (version > 1) {
    checkpoint.start_time = take("start_time", 1).item<double>();
    const std::vector balance = take("balance", 2).to_vector<double>();
    checkpoint.progress.books = {balance[0], balance[1], take("ledger", 0).to_vector<double>()};
  }
  for (const auto& [name, field] : checkpoint.fields) {
    if (field.shape() != Shape{scenario.grid.cells[0], scenario.grid.cells[1]})
      reject("{} is no checkpoint of frit sim", path.string());
    if (name != "bed" && field.dtype() != precision)
      reject("{} is from a run with --precision {}", path.string(), name_of(field.dtype()));
  }
  return checkpoint;
}

}  // namespace frit::sim
