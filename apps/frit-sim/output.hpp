#pragma once

#include "netcdf_file.hpp"
#include "scenario.hpp"

namespace frit::sim {

/// A run's CF NetCDF file. Unless it is compressed, what has been written is readable at any
/// moment.
class Output {
 public:
  /// Replaces the file by one without records. `ground` has the bed as it is shown, if there is
  /// one, and "in_domain" if some cells are not.
  static void create(const std::filesystem::path& path, const Scenario& scenario, DType precision,
                     const Planes& ground);
  Output(const std::filesystem::path& path, const Scenario& scenario);

  [[nodiscard]] std::int64_t records() const;
  /// It also brings the maps up to date.
  void write_record(std::int64_t number, double time, const Planes& fields,
                    const std::optional<WaterBalance>& balance);
  /// `values` has one number for each gauge or section, by the name of the variable.
  void write_sample(std::int64_t number, const std::map<std::string, std::vector<double>>& values);

 private:
  NetcdfFile file_;
  const Scenario& scenario_;
};

/// A field's "long_name" and "units".
std::map<std::string, std::string> describe_field(const std::string& field);

/// A file beside the output: "flood_max_depth.tif" for "flood.nc" and "max_depth.tif".
inline std::filesystem::path beside(const std::filesystem::path& output,
                                    const std::string& ending) {
  return output.parent_path() / (output.stem().string() + "_" + ending);
}

}  // namespace frit::sim
