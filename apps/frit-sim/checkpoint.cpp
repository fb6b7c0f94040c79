#include "checkpoint.hpp"

#include <fmt/ranges.h>

#include <bit>

#include "netcdf_file.hpp"
#include "rasters.hpp"

namespace frit::sim {
namespace {

/// Version 1 is a .npz file, without the water balance.
constexpr double checkpoint_format = 3;

/// Of a value in f32, in which the presets do not depend on the C library's last digit.
std::uint32_t mixed(std::uint32_t sum, double value) {
  return (std::rotl(sum, 13) ^ std::bit_cast<std::uint32_t>(static_cast<float>(value))) * 16777619;
}

/// The numbers that decide how a run goes on, and what its file holds, as far as version 1 had
/// them. Their order is a part of the format.
std::vector<double> fingerprint(const Scenario& scenario) {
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
                              problem.rain.values[0],
                              problem.dry_depth,
                              number(scenario.grid.cells[0]),
                              number(scenario.grid.cells[1]),
                              scenario.records.end,
                              scenario.records.interval,
                              scenario.samples.interval,
                              number(scenario.keeps("max_depth"))};
  for (const Boundary* side : {&problem.west, &problem.east, &problem.south, &problem.north}) {
    numbers.push_back(number(side->kind));
    std::vector<std::string> fields = field_names(problem.equation);
    fields.emplace_back("surface");
    for (const std::string& field : fields) {
      numbers.push_back(number(side->values.count(field)));
      if (side->values.contains(field)) numbers.push_back(side->values.at(field).values[0]);
    }
  }
  for (const Gauge& gauge : scenario.gauges)
    numbers.insert(numbers.end(), {number(gauge.cell[0]), number(gauge.cell[1])});
  return numbers;
}

/// The rest of that. It is empty for a scenario that version 1 could have.
std::string further_fingerprint(const Scenario& scenario) {
  const Problem& problem = scenario.problem;
  std::string text;
  const auto add = [&](std::string_view name, const Series& series) {
    text += fmt::format("{}: {} {};", name, series.times, series.values);
  };
  const auto add_side = [&](const Boundary& side, bool is_known) {
    if (side.slope) add("slope", *side.slope);
    for (const auto& [name, series] : side.values) {
      if (!is_known || !series.times.empty() || name == "discharge") add(name, series);
    }
  };
  for (const Boundary* side : {&problem.west, &problem.east, &problem.south, &problem.north})
    add_side(*side, true);
  for (const auto& [side, from, to, boundary] : problem.openings) {
    text += fmt::format("opening {} {} {} {};", static_cast<int>(side), from, to,
                        static_cast<int>(boundary.kind));
    add_side(boundary, false);
  }
  for (const auto& [x, y, discharge] : problem.sources)
    add(fmt::format("source {} {}", x, y), discharge);
  if (!problem.rain.times.empty()) add("rain", problem.rain);
  if (scenario.rain_map) text += fmt::format("rain maps {};", problem.rain_maps.times);
  for (const auto& [name, plane] : scenario.ground) text += name + ";";
  for (const NamedLine& section : scenario.sections)
    text += fmt::format("section {};", section.points);
  for (const std::string& map : scenario.maps) {
    if (map != "max_depth") text += fmt::format("{} {};", map, scenario.flood_depth);
  }
  if (scenario.fields != field_names(problem.equation))
    text += fmt::format("fields {};", scenario.fields);
  if (scenario.timeline.date) add("date", scenario.timeline.date->utc());
  return scenario.compress ? text + "compress" : text;
}

std::vector<double> identity(const Scenario& scenario, const std::vector<double>& checksums) {
  std::vector<double> numbers = fingerprint(scenario);
  numbers.insert(numbers.end(), scenario.grid.origin.begin(), scenario.grid.origin.end());
  numbers.insert(numbers.end(), checksums.begin(), checksums.end());
  std::uint32_t sum = 0;
  for (const char letter : further_fingerprint(scenario)) sum = mixed(sum, letter);
  numbers.push_back(sum);
  return numbers;
}

[[noreturn]] void refuse_stranger(const std::filesystem::path& path) {
  reject("{} is no checkpoint of frit sim", path.string());
}
[[noreturn]] void refuse_changed(const std::filesystem::path& path) {
  reject("{} is from another scenario, or from this one before it was changed", path.string());
}
void require_precision(const std::filesystem::path& path, DType saved, DType precision) {
  if (saved != precision)
    reject("{} is from a run with --precision {}", path.string(), name_of(saved));
}

bool fits_version_1(const std::vector<double>& saved, const Scenario& scenario) {
  std::vector<double> numbers = fingerprint(scenario);
  for (const int axis : {y_axis, x_axis}) {
    // An ESRI raster's corner now comes through GDAL, which counts from the other one and rounds.
    const double origin = scenario.grid.origin.at(axis),
                 earlier = numbers.size() < saved.size() ? saved[numbers.size()] : NAN;
    numbers.push_back(std::abs(earlier - origin) < 1e-6 * scenario.grid.spacing(axis) ? earlier
                                                                                      : origin);
  }
  for (const auto& [name, plane] : scenario.initial) {
    if (name == "max_depth") continue;
    std::uint32_t sum = 2166136261;
    for (const Block& band : bands_of(scenario.grid.cells)) {
      for (const double value : plane(band)) sum = mixed(sum, value);
    }
    numbers.push_back(sum);
  }
  return numbers == saved && further_fingerprint(scenario).empty();
}

Checkpoint load_version_1(const std::filesystem::path& path, const Scenario& scenario,
                          DType precision) {
  NamedTensors arrays = load_arrays(path, Device("reference"));
  const auto take = [&](const std::string& name, std::int64_t size) {
    const auto entry = arrays.extract(name);
    if (!entry || (size != 0 && entry.mapped().size() != size)) refuse_stranger(path);
    return entry.mapped();
  };
  if (take("version", 1).item<std::int64_t>() != 1) refuse_stranger(path);
  if (!fits_version_1(take("scenario", 0).to_vector<double>(), scenario)) refuse_changed(path);
  const std::vector times = take("times", 3).to_vector<double>();
  const std::vector counts = take("counts", 4).to_vector<std::int64_t>();
  Checkpoint checkpoint{
      {}, {{times[0], times[1], counts[0], counts[1], times[2]}}, counts[2], counts[3]};
  for (const auto& [name, field] : arrays) {
    if (field.shape() != Shape{scenario.grid.cells[0], scenario.grid.cells[1]})
      refuse_stranger(path);
    require_precision(path, field.dtype(), precision);
    checkpoint.fields[name] = [values = field](const Block& block) {
      return values_in(values, values.data(), block);
    };
  }
  return checkpoint;
}

Planes saved_fields(const std::shared_ptr<const NetcdfFile>& file,
                    const std::filesystem::path& path, DType precision) {
  int variables = 0;
  file->call(nc_inq_nvars, &variables);
  Planes fields;
  for (int id = 0; id < variables; ++id) {
    std::array<char, NC_MAX_NAME + 1> name{};
    nc_type type = NC_NAT;
    int rank = 0;
    file->call(nc_inq_var, id, name.data(), &type, &rank, nullptr, nullptr);
    if (rank != 2) refuse_stranger(path);
    require_precision(path, type == NC_FLOAT ? f32 : f64, precision);
    fields[name.data()] = [file, id](const Block& block) {
      const std::vector<std::size_t> start(block.first.begin(), block.first.end()),
          count(block.extent.begin(), block.extent.end());
      std::vector<double> values(block.size());
      file->call(nc_get_vara_double, id, start.data(), count.data(), values.data());
      return values;
    };
  }
  return fields;
}

}  // namespace

double checksum_of(const std::vector<double>& values, Network& network) {
  const auto [first, extent] = network.block;
  std::uint32_t sum = 0;
  for (std::int64_t y = 0; y < extent[y_axis]; ++y) {
    for (std::int64_t x = 0; x < extent[x_axis]; ++x) {
      const auto place = static_cast<std::uint32_t>((first[y_axis] + y) * network.cells[x_axis] +
                                                    first[x_axis] + x);
      const double value = values[y * extent[x_axis] + x];
      sum += mixed(mixed(place * 2654435761U, std::isnan(value) ? NAN : value), 0);
    }
  }
  std::vector<std::int64_t> sums{sum};
  network.add_up(sums);
  return static_cast<std::uint32_t>(sums[0]);
}

void Checkpoint::save(const std::filesystem::path& path, const Scenario& scenario,
                      DType precision) const {
  const Clock& clock = progress.clock;
  const Books& books = progress.books.value();
  const auto whole = [](std::int64_t count) { return static_cast<double>(count); };
  const std::map<std::string, std::vector<double>> lists{
      {"version", {checkpoint_format}},
      {"scenario", identity(scenario, checksums)},
      {"times", {clock.target, clock.tick, clock.rate, start_time}},
      {"counts", {whole(clock.ticks_left), whole(clock.steps), whole(records), whole(samples)}},
      {"balance",
       {books.volume, books.soaked, books.until, books.supplied.rain, books.supplied.sources}},
      {"ledger", books.ledger}};
  const std::filesystem::path draft = path.string() + ".partial";
  {
    const NetcdfFile file(draft, NetcdfFile::Mode::create);
    file.call(nc_set_fill, NC_NOFILL, nullptr);
    for (const auto& [name, list] : lists)
      file.call(nc_put_att_double, NC_GLOBAL, name.c_str(), NC_DOUBLE, list.size(), list.data());
    std::array<int, 2> dimensions{};
    for (const int axis : {y_axis, x_axis})
      file.call(nc_def_dim, axis == y_axis ? "y" : "x",
                static_cast<std::size_t>(scenario.grid.cells.at(axis)), &dimensions.at(axis));
    std::map<std::string, int> ids;
    for (const auto& [name, plane] : fields)
      file.call(nc_def_var, name.c_str(), precision == f32 ? NC_FLOAT : NC_DOUBLE, 2,
                dimensions.data(), &ids[name]);
    file.call(nc_enddef);
    for (const auto& [name, plane] : fields)
      file.put_plane(ids.at(name), plane, scenario.grid.cells);
    file.call(nc_sync);
  }
  rename(draft, path);
}

Checkpoint Checkpoint::load(const std::filesystem::path& path, const Scenario& scenario,
                            DType precision, const std::vector<double>& checksums) {
  if (!is_netcdf(start_of(path))) return load_version_1(path, scenario, precision);
  const auto file = std::make_shared<const NetcdfFile>(path, NetcdfFile::Mode::read);
  const auto list = [&](const char* name, std::size_t size) {
    std::vector<double> values = file->numbers(NC_GLOBAL, name);
    if (values.size() != size) refuse_stranger(path);
    return values;
  };
  if (const double version = list("version", 1)[0]; version != checkpoint_format) {
    reject("{} has the format version {}, but this frit reads versions up to {}", path.string(),
           version, checkpoint_format);
  }
  if (file->numbers(NC_GLOBAL, "scenario") != identity(scenario, checksums)) refuse_changed(path);
  const std::vector times = list("times", 4), counts = list("counts", 4),
                    balance = list("balance", 5);
  const Planes fields = saved_fields(file, path, precision);
  // The library reads what is missing from a file as zeros.
  if (file_size(path) <
      fields.size() * size_of(precision) * scenario.grid.cells[0] * scenario.grid.cells[1])
    reject("{} is cut short", path.string());
  const Clock clock{times[0], times[1], std::llround(counts[0]), std::llround(counts[1]), times[2]};
  const Books books{balance[0],
                    balance[1],
                    balance[2],
                    {balance[3], balance[4]},
                    file->numbers(NC_GLOBAL, "ledger")};
  return {fields, {clock, books}, std::llround(counts[2]), std::llround(counts[3]), times[3]};
}

}  // namespace frit::sim
