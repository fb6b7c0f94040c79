#pragma once

#include "netcdf_file.hpp"
#include "scenario.hpp"

namespace frit::sim {

/// A run's CF NetCDF file. What has been written is readable at any moment.
class Output {
 public:
  /// Replaces the file by one without records.
  static void create(const std::filesystem::path& path, const Scenario& scenario, DType precision);
  explicit Output(const std::filesystem::path& path) : file_(path, NetcdfFile::Mode::change) {}

  [[nodiscard]] std::int64_t records() const;
  void write_record(std::int64_t number, double time, const NamedTensors& fields,
                    const std::optional<WaterBalance>& balance);
  /// `values` has one number per gauge for each field.
  void write_sample(std::int64_t number, const std::map<std::string, std::vector<double>>& values);

 private:
  NetcdfFile file_;
};

/// A PNG picture of a field with north at the top, coloured from its least to its largest value.
void write_picture(const std::filesystem::path& path, const Tensor& field);

}  // namespace frit::sim
