#include "kernel/gpu/tiling.hpp"

#include <algorithm>

#include "kernel/gpu/shared_tile.hpp"

namespace frit::kernel::gpu {
namespace {

constexpr int element_bytes = 2;
constexpr int64_t reserved_bytes = 1024;  // of shared memory, by the system for each block
constexpr int64_t signal_bytes = 256;
constexpr int most_stages = 12;

constexpr std::array fields{std::pair("rows", &Tiling::rows),
                            std::pair("columns", &Tiling::columns),
                            std::pair("warpgroups", &Tiling::warpgroups),
                            std::pair("stages", &Tiling::stages),
                            std::pair("split", &Tiling::split),
                            std::pair("sharers", &Tiling::sharers),
                            std::pair("resident", &Tiling::resident)};

int64_t tiles_of(const Problem& problem, const Tiling& tiling) {
  return problem.batch * round_up(ceil_div(problem.rows, tiling.rows), tiling.sharers) *
         ceil_div(problem.columns, tiling.columns);
}

/// Gives the tiling as many stages as fit and help. False if it does not work for the problem.
bool complete(Tiling& tiling, const Problem& problem, const Target& target) {
  constexpr int other_registers = 32;
  const int64_t steps = ceil_div(problem.steps, tiling.split);
  const int64_t tiles = tiles_of(problem, tiling);
  const int64_t slots = int64_t{target.cores} * tiling.resident;
  if (tiling.split > 1 && tiles >= target.cores) return false;
  if (tiling.split > 1 && (!problem.fixed_depth || steps * (tiling.split - 1) >= problem.steps ||
                           tiles * tiling.split > slots || tiling.sums_per_thread() > 64)) {
    return false;
  }
  if (tiling.sharers > 1 && (tiling.split > 1 || tiles < target.cores / 2 || problem.steps < 4 ||
                             tiling.columns % 64 != 0 || problem.rows <= tiling.rows)) {
    return false;
  }
  if (problem.right_transposed && tiling.columns % (panel * tiling.sharers) != 0) return false;
  if (tiling.columns / 2 + other_registers >
      Roles::launch_registers(tiling.warpgroups, tiling.is_hungry(), tiling.resident)) {
    return false;
  }
  if (tiling.sums_per_thread() + other_registers >
      Roles::registers(tiling.warpgroups, tiling.is_hungry(), tiling.resident)) {
    return false;
  }
  const int64_t room = (target.shared_bytes + reserved_bytes) / tiling.resident - reserved_bytes -
                       signal_bytes - (tiling.split > 1 ? tiling.partial_size() * 4 : 0);
  const int64_t useful = steps * ceil_div(tiles, slots);
  const int64_t fitting = room / (int64_t{tiling.rows + tiling.columns} * panel * element_bytes);
  tiling.stages = static_cast<int>(std::min<int64_t>({fitting, useful, most_stages}));
  // A stage is released one step late, so a single one serves only a single step.
  return tiling.stages >= std::min<int64_t>(useful, steps > 2 ? 3 : 2) &&
         (problem.fixed_depth || tiling.stages > 1 || useful == 1);
}

/// Microseconds, from rates measured on an H200.
double estimate(const Problem& problem, const Tiling& tiling, const Target& target) {
  constexpr double products_per_us = 3.0e6;  // multiply-adds of one multiprocessor
  constexpr double bytes_per_us = 70e3;      // from L2 to one multiprocessor
  constexpr double instructions_per_us = 150e3;
  constexpr double round_trip = 0.75;
  constexpr double cluster_cost = 0.4;
  constexpr double exposed_launch = 0.7;

  const auto steps = static_cast<double>(ceil_div(problem.steps, tiling.split));
  const int64_t blocks = tiles_of(problem, tiling) * tiling.split;
  const int64_t cores = tiling.split > 2 ? target.cores * 9 / 10 : target.cores;
  const auto waves = static_cast<double>(ceil_div(blocks, cores));
  const double together = std::min<double>(waves, tiling.resident);
  const double area = tiling.rows * tiling.columns;
  const auto depth = static_cast<double>(std::min<int64_t>(round_up(problem.channels, 16), panel));
  const double shared_columns = tiling.sharers > 1 ? 0.85 * tiling.columns : tiling.columns;
  const double step =
      std::max({tiling.rows * std::max(tiling.columns, 64) * depth / products_per_us,
                (tiling.rows + shared_columns) * depth * element_bytes / bytes_per_us,
                steps > tiling.stages ? round_trip / (tiling.stages - 1) / together : 0.0});
  const double results = area / tiling.split;
  const double epilogue =
      std::max(results * (problem.epilogue_operations + 4) / instructions_per_us,
               results * problem.epilogue_bytes / (bytes_per_us / 2)) +
      0.3 / together;
  const double main = steps * step;
  double total = together > 1 ? waves * std::max(main, epilogue) + std::min(main, epilogue) +
                                    0.2 * waves * std::min(main, epilogue)
                              : waves * (main + epilogue);
  if (tiling.split > 1) total += cluster_cost + area * 4 / bytes_per_us * waves;
  if (tiling.resident == 1 && blocks > target.cores / 2) total += exposed_launch;
  return total;
}

}  // namespace

int Tiling::sums_per_thread() const { return rows * columns / (warpgroups * warpgroup_size); }

bool Tiling::is_hungry() const { return sums_per_thread() > 64 && warpgroups * resident > 1; }

void Tiling::save(ir::Kernel& kernel) const {
  for (const auto& [name, field] : fields) kernel.config[name] = this->*field;
}

Tiling Tiling::of(const ir::Kernel& kernel) {
  Tiling tiling;
  for (const auto& [name, field] : fields) tiling.*field = static_cast<int>(kernel.config.at(name));
  return tiling;
}

std::vector<Tiling> rank_tilings(const Problem& problem, const Target& target) {
  constexpr int most_sums = 128;
  std::vector<std::pair<double, Tiling>> ranked;
  const auto consider = [&](Tiling tiling) {
    for (tiling.resident = 1; tiling.resident <= 4; ++tiling.resident) {
      const bool is_needed =
          tiling.resident <= 2 ||
          tiles_of(problem, tiling) > int64_t{target.cores} * (tiling.resident - 1);
      if (is_needed && complete(tiling, problem, target)) {
        ranked.emplace_back(estimate(problem, tiling, target), tiling);
      }
    }
  };
  for (const auto& [rows, warpgroups] :
       {std::pair(64, 1), {128, 2}, {128, 1}, {192, 3}, {256, 2}}) {
    for (const int columns : {16, 32, 48, 64, 96, 128, 144, 160, 192, 256}) {
      Tiling tiling{.rows = rows, .columns = columns, .warpgroups = warpgroups};
      if (tiling.sums_per_thread() > most_sums) continue;
      if (rows > 64 && rows >= 2 * problem.rows) continue;
      if (columns > 64 && columns >= 2 * problem.columns) continue;
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        tiling.split = split;
        consider(tiling);
      }
      tiling.split = 1;
      tiling.sharers = 2;
      consider(tiling);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
  std::vector<Tiling> tilings;
  tilings.reserve(ranked.size());
  for (const auto& entry : ranked) tilings.push_back(entry.second);
  return tilings;
}

}  // namespace frit::kernel::gpu
