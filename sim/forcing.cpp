#include "forcing.hpp"

#include "domain.hpp"

namespace frit::sim {

Forcing::Forcing(Setup& setup, Network& network)
    : setup_(setup), network_(network), columns_(rain_column) {
  columns_.push_back({setup.problem.rain, "rain"});
  place_sources();
  for (Stretch& stretch : setup.stretches) {
    for (const auto& [name, series] : stretch.boundary.values) {
      const bool is_total = name == "discharge";
      stretch.series[is_total ? discharge_name(stretch.axis) : name] =
          static_cast<int>(columns_.size());
      columns_.push_back({series, fmt::format("{} at {}", name, stretch.name),
                          is_total ? (1 - 2 * stretch.end) / stretch.width : 1});
    }
  }
  std::vector<std::int64_t> inside{std::count(setup.inside.begin(), setup.inside.end(), true)};
  network.add_up(inside);
  domain_cells_ = static_cast<double>(inside[0]);
}

void Forcing::place_sources() {
  const std::vector<PointSource>& sources = setup_.problem.sources;
  std::vector<std::int64_t> in_domain;
  for (const auto& [x, y, discharge] : sources) {
    const std::string name = fmt::format("sources[{}]", in_domain.size());
    std::array<std::int64_t, 2> cell{};
    for (const int axis : {y_axis, x_axis}) {
      const double place = place_in_cells(setup_, axis, axis == x_axis ? x : y, name);
      cell.at(axis) = std::min(static_cast<std::int64_t>(place), network_.cells.at(axis) - 1);
    }
    const std::optional<std::int64_t> own = setup_.block.position_of(cell);
    in_domain.push_back(own && setup_.inside[*own] ? 1 : 0);
    wells_[cell].push_back(static_cast<int>(columns_.size()));
    columns_.push_back({discharge, "the discharge of " + name, 1 / setup_.cell_area()});
  }
  network_.add_up(in_domain);
  for (std::size_t i = 0; i < sources.size(); ++i) {
    if (in_domain[i] != 0) continue;
    reject("sources[{}], at x = {}, y = {}, lies in a cell outside the domain", i, sources[i].x,
           sources[i].y);
  }
}

int Forcing::source_column(std::size_t number) const {
  if (number >= setup_.problem.sources.size())
    reject("there is no source {}; the problem has {}", number, setup_.problem.sources.size());
  return rain_column + 1 + static_cast<int>(number);
}

void Forcing::replace(int column, const Series& series) { columns_.at(column).series = series; }

void Forcing::require_cover(double from, double to) const {
  const auto check = [&](const std::vector<double>& times, std::string_view name) {
    if (times.empty() || !(is_past(times.front(), from) || is_past(to, times.back()))) return;
    reject("{} runs from the time {} to {}, but is needed from {} to {}", name, times.front(),
           times.back(), from, to);
  };
  for (const Column& column : columns_) check(column.series.times, column.name);
  check(setup_.problem.rain_maps.times, "the rain");
}

double Forcing::next_row(double time) const {
  const auto next_in = [&](const std::vector<double>& times) {
    const auto row = std::ranges::upper_bound(times, time);
    return row == times.end() ? INFINITY : *row;
  };
  double next = next_in(setup_.problem.rain_maps.times);
  for (const Column& column : columns_) next = std::min(next, next_in(column.series.times));
  return next;
}

Trend Forcing::trend(int column, double time) const {
  const Trend given = line_at(columns_[column].series, time);
  return {given.value * columns_[column].scale, given.slope * columns_[column].scale};
}

const Forcing::RainMap& Forcing::rain_map(std::size_t number) {
  if (maps_.contains(number)) return maps_.at(number);
  const RainMaps& rain = setup_.problem.rain_maps;
  const std::vector<double> rates = checked_map(
      setup_, rain.map(number), fmt::format("the rain of the time {}", rain.times[number]));
  return maps_[number] = {upload(rates, setup_.shape(), setup_.options), network_.total(rates),
                          network_.largest(std::ranges::max(rates))};
}

Fields Forcing::planes() {
  const SolverOptions& options = setup_.options;
  const std::vector<double>& times = setup_.problem.rain_maps.times;
  if (times.empty() && wells_.empty()) return {};
  Fields planes(2, zeros(setup_.shape(), options.precision, options.device));
  if (!times.empty()) {
    const std::size_t row = row_after(times, end_);
    std::erase_if(maps_, [&](const auto& entry) { return entry.first + 1 < row; });
    const RainMap &early = rain_map(row - 1), &late = rain_map(row);
    const double share = share_of(times, row, end_), pace = 1 / (times[row] - times[row - 1]);
    map_total_ = {std::lerp(early.total, late.total, share), (late.total - early.total) * pace};
    map_peak_ = {std::lerp(early.peak, late.peak, share), (late.peak - early.peak) * pace};
    const Tensor change = late.rates - early.rates;
    planes = {early.rates + upload({share}, {}, options) * change,
              upload({pace}, {}, options) * change};
  }
  std::vector<std::int64_t> places;
  std::array<std::vector<double>, 2> added;
  for (const auto& [cell, columns] : wells_) {
    const std::optional<std::int64_t> own = setup_.block.position_of(cell);
    if (!own) continue;
    places.push_back(*own);
    for (std::vector<double>& values : added) values.push_back(0);
    for (const int column : columns) {
      added[0].back() += trend(column, end_).value;
      added[1].back() += trend(column, end_).slope;
    }
  }
  for (std::size_t i = 0; i < planes.size() && !places.empty(); ++i) {
    const Tensor values = upload(added.at(i), {std::ssize(places)}, options);
    planes[i] = reshape(put_along_axis(reshape(planes[i], {-1}), tensor(places, options.device),
                                       values, 0, Combine::add, IndexMode::fill),
                        setup_.shape());
  }
  eval(planes);
  return planes;
}

double Forcing::least_rate(double before) const {
  const auto at = [&](int column) { return trend(column, end_).before(before); };
  double strongest = 0;
  for (const auto& [cell, columns] : wells_) {
    double rate = 0;
    for (const int column : columns) rate += at(column);
    strongest = std::max(strongest, rate);
  }
  const double supply = at(rain_column) + map_peak_.before(before) + strongest;
  const double finest = std::ranges::min(setup_.spacing);
  // At this speed, a wave on the water that is added in one step crosses one cell in that step.
  double speed = std::cbrt(Law(setup_.problem).gravity() * std::max(supply, 0.0) * finest);
  for (const Stretch& stretch : setup_.stretches) {
    std::map<std::string, double> values;
    for (const auto& [name, column] : stretch.series) values[name] = at(column);
    speed = std::max(speed, arriving_speed(setup_.problem, values, setup_.lowest_bed));
  }
  return speed / finest;
}

Fields Forcing::leg(double end, double duration) {
  end_ = end;
  Fields tensors = planes();
  std::vector<Trend> trends{{end, 1}, {std::max(least_rate(0), least_rate(duration))}};
  for (int column = rain_column; column < std::ssize(columns_); ++column)
    trends.push_back(trend(column, end));
  std::vector<double> table;
  for (const Trend& one : trends) table.push_back(one.value);
  for (const Trend& one : trends) table.push_back(lost_in(setup_.options.precision, one.value));
  for (const Trend& one : trends) table.push_back(one.slope);
  tensors.insert(tensors.begin(), upload(table, {slope + 1, std::ssize(trends)}, setup_.options));
  return tensors;
}

Forcing::Supplied Forcing::supplied(double from, double to) const {
  const double before = end_ - (from + to) / 2, duration = to - from, area = setup_.cell_area();
  Supplied volumes{trend(rain_column, end_).before(before) * duration * domain_cells_ * area +
                   map_total_.before(before) * duration * area};
  for (std::size_t i = 0; i < setup_.problem.sources.size(); ++i)
    volumes.sources += trend(source_column(i), end_).before(before) * duration * area;
  return volumes;
}

}  // namespace frit::sim
