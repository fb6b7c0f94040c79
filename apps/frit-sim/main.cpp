#include <CLI/CLI.hpp>
#include <csignal>
#include <thread>

#include "coordinates.hpp"
#include "output.hpp"
#include "run.hpp"

namespace frit::sim {
namespace {

enum Status : std::uint8_t { success, failure, bad_input };

struct Arguments {
  std::string scenario, output, device, precision = "f32";
  int threads = 0;
  double checkpoint_seconds = 600;
  bool restart = false, fast_math = false, tune = false, json = false;
};

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments to;
  CLI::App app("Solves the shallow-water or Euler equations on a 2-D grid.", "frit sim");
  app.add_option("SCENARIO", to.scenario, "A TOML file")->required()->type_name("");
  app.add_option("-o,--output", to.output, "The NetCDF file")->required()->type_name("OUT.nc");
  app.add_option("--device", to.device, "A name from `frit devices`; default: the best")
      ->type_name("NAME");
  app.add_option("--threads", to.threads, "CPU threads; default: every allowed core")
      ->type_name("N");
  app.add_option("--precision", to.precision, "Default: f32")->type_name("f32|f64");
  app.add_flag("--fast-math", to.fast_math, "Allow approximate division and square roots");
  app.add_flag("--tune", to.tune, "Time several tilings of each kernel; the outcome is cached");
  app.add_option("--checkpoint-seconds", to.checkpoint_seconds,
                 "Wall time between checkpoints; default: 600; 0 for none")
      ->type_name("S");
  app.add_flag("--restart", to.restart, "Go on from OUT.nc.checkpoint");
  app.add_flag("--json", to.json, "Print the summary as JSON");
  try {
    app.parse(count, words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    reject("{}; see frit sim --help", error.what());
  }
  if (to.precision != "f32" && to.precision != "f64")
    reject("the solvers compute in f32 or f64, not in {}", to.precision);
  if (!(to.checkpoint_seconds >= 0)) reject("--checkpoint-seconds must not be negative");
  return to;
}

void print_json(const Summary& summary, double rate, int processes) {
  fmt::print(
      R"({{"steps": {}, "seconds": {}, "updates_per_second": {}, "processes": {}, "time": {})",
      summary.steps, summary.seconds, rate, processes, summary.time);
  if (const std::optional<WaterBalance>& water = summary.balance) {
    fmt::print(
        R"(, "balance": {{"start": {}, "in": {}, "rain": {}, "out": {}, "infiltration": {}, "end": {}, "error": {}}})",
        water->start, water->in, water->rain, water->out, water->infiltration, water->end,
        water->error());
  }
  fmt::print("}}\n");
}

void print_text(const Summary& summary, double rate, const Device& device) {
  fmt::print("{} step{} to the time {} in {:.3g} s on {}: {:.4g} million cell updates a second\n",
             summary.steps, summary.steps == 1 ? "" : "s", summary.time, summary.seconds,
             device.name(), rate / 1e6);
  if (const std::optional<WaterBalance>& water = summary.balance) {
    fmt::print(
        "water balance in m3: start {:.7g}, in {:.7g} (rain {:.7g}), out {:.7g}{}, end {:.7g}, "
        "error {:.2g}\n",
        water->start, water->in, water->rain, water->out,
        water->infiltration == 0 ? "" : fmt::format(" (infiltration {:.7g})", water->infiltration),
        water->end, water->error());
  }
}

void print_grid(const Grid& grid) {
  fmt::print("{} by {} cells of {:.6g} by {:.6g} m, from x = {:.10g}, y = {:.10g} in {}\n",
             grid.cells[x_axis], grid.cells[y_axis], grid.spacing(x_axis), grid.spacing(y_axis),
             grid.origin[x_axis], grid.origin[y_axis], name_of_system(grid.system));
}

/// Returns the signal that stopped the run, or 0.
int simulate(const Arguments& arguments, Cluster& cluster) {
  const Scenario scenario = read_scenario(arguments.scenario);
  for (const std::filesystem::path& input : scenario.files) {
    std::error_code absent;
    const auto is_input = [&](const std::string& map) {
      return equivalent(input, beside(arguments.output, map + ".tif"), absent);
    };
    if (equivalent(input, arguments.output, absent) ||
        std::ranges::any_of(scenario.geotiffs, is_input))
      reject("the output would replace {}, which the run reads", input.string());
  }
  std::error_code fault;
  const bool is_folder = std::filesystem::is_directory(arguments.output, fault);
  if (is_folder || arguments.output.empty() || fault == std::errc::filename_too_long)
    reject("the output '{}' is no name for a file", arguments.output);
  const RunOptions options{
      {Device(arguments.device, arguments.threads), arguments.precision == "f32" ? f32 : f64,
       arguments.fast_math, arguments.tune, scenario.keeps("max_depth"),
       scenario.keeps("max_level"), scenario.keeps("max_speed"), scenario.keeps("max_hazard"),
       scenario.keeps("arrival_time"), scenario.flood_depth},
      arguments.output,
      arguments.restart,
      arguments.checkpoint_seconds};
  const Summary summary = run(scenario, options, cluster);
  if (!cluster.is_root()) return summary.signal;
  const std::int64_t cells = scenario.grid.cells[0] * scenario.grid.cells[1];
  const double rate = static_cast<double>(summary.steps * cells) / summary.seconds;
  if (arguments.json) {
    print_json(summary, rate, cluster.size());
  } else {
    if (!scenario.grid.system.empty()) print_grid(scenario.grid);
    print_text(summary, rate, options.solver.device);
  }
  std::fflush(stdout);
  if (summary.signal != 0) {
    fmt::print(stderr, "frit: stopped by {}; --restart goes on from {}.checkpoint\n",
               summary.signal == SIGINT ? "SIGINT" : "SIGTERM", arguments.output);
  }
  return summary.signal;
}

/// Returns the exit status, or minus the signal that stopped the run.
int guarded(int count, const char* const* words, Cluster& cluster) {
  try {
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    const int signal = arguments ? simulate(*arguments, cluster) : 0;
    // Any process that fails ends them all, so the root must have spoken by then.
    if (signal != 0) distributed::barrier();
    return -signal;
  } catch (const BlowUp& error) {
    if (cluster.is_root()) fmt::print(stderr, "frit: {}\n", error.what());
    distributed::barrier();
    return failure;
  } catch (const std::exception& error) {
    // Most errors meet every process, and then the root speaks for all and ends them.
    if (!cluster.is_root()) std::this_thread::sleep_for(std::chrono::seconds(3));
    const bool is_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    fmt::print(stderr, "frit: {}\n", is_memory ? "out of memory" : error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? bad_input : failure;
  }
}

}  // namespace
}  // namespace frit::sim

int main(int argc, char** argv) {
  int status = 0;
  try {
    frit::sim::Cluster cluster;
    status = frit::sim::guarded(argc, argv, cluster);
  } catch (const frit::Error& error) {
    fmt::print(stderr, "frit: {}\n", error.what());
    return frit::sim::bad_input;
  }
  if (status < 0) {
    // A shell stops its script only if the program dies of the signal.
    std::signal(-status, SIG_DFL);
    std::raise(-status);
  }
  return status;
}
