#include "schedule/gpu/tiling.hpp"

#include <algorithm>
#include <cmath>

#include "schedule/gpu/shared_tile.hpp"

namespace frit::schedule::gpu {
namespace {

constexpr int64_t reserved_bytes = 1024;  // of shared memory, by the system for each block
constexpr int64_t signal_bytes = 256;
constexpr int most_slots = 12;

int64_t tiles_of(const Problem& problem, const Tiling& tiling) {
  return problem.batch * round_up(ceil_div(problem.rows, tiling.rows), tiling.sharers) *
         ceil_div(problem.columns, tiling.columns);
}

/// Gives the tiling as many slots as fit and help. False if it does not work for the problem.
bool complete(Tiling& tiling, const Problem& problem, const Target& target) {
  constexpr int other_registers = 32;
  const int64_t steps = ceil_div(problem.steps, tiling.split);
  const int64_t tiles = tiles_of(problem, tiling);
  const int64_t capacity = int64_t{target.cores} * tiling.resident;
  if (tiling.split > 1 && tiles >= target.cores) return false;
  // Turns hide arithmetic. Where an epilogue only moves memory, they measured slower.
  constexpr int heavy_epilogue = 12;
  if (tiling.teams > 1 && (tiling.resident > 1 || tiling.promotes || tiles <= target.cores ||
                           tiling.warpgroups > 2 || problem.epilogue_operations < heavy_epilogue))
    return false;
  if (tiling.split > 1 && (!problem.fixed_depth || steps * (tiling.split - 1) >= problem.steps ||
                           tiles * tiling.split > capacity || tiling.sums_per_thread() > 64)) {
    return false;
  }
  if (tiling.sharers > 1 && (tiling.split > 1 || tiles < target.cores / 2 || problem.steps < 4 ||
                             tiling.columns % 64 != 0 || problem.rows <= tiling.rows)) {
    return false;
  }
  if (problem.products > 1 &&
      (tiling.split > 1 ||
       tiling.columns % (quad * chunk * problem.products * tiling.sharers) != 0))
    return false;
  if (problem.right_transposed && tiling.columns % (panel * tiling.sharers) != 0) return false;
  if (problem.right_transposed && tiling.product_columns() % panel != 0) return false;
  if (tiling.product_columns() / 2 + other_registers >
      Roles::launch_registers(tiling.consumers(), tiling.reallocates_registers(),
                              tiling.resident)) {
    return false;
  }
  if (tiling.sum_registers() + other_registers >
      Roles::registers(tiling.consumers(), tiling.reallocates_registers(), tiling.resident)) {
    return false;
  }
  const int64_t room = (target.shared_bytes + reserved_bytes) / tiling.resident - reserved_bytes -
                       signal_bytes - (tiling.split > 1 ? tiling.partial_size() * 4 : 0);
  const int64_t useful = steps * tiling.parts * ceil_div(tiles, capacity);
  const int64_t fitting =
      room / (int64_t{tiling.rows + tiling.columns} * tiling.width * half_bytes);
  tiling.slots = static_cast<int>(std::min<int64_t>({fitting, useful, most_slots}));
  // A step begins with all its parts at once. With one slot to spare, the next step's come late.
  if (tiling.parts > 1) return tiling.slots >= std::min<int64_t>(useful, tiling.parts + 2);
  // A slot is released one step late, so a single one serves only a single step.
  return tiling.slots >= std::min<int64_t>(useful, steps > 2 ? 3 : 2) &&
         (problem.fixed_depth || tiling.slots > 1 || useful == 1);
}

// The cost formula. Its constants were fitted to the times of about 30 tilings each of 48 products
// and convolutions on Hopper. Times are in microseconds, and rates are of one multiprocessor.
constexpr double products_per_us = 4.24e6;
constexpr double left_read_columns = 21;  // reading the left tile takes as long as these do
constexpr double operand_bytes_per_us = 1.27e5;
constexpr double multicast_share = 0.73;  // of the cost of copying the right tile alone
constexpr double promotion_wait = 0.5;    // of a step, unless other warpgroups multiply meanwhile
constexpr double copy_latency = 1;
constexpr double step_cost = 0.0088;
constexpr double operations_per_us = 2.06e5;
constexpr double fixed_operations = 1.6;
constexpr double lone_warp_stalls = 2.2;  // per operation, with no other warp to hide them
constexpr double result_bytes_per_us = 7.65e4;
constexpr double tile_cost = 0.27;
constexpr double late_load_cost = 1.5;   // where no registers are left to load a residual early
constexpr double unhidden_share = 0.81;  // of the shorter phase, when blocks overlap
constexpr double split_cost = 0.25;
constexpr double partial_bytes_per_us = 1.63e4;
constexpr double multicast_cost = 0.41;
constexpr double exposed_launch = 0.22;  // where the next kernel has no room to start early
constexpr double crowding = 0.19;        // small clusters may land on one multiprocessor

/// A maximum that counts the runners-up a little, as limits that are close get in each other's way.
double soft_maximum(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time;
  return std::sqrt(std::sqrt(sum));
}

/// One panel of depth of one tile. Its copies are awaited only if the ring is too short for all.
double step_time(const Problem& problem, const Tiling& tiling, bool awaits, double together) {
  const auto depth = std::min<int64_t>(round_up(problem.channels, instruction_depth), tiling.width);
  const double copied = tiling.rows + tiling.columns * (tiling.sharers > 1 ? multicast_share : 1);
  const int pieces = tiling.columns / tiling.product_columns();
  const double parts = tiling.parts, terms = parts * (parts + 1) / 2;
  const double waiting =
      tiling.promotes ? 1 + promotion_wait * parts / terms / (tiling.warpgroups * together) : 1;
  const double in_flight = std::max(tiling.slots - terms / parts, 1.0);
  return parts * step_cost +
         soft_maximum({terms * static_cast<double>(tiling.rows * depth) * waiting *
                           (tiling.columns + pieces * left_read_columns) / products_per_us,
                       parts * copied * tiling.width * half_bytes / operand_bytes_per_us,
                       awaits ? parts * copy_latency / in_flight / together : 0});
}

double epilogue_time(const Problem& problem, const Tiling& tiling, double together) {
  const double stalls = lone_warp_stalls / (tiling.warpgroups * together);
  const double per_result =
      (problem.epilogue_operations + fixed_operations) * (1 + stalls) / operations_per_us +
      problem.epilogue_bytes / result_bytes_per_us;
  const double wanted = tiling.sums_per_thread() * problem.loaded_bytes / 4.0 / tiling.split;
  const double late = wanted > 0 ? std::clamp(1 - tiling.spare_registers() / wanted, 0.0, 1.0) : 0;
  return per_result * tiling.rows * tiling.columns / tiling.split +
         (tile_cost + late * late_load_cost) / together;
}

double estimate(const Problem& problem, const Tiling& tiling, const Target& target) {
  const int64_t steps = ceil_div(problem.steps, tiling.split);
  const int64_t blocks = tiles_of(problem, tiling) * tiling.split;
  // A cluster stays within one group of multiprocessors, so large ones leave some idle.
  const int64_t cores = tiling.split > 2 ? std::max(target.cores * 9 / 10, 1) : target.cores;
  const int64_t turns = ceil_div(std::max<int64_t>(blocks, 1), cores);
  const auto together = static_cast<double>(std::min<int64_t>(turns, tiling.resident));
  auto waves = static_cast<double>(turns);
  if (tiling.resident > 1 && tiling.split * tiling.sharers > 1 && turns == 1) {
    waves += crowding * static_cast<double>(blocks) / static_cast<double>(cores);
  }
  const bool awaits = steps * tiling.parts * ceil_div(turns, tiling.resident) > tiling.slots;
  const double products = static_cast<double>(steps) * step_time(problem, tiling, awaits, together);
  const double epilogue = epilogue_time(problem, tiling, together);
  const double shorter = std::min(products, epilogue);
  double total = waves * (products + epilogue);
  if (tiling.teams > 1) {
    const double pace = soft_maximum({products, epilogue_time(problem, tiling, tiling.teams)});
    total =
        products + epilogue + (waves - 1) * std::max(pace, (products + epilogue) / tiling.teams);
  }
  if (together > 1) total -= (1 - unhidden_share) * (waves - 1) * shorter;
  if (tiling.split > 1) {
    total +=
        split_cost + waves * tiling.rows * tiling.columns * sizeof(float) / partial_bytes_per_us;
  }
  if (tiling.sharers > 1) total += multicast_cost;
  if (tiling.resident == 1 && blocks > target.cores / 2) total += exposed_launch;
  return total;
}

}  // namespace

int Tiling::sums_per_thread() const { return rows * columns / (warpgroups * warpgroup_size); }

int Tiling::sum_registers() const {
  return sums_per_thread() + (promotes ? product_columns() / 2 : 0);
}

int Tiling::spare_registers() const {
  constexpr int working_registers = 44;
  return Roles::registers(consumers(), reallocates_registers(), resident) - sum_registers() -
         working_registers;
}

bool Tiling::reallocates_registers() const {
  return teams > 1 || (sum_registers() > 64 && warpgroups * resident > 1);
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
      Tiling tiling{.rows = rows,
                    .columns = columns,
                    .warpgroups = warpgroups,
                    .width = problem.width,
                    .promotes = problem.promotes,
                    .parts = problem.parts};
      if (tiling.sums_per_thread() > most_sums) continue;
      if (rows > 64 && rows >= 2 * problem.rows) continue;
      if (columns > 64 && columns >= 2 * problem.columns) continue;
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        tiling.split = split;
        consider(tiling);
      }
      tiling.split = 1;
      for (tiling.teams = 1; tiling.teams <= 2; ++tiling.teams) {
        for (tiling.sharers = tiling.teams == 1 ? 2 : 1; tiling.sharers <= 2; ++tiling.sharers)
          consider(tiling);
      }
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<double, Tiling>::first);
  std::vector<Tiling> tilings;
  tilings.reserve(ranked.size());
  for (const auto& entry : ranked) tilings.push_back(entry.second);
  return tilings;
}

}  // namespace frit::schedule::gpu
