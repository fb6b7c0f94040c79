#include "output.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {
namespace {

using Attributes = std::map<std::string, std::string>;

Attributes describe(const std::string& field) {
  static const std::map<std::string, std::array<const char*, 2>> meanings{
      {"h", {"water depth", "m"}},
      {"hu", {"discharge along x per unit width", "m2 s-1"}},
      {"hv", {"discharge along y per unit width", "m2 s-1"}},
      {"bed", {"height of the bed", "m"}},
      {"max_depth", {"largest water depth so far", "m"}},
      {"rho", {"density", "kg m-3"}},
      {"rho_u", {"momentum density along x", "kg m-2 s-1"}},
      {"rho_v", {"momentum density along y", "kg m-2 s-1"}},
      {"E", {"total energy density", "J m-3"}}};
  return {{"long_name", meanings.at(field)[0]}, {"units", meanings.at(field)[1]}};
}

struct BalanceTerm {
  const char *name, *meaning;
  double value;
};

std::array<BalanceTerm, 5> terms_of(const WaterBalance& water) {
  return {
      {{"water_stored", "volume of water in the domain", water.end},
       {"water_in", "volume that has come in as rain and through the sides", water.in},
       {"water_rain", "volume that has come in as rain", water.rain},
       {"water_out", "volume that has left through the sides", water.out},
       {"water_error", "change of the stored volume that is not accounted for", water.error()}}};
}

Attributes describe_time() {
  return {{"standard_name", "time"},
          {"long_name", "simulated time"},
          {"units", "seconds since 1970-01-01 00:00:00"},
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
      : file_(path, NetcdfFile::Mode::create),
        scenario_(scenario),
        type_(precision == f32 ? NC_FLOAT : NC_DOUBLE) {}

  void write() {
    const std::string source =
        fmt::format("frit {}, scheme {}", FRIT_VERSION, method_of(scenario_.problem.scheme).name);
    annotate(NC_GLOBAL,
             {{"Conventions", "CF-1.8"},
              {"title", scenario_.problem.equation == Equation::euler ? "Euler equations"
                                                                      : "Shallow-water equations"},
              {"source", source},
              {"history", "written by frit sim"}});
    const int time = dimension("time", NC_UNLIMITED);
    variable("time", NC_DOUBLE, {time}, describe_time());
    const int y = axis(y_axis), x = axis(x_axis);
    for (const std::string& field : field_names(scenario_.problem.equation))
      variable(field, type_, {time, y, x}, describe(field));
    if (scenario_.max_depth) variable("max_depth", type_, {y, x}, describe("max_depth"));
    if (scenario_.bed) bed({y, x});
    if (scenario_.problem.equation == Equation::shallow_water) {
      for (const BalanceTerm& term : terms_of({}))
        variable(term.name, NC_DOUBLE, {time}, {{"long_name", term.meaning}, {"units", "m3"}});
    }
    const std::string names = scenario_.gauges.empty() ? "" : gauges();
    file_.call(nc_enddef);
    for (const auto& [id, values] : contents_) file_.call(nc_put_var_double, id, values.data());
    if (const auto id = file_.find_variable("gauge_name"))
      file_.call(nc_put_var_text, *id, names.data());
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

  /// The bed is in f64, so that a run can go on from it with all its digits.
  void bed(const std::vector<int>& plane) {
    const double fill = NC_FILL_DOUBLE;
    const int id = variable("bed", NC_DOUBLE, plane, describe("bed"));
    const Source& shown = scenario_.initial.at("bed");
    std::vector<double>& heights = contents_[id];
    std::vector<double> inside;
    for (std::int64_t y = 0; y < scenario_.grid.cells[y_axis]; ++y) {
      for (std::int64_t x = 0; x < scenario_.grid.cells[x_axis]; ++x) {
        heights.push_back(std::isnan(shown(y, x)) ? fill : shown(y, x));
        inside.push_back(std::isnan(scenario_.bed(y, x)) ? 0 : 1);
      }
    }
    if (std::ranges::count(inside, 0) == 0) return;
    file_.call(nc_put_att_double, id, "_FillValue", NC_DOUBLE, std::size_t{1}, &fill);
    const Attributes meaning{{"long_name", "1 in the domain and 0 outside it"}, {"units", "1"}};
    contents_[variable("in_domain", NC_BYTE, plane, meaning)] = std::move(inside);
  }

  /// Returns the gauges' names, padded to one length.
  std::string gauges() {
    const int gauge = dimension("gauge", scenario_.gauges.size());
    const int time = dimension("gauge_time", scenario_.samples.size());
    std::vector<double>& times =
        contents_[variable("gauge_time", NC_DOUBLE, {time}, describe_time())];
    for (std::int64_t sample = 0; sample < scenario_.samples.size(); ++sample)
      times.push_back(scenario_.start_time + scenario_.samples.at(sample));
    for (const int along : {y_axis, x_axis}) {
      const std::string name = along == x_axis ? "x" : "y";
      Attributes attributes = describe_axis(name);
      attributes.erase("standard_name");
      std::vector<double>& places =
          contents_[variable("gauge_" + name, NC_DOUBLE, {gauge}, attributes)];
      for (const Gauge& one : scenario_.gauges)
        places.push_back(scenario_.grid.centre(along, one.cell.at(along)));
    }
    std::size_t longest = 1;
    for (const Gauge& one : scenario_.gauges) longest = std::max(longest, one.name.size());
    variable("gauge_name", NC_CHAR, {gauge, dimension("name_length", longest)},
             {{"long_name", "name of the gauge"}, {"_Encoding", "utf-8"}});
    for (const std::string& field : field_names(scenario_.problem.equation)) {
      Attributes attributes = describe(field);
      attributes["coordinates"] = "gauge_name gauge_y gauge_x";
      const double fill = NC_FILL_DOUBLE;
      file_.call(nc_put_att_double, variable("gauge_" + field, type_, {gauge, time}, attributes),
                 "_FillValue", type_, std::size_t{1}, &fill);
    }
    std::string names;
    for (const Gauge& one : scenario_.gauges)
      names += one.name + std::string(longest - one.name.size(), '\0');
    return names;
  }

  NetcdfFile file_;
  const Scenario& scenario_;
  nc_type type_;
  std::map<int, std::vector<double>> contents_;
};

}  // namespace

void Output::create(const std::filesystem::path& path, const Scenario& scenario, DType precision) {
  const std::filesystem::path draft = path.string() + ".partial";
  try {
    Definition(draft, scenario, precision).write();
    rename(draft, path);
  } catch (...) {
    std::error_code ignored;
    remove(draft, ignored);
    throw;
  }
}

std::int64_t Output::records() const {
  int time = 0;
  std::size_t length = 0;
  file_.call(nc_inq_unlimdim, &time);
  file_.call(nc_inq_dimlen, time, &length);
  return static_cast<std::int64_t>(length);
}

void Output::write_record(std::int64_t number, double time, const NamedTensors& fields,
                          const std::optional<WaterBalance>& balance) {
  // Every value of a record is written, so filling it first would only double the work.
  file_.call(nc_set_fill, NC_NOFILL, nullptr);
  const std::array<std::size_t, 3> start{static_cast<std::size_t>(number), 0, 0};
  std::vector<std::byte> bytes;
  for (const auto& [name, field] : fields) {
    bytes.resize(field.size() * size_of(field.dtype()));
    field.read(bytes.data(), field.dtype());
    const std::array<std::size_t, 3> count{1, static_cast<std::size_t>(field.shape()[0]),
                                           static_cast<std::size_t>(field.shape()[1])};
    const int skipped = name == "max_depth" ? 1 : 0;
    file_.call(nc_put_vara, file_.find_variable(name).value_or(-1), &start.at(skipped),
               &count.at(skipped), bytes.data());
  }
  for (const BalanceTerm& term : terms_of(balance.value_or(WaterBalance{}))) {
    // A gas has no such variables, nor has the output that goes with a checkpoint of version 1.
    if (const auto id = file_.find_variable(term.name))
      file_.call(nc_put_var1_double, *id, start.data(), &term.value);
  }
  file_.call(nc_put_var1_double, file_.find_variable("time").value_or(-1), start.data(), &time);
  file_.call(nc_sync);  // only now does the header count the record
}

void Output::write_sample(std::int64_t number,
                          const std::map<std::string, std::vector<double>>& values) {
  for (const auto& [name, numbers] : values) {
    const std::array<std::size_t, 2> start{0, static_cast<std::size_t>(number)},
        count{numbers.size(), 1};
    file_.call(nc_put_vara_double, file_.find_variable("gauge_" + name).value_or(-1), start.data(),
               count.data(), numbers.data());
  }
  file_.call(nc_sync);
}

}  // namespace frit::sim
