#include "netcdf_file.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {

void NetcdfFile::put_plane(int variable, const Plane& plane,
                           const std::array<std::int64_t, 2>& cells,
                           std::optional<std::size_t> record, std::optional<double> fill) const {
  nc_type type = NC_NAT;
  call(nc_inq_vartype, variable, &type);
  const int skipped = record ? 0 : 1;
  for (const Block& band : bands_of(cells)) {
    std::vector<double> values = plane(band);
    if (fill)
      std::ranges::replace_if(
          values, [](double value) { return std::isnan(value); }, *fill);
    const std::array<std::size_t, 3> start{record.value_or(0),
                                           static_cast<std::size_t>(band.first[y_axis]), 0};
    const std::array<std::size_t, 3> count{1, static_cast<std::size_t>(band.extent[y_axis]),
                                           static_cast<std::size_t>(band.extent[x_axis])};
    if (type != NC_FLOAT) {
      call(nc_put_vara_double, variable, &start.at(skipped), &count.at(skipped), values.data());
      continue;
    }
    // The library would refuse to convert an infinity.
    const std::vector<float> narrow(values.begin(), values.end());
    call(nc_put_vara_float, variable, &start.at(skipped), &count.at(skipped), narrow.data());
  }
}

}  // namespace frit::sim
