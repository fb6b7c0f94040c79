#include "output.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {
namespace {

using Attributes = std::map<std::string, std::string>;

struct BalanceTerm {
  const char *name, *meaning;
  double value;
};

std::array<BalanceTerm, 6> terms_of(const WaterBalance& water) {
  return {
      {{"water_stored", "volume of water in the domain", water.end},
       {"water_in", "volume that has come in as rain, from sources and through the sides",
        water.in},
       {"water_rain", "volume that has come in as rain", water.rain},
       {"water_out", "volume that has left through the sides and into the ground", water.out},
       {"water_infiltration", "volume that has gone into the ground", water.infiltration},
       {"water_error", "change of the stored volume that is not accounted for", water.error()}}};
}

/// Of a map that has no value where it never flooded.
std::optional<double> fill_of(const std::string& map) {
  return map == "max_level" || map == "arrival_time" ? std::optional(NC_FILL_DOUBLE) : std::nullopt;
}

Attributes describe_time(const Timeline& timeline) {
  return {{"standard_name", "time"},
          {"long_name", "simulated time"},
          {"units", "seconds since " + format_date(timeline.date.value_or(Date()).utc())},
          {"calendar", "standard"},
          {"axis", "T"}};
}

Attributes describe_axis(const std::string& name) {
  return {{"standard_name", "projection_" + name + "_coordinate"},
          {"long_name", name + " of the cell's centre"},
          {"units", "m"}};
}

class Definition {
 public:
  Definition(const std::filesystem::path& path, const Scenario& scenario, DType precision)
      : file_(path,
              scenario.compress ? NetcdfFile::Mode::create_compressed : NetcdfFile::Mode::create),
        scenario_(scenario),
        type_(precision == f32 ? NC_FLOAT : NC_DOUBLE) {}

  void write(const Planes& ground) {
    const std::string source =
        fmt::format("frit {}, scheme {}", FRIT_VERSION, method_of(scenario_.problem.scheme).name);
    annotate(NC_GLOBAL,
             {{"Conventions", "CF-1.8"},
              {"title", scenario_.problem.equation == Equation::euler ? "Euler equations"
                                                                      : "Shallow-water equations"},
              {"source", source},
              {"history", "written by frit sim"}});
    const int time = dimension("time", NC_UNLIMITED);
    variable("time", NC_DOUBLE, {time}, describe_time(scenario_.timeline));
    const int y = axis(y_axis), x = axis(x_axis);
    const std::string& system = scenario_.grid.system;
    if (!system.empty())
      variable("crs", NC_INT, {},
               {{"long_name", "coordinate system"}, {"crs_wkt", system}, {"spatial_ref", system}});
    for (const std::string& field : scenario_.fields)
      plane(field, type_, {time, y, x}, describe_field(field), {});
    for (const std::string& map : scenario_.maps)
      plane(map, type_, {y, x}, describe_field(map), fill_of(map));
    const std::optional<double> gap =
        ground.contains("in_domain") ? std::optional(NC_FILL_DOUBLE) : std::nullopt;
    // The bed is in f64, so that a run can go on from it with all its digits.
    if (ground.contains("bed")) plane("bed", NC_DOUBLE, {y, x}, describe_field("bed"), gap);
    if (gap)
      plane("in_domain", NC_BYTE, {y, x},
            {{"long_name", "1 in the domain and 0 outside it"}, {"units", "1"}}, {});
    if (scenario_.problem.equation == Equation::shallow_water) {
      for (const BalanceTerm& term : terms_of({}))
        variable(term.name, NC_DOUBLE, {time}, {{"long_name", term.meaning}, {"units", "m3"}});
    }
    if (scenario_.samples.size() > 0) samples();
    file_.call(nc_enddef);
    for (const auto& [id, values] : contents_) file_.call(nc_put_var_double, id, values.data());
    for (const auto& [id, text] : texts_) file_.call(nc_put_var_text, id, text.data());
    for (const auto& [name, values] : ground)
      file_.put_plane(file_.find_variable(name).value_or(-1), values, scenario_.grid.cells, {},
                      gap);
    file_.call(nc_sync);
  }

 private:
  int dimension(const std::string& name, std::size_t length) {
    int id = 0;
    file_.call(nc_def_dim, name.c_str(), length, &id);
    return id;
  }

  void annotate(int id, const Attributes& attributes) {
    for (const auto& [name, text] : attributes)
      file_.call(nc_put_att_text, id, name.c_str(), text.size(), text.data());
  }

  int variable(const std::string& name, nc_type type, const std::vector<int>& dimensions,
               const Attributes& attributes) {
    int id = 0;
    file_.call(nc_def_var, name.c_str(), type, static_cast<int>(dimensions.size()),
               dimensions.data(), &id);
    annotate(id, attributes);
    return id;
  }

  int axis(int along) {
    const std::string name = along == x_axis ? "x" : "y";
    const int id = dimension(name, scenario_.grid.cells.at(along));
    Attributes attributes = describe_axis(name);
    attributes["axis"] = along == x_axis ? "X" : "Y";
    std::vector<double>& centres = contents_[variable(name, NC_DOUBLE, {id}, attributes)];
    for (std::int64_t cell = 0; cell < scenario_.grid.cells.at(along); ++cell)
      centres.push_back(scenario_.grid.centre(along, cell));
    return id;
  }

  void plane(const std::string& name, nc_type type, const std::vector<int>& dimensions,
             Attributes attributes, std::optional<double> fill) {
    if (!scenario_.grid.system.empty()) attributes["grid_mapping"] = "crs";
    const int id = variable(name, type, dimensions, attributes);
    if (fill) file_.call(nc_put_att_double, id, "_FillValue", type, std::size_t{1}, &*fill);
    if (!scenario_.compress) return;
    // A chunk is what is written at once.
    const auto [rows, columns] = bands_of(scenario_.grid.cells)[0].extent;
    const std::array<std::size_t, 3> chunk{1, static_cast<std::size_t>(rows),
                                           static_cast<std::size_t>(columns)};
    file_.call(nc_def_var_chunking, id, NC_CHUNKED, &chunk.at(chunk.size() - dimensions.size()));
    file_.call(nc_def_var_deflate, id, 1, 1, 1);
  }

  /// Defines the dimension of some named things, and their names.
  template <class Named>
  int named(const std::string& kind, const std::string& length, const std::vector<Named>& things) {
    const int id = dimension(kind, things.size());
    std::size_t longest = 1;
    for (const Named& one : things) longest = std::max(longest, one.name.size());
    std::string& names =
        texts_[variable(kind + "_name", NC_CHAR, {id, dimension(length, longest)},
                        {{"long_name", "name of the " + kind}, {"_Encoding", "utf-8"}})];
    for (const Named& one : things)
      names += one.name + std::string(longest - one.name.size(), '\0');
    return id;
  }

  void sampled(const std::string& name, nc_type type, const std::vector<int>& dimensions,
               const Attributes& attributes) {
    const double fill = NC_FILL_DOUBLE;
    file_.call(nc_put_att_double, variable(name, type, dimensions, attributes), "_FillValue", type,
               std::size_t{1}, &fill);
  }

  void samples() {
    const int time = dimension("gauge_time", scenario_.samples.size());
    std::vector<double>& times =
        contents_[variable("gauge_time", NC_DOUBLE, {time}, describe_time(scenario_.timeline))];
    for (std::int64_t sample = 0; sample < scenario_.samples.size(); ++sample)
      times.push_back(scenario_.timeline.start + scenario_.samples.at(sample));
    if (!scenario_.gauges.empty()) gauges(time);
    if (scenario_.sections.empty()) return;
    sampled("section_discharge", NC_DOUBLE,
            {named("section", "section_name_length", scenario_.sections), time},
            {{"long_name", "discharge through the section"},
             {"units", "m3 s-1"},
             {"coordinates", "section_name"}});
  }

  void gauges(int time) {
    const int gauge = named("gauge", "name_length", scenario_.gauges);
    for (const int along : {y_axis, x_axis}) {
      const std::string name = along == x_axis ? "x" : "y";
      Attributes attributes = describe_axis(name);
      attributes.erase("standard_name");
      std::vector<double>& places =
          contents_[variable("gauge_" + name, NC_DOUBLE, {gauge}, attributes)];
      for (const Gauge& one : scenario_.gauges)
        places.push_back(scenario_.grid.centre(along, one.cell.at(along)));
    }
    for (const std::string& field : field_names(scenario_.problem.equation)) {
      Attributes attributes = describe_field(field);
      attributes["coordinates"] = "gauge_name gauge_y gauge_x";
      sampled("gauge_" + field, type_, {gauge, time}, attributes);
    }
  }

  NetcdfFile file_;
  const Scenario& scenario_;
  nc_type type_;
  std::map<int, std::vector<double>> contents_;
  std::map<int, std::string> texts_;
};

}  // namespace

Attributes describe_field(const std::string& field) {
  static const std::map<std::string, std::array<const char*, 2>> meanings{
      {"h", {"water depth", "m"}},
      {"hu", {"discharge along x per unit width", "m2 s-1"}},
      {"hv", {"discharge along y per unit width", "m2 s-1"}},
      {"bed", {"height of the bed", "m"}},
      {"max_depth", {"largest water depth so far", "m"}},
      {"max_level", {"highest water level so far", "m"}},
      {"max_speed", {"largest speed so far", "m s-1"}},
      {"max_hazard", {"largest depth times (speed + 0.5 m/s) so far", "m2 s-1"}},
      {"arrival_time", {"time at which the cell was first flooded", "s"}},
      {"infiltration", {"depth of water that has soaked in so far", "m"}},
      {"rho", {"density", "kg m-3"}},
      {"rho_u", {"momentum density along x", "kg m-2 s-1"}},
      {"rho_v", {"momentum density along y", "kg m-2 s-1"}},
      {"E", {"total energy density", "J m-3"}}};
  return {{"long_name", meanings.at(field)[0]}, {"units", meanings.at(field)[1]}};
}

void Output::create(const std::filesystem::path& path, const Scenario& scenario, DType precision,
                    const Planes& ground) {
  const std::filesystem::path draft = path.string() + ".partial";
  try {
    Definition(draft, scenario, precision).write(ground);
    rename(draft, path);
  } catch (...) {
    std::error_code ignored;
    remove(draft, ignored);
    throw;
  }
}

Output::Output(const std::filesystem::path& path, const Scenario& scenario)
    : file_(path, NetcdfFile::Mode::change), scenario_(scenario) {
  // The library looks at a variable on its first use, and on another thread HDF5 would print about
  // it.
  int variables = 0;
  file_.call(nc_inq_nvars, &variables);
  for (int id = 0, attributes = 0; id < variables; ++id)
    file_.call(nc_inq_varnatts, id, &attributes);
}

std::int64_t Output::records() const {
  int time = 0;
  std::size_t length = 0;
  file_.call(nc_inq_unlimdim, &time);
  file_.call(nc_inq_dimlen, time, &length);
  return static_cast<std::int64_t>(length);
}

void Output::write_record(std::int64_t number, double time, const Planes& fields,
                          const std::optional<WaterBalance>& balance) {
  // Every value of a record is written, so filling it first would only double the work.
  if (!scenario_.compress) file_.call(nc_set_fill, NC_NOFILL, nullptr);
  const std::array start{static_cast<std::size_t>(number)};
  const auto id_of = [&](const std::string& name) {
    return file_.find_variable(name).value_or(-1);
  };
  for (const std::string& field : scenario_.fields)
    file_.put_plane(id_of(field), fields.at(field), scenario_.grid.cells, number);
  for (const std::string& map : scenario_.maps)
    file_.put_plane(id_of(map), fields.at(map), scenario_.grid.cells, {}, fill_of(map));
  for (const BalanceTerm& term : terms_of(balance.value_or(WaterBalance{}))) {
    // A gas has no such variables, nor has the output that goes with a checkpoint of version 1.
    if (const auto id = file_.find_variable(term.name))
      file_.call(nc_put_var1_double, *id, start.data(), &term.value);
  }
  file_.call(nc_put_var1_double, id_of("time"), start.data(), &time);
  file_.call(nc_sync);  // only now does the header count the record
}

void Output::write_sample(std::int64_t number,
                          const std::map<std::string, std::vector<double>>& values) {
  for (const auto& [name, numbers] : values) {
    const std::array<std::size_t, 2> start{0, static_cast<std::size_t>(number)},
        count{numbers.size(), 1};
    file_.call(nc_put_vara_double, file_.find_variable(name).value_or(-1), start.data(),
               count.data(), numbers.data());
  }
  file_.call(nc_sync);
}

}  // namespace frit::sim
