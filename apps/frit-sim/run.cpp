#include "run.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <future>
#include <utility>

#include "checkpoint.hpp"
#include "gdal_support.hpp"
#include "output.hpp"
#include "picture.hpp"

namespace frit::sim {
namespace {

std::atomic<int> received_signal = 0;

/// A second Ctrl-C ends the process at once. SIGTERM may well come from a scheduler and again from
/// mpirun.
void listen_for_signals() {
  for (const int number : {SIGTERM, SIGINT}) {
    struct sigaction action {};
    action.sa_handler = [](int signal) { received_signal = signal; };
    action.sa_flags = SA_RESTART | (number == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    sigaction(number, &action, nullptr);
  }
}

double wall_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Tensor on_host(const std::vector<double>& values, const Block& block, DType precision) {
  return upload(values, {block.extent[y_axis], block.extent[x_axis]},
                {Device("reference"), precision});
}

class Run {
 public:
  Run(const Scenario& scenario, const RunOptions& options, Cluster& cluster)
      : scenario_(scenario),
        options_(options),
        cluster_(cluster),
        network_(cluster.divide(scenario.grid.cells, scenario.problem)),
        checkpoint_path_(options.output.string() + ".checkpoint") {
    if (options.restart != exists(checkpoint_path_)) {
      reject(fmt::runtime(options.restart
                              ? "there is no checkpoint {}; run without --restart"
                              : "{} is from an unfinished run; pass --restart, or delete it"),
             checkpoint_path_.string());
    }
    start_stepper();
    if (cluster.is_root() && stepper_->is_cut_off()) {
      fmt::print(
          stderr,
          "frit: no water can leave by the outlets, since the domain reaches none of them and its "
          "edge is a wall; extend it to a side of the grid, or cut the grid there\n");
    }
    for (const auto& [name, points] : scenario.sections)
      sections_.push_back(stepper_->section(points, fmt::format("the section '{}'", name)));
    cluster.lend(ground(), [&](const Planes& planes) {
      if (!options.restart)
        Output::create(options.output, scenario, options.solver.precision, planes);
      if (scenario.picture == "flood")
        flood_picture_.emplace(scenario.grid, planes, scenario.flood_depth);
    });
    if (cluster.is_root() && output_.emplace(options.output, scenario).records() < records_)
      reject("{} lacks records that were written before the checkpoint", options.output.string());
  }

  ~Run() { show_progress(""); }

  Summary finish() {
    const std::int64_t first_step = stepper_->clock().steps;
    const double start = last_checkpoint_ = wall_seconds();
    while (records_ < scenario_.records.size()) {
      // Two times that differ by rounding are one stop.
      const double slack = 1e-9 * scenario_.records.end;
      const double record = scenario_.records.at(records_), sample = scenario_.samples.at(samples_);
      const double stop = sample < record - slack ? sample : record;
      advance_to(stop);
      if (signal_ != 0) break;
      if (sample <= stop + slack) write_sample();
      if (record == stop) write_record();
    }
    if (signal_ == 0) {
      write_maps();
      write({}, [&](const Planes& /*none*/) { remove(checkpoint_path_); });
    }
    wait_for_writer();
    // This also holds the other processes back until the root has written everything.
    const double seconds = network_->largest(wall_seconds() - start);
    const Clock& clock = stepper_->clock();
    return {clock.steps - first_step, seconds, start_time_ + clock.time(), balance(), signal_};
  }

  void wait_for_writer() {
    if (writer_.valid()) writer_.get();
  }

 private:
  [[nodiscard]] std::optional<WaterBalance> balance() const {
    if (scenario_.problem.equation == Equation::euler) return std::nullopt;
    return stepper_->balance();
  }

  /// Reads this process's block of the first state, or of the checkpoint.
  void start_stepper() {
    const Block& block = network_->block;
    const DType precision = options_.solver.precision;
    Planes planes = scenario_.initial;
    if (scenario_.bed) planes["bed"] = scenario_.bed;
    planes.insert(scenario_.ground.begin(), scenario_.ground.end());
    NamedTensors initial;
    for (const auto& [name, plane] : planes) {
      const std::vector<double> values = plane(block);
      checksums_.push_back(checksum_of(values, *network_));
      initial[name] = on_host(values, block, name == "bed" ? f64 : precision);
    }
    std::optional<Progress> progress;
    if (options_.restart) {
      const Checkpoint saved = Checkpoint::load(checkpoint_path_, scenario_, precision, checksums_);
      for (const auto& [name, plane] : saved.fields)
        initial[name] = on_host(plane(block), block, precision);
      std::tie(progress, records_, samples_, start_time_) =
          std::tie(saved.progress, saved.records, saved.samples, saved.start_time);
    }
    Problem problem = scenario_.problem;
    if (scenario_.rain_map) {
      problem.rain_maps.map = [this, block](std::size_t number) {
        return on_host(scenario_.rain_map(number)(block), block, f64);
      };
    }
    stepper_.emplace(problem, initial, options_.solver, network_, progress);
  }

  /// This process's block of what Output::create takes.
  [[nodiscard]] NamedTensors ground() const {
    const Block& block = network_->block;
    const std::vector<bool>& inside = stepper_->inside();
    NamedTensors planes;
    if (scenario_.bed) planes["bed"] = on_host(scenario_.initial.at("bed")(block), block, f64);
    if (network_->largest(std::count(inside.begin(), inside.end(), false) > 0 ? 1 : 0) > 0)
      planes["in_domain"] = on_host({inside.begin(), inside.end()}, block, f32);
    return planes;
  }

  void advance_to(double stop) {
    constexpr double turn_seconds = 0.1;  // mpirun kills a second after its SIGTERM
    do {
      const double start = wall_seconds();
      stepper_->advance_to(stop, turn_steps_);
      const double now = wall_seconds();
      if (!stepper_->clock().is_at(stop)) {
        const bool is_slow = network_->largest(now - start) > turn_seconds;
        turn_steps_ = std::max<std::int64_t>(is_slow ? turn_steps_ / 2 : turn_steps_ * 2, 1);
      }
      report();
      signal_ = static_cast<int>(network_->largest(received_signal));
      if (signal_ != 0 ||
          (options_.checkpoint_seconds > 0 &&
           network_->largest(now - last_checkpoint_) >= options_.checkpoint_seconds))
        write_checkpoint();
    } while (!stepper_->clock().is_at(stop) && signal_ == 0);
  }

  void show_progress(std::string_view text) const {
    if (cluster_.is_root() && isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K{}", text);
  }

  void report() const {
    constexpr int width = 30;
    const Clock& clock = stepper_->clock();
    const double share = std::max(clock.time() / scenario_.records.end, 0.0);
    show_progress(fmt::format("[{:<{}}] {:3.0f}%  time {:.4g}, step {}",
                              std::string(static_cast<std::size_t>(share * width), '#'), width,
                              100 * share, clock.time(), clock.steps));
  }

  /// Jobs run in order on the root, and read the whole grid of `fields`. In a single process they
  /// run beside the steps, one at a time, which bounds the memory.
  void write(const NamedTensors& fields, const std::function<void(const Planes&)>& job) {
    wait_for_writer();
    if (cluster_.size() > 1) return cluster_.lend(fields, job);
    for (const auto& [name, field] : fields) eval({field});
    writer_ = std::async(std::launch::async, [this, lent = fields, job]() mutable {
      cluster_.lend(std::exchange(lent, {}), job);
    });
  }

  /// The solver's fields, with its times as the output counts them.
  [[nodiscard]] NamedTensors fields() const {
    NamedTensors named = stepper_->fields();
    if (named.contains("arrival_time") && start_time_ != 0)
      named["arrival_time"] = named["arrival_time"] + upload({start_time_}, {}, options_.solver);
    return named;
  }

  void write_record() {
    write(fields(), [this, water = balance(), number = records_++](const Planes& planes) {
      const double time = scenario_.records.at(number);
      output_->write_record(number, start_time_ + time, planes, water);
      const std::filesystem::path path = beside(options_.output, fmt::format("{:04}.png", number));
      if (flood_picture_) {
        flood_picture_->write(path, planes.at("h"),
                              "Depth in m at " + scenario_.timeline.describe(time));
      } else if (!scenario_.picture.empty()) {
        write_picture(path, scenario_.grid, planes.at(scenario_.picture));
      }
    });
  }

  void write_maps() {
    if (scenario_.geotiffs.empty() && scenario_.picture != "flood") return;
    const NamedTensors all = fields();
    const Tensor inside = tensor(stepper_->inside(), all.at("h").shape(), options_.solver.device);
    for (const std::string& map : scenario_.geotiffs) {
      write({{map, where(inside, all.at(map), NAN)}}, [this, map](const Planes& planes) {
        write_geotiff(absolute(beside(options_.output, map + ".tif")), scenario_.grid,
                      planes.at(map), options_.solver.precision, map,
                      describe_field(map).at("units"));
      });
    }
    if (scenario_.picture != "flood") return;
    write(all, [this](const Planes& planes) {
      flood_picture_->write(beside(options_.output, "flood.png"), planes.at("max_depth"),
                            "Greatest depth in m");
    });
  }

  void write_sample() {
    std::map<std::string, std::vector<double>> values;
    if (!sections_.empty()) values["section_discharge"] = stepper_->discharges_through(sections_);
    std::vector<std::int64_t> places;
    for (const Gauge& gauge : scenario_.gauges)
      places.push_back(network_->block.position_of(gauge.cell).value_or(-1));
    const NamedTensors fields = stepper_->fields();
    for (const std::string& name :
         places.empty() ? std::vector<std::string>() : field_names(scenario_.problem.equation)) {
      const Tensor indices = tensor(places, options_.solver.device);
      std::vector<double>& samples = values["gauge_" + name];
      samples = where(indices < 0, -INFINITY, take(reshape(fields.at(name), {-1}), indices))
                    .to_vector<double>();
      for (double& value : samples) value = network_->largest(value);
    }
    write({}, [this, values, number = samples_++](const Planes& /*none*/) {
      output_->write_sample(number, values);
    });
  }

  void write_checkpoint() {
    const Checkpoint clocks{{}, stepper_->progress(), records_, samples_, start_time_, checksums_};
    write(stepper_->state(), [this, clocks](const Planes& planes) {
      Checkpoint checkpoint = clocks;
      checkpoint.fields = planes;
      checkpoint.save(checkpoint_path_, scenario_, options_.solver.precision);
    });
    last_checkpoint_ = wall_seconds();
  }

  const Scenario& scenario_;
  const RunOptions& options_;
  Cluster& cluster_;
  std::shared_ptr<Network> network_;
  std::filesystem::path checkpoint_path_;
  std::optional<Stepper> stepper_;
  std::vector<double> checksums_;
  std::vector<Section> sections_;
  std::optional<FloodPicture> flood_picture_;
  std::optional<Output> output_;
  std::int64_t records_ = 0, samples_ = 0;
  std::int64_t turn_steps_ = 1;
  double start_time_ = scenario_.timeline.start;
  double last_checkpoint_ = 0;
  int signal_ = 0;
  std::future<void> writer_;  ///< last, so that it ends before what it uses
};

}  // namespace

Summary run(const Scenario& scenario, const RunOptions& options, Cluster& cluster) {
  listen_for_signals();
  Run whole(scenario, options, cluster);
  try {
    return whole.finish();
  } catch (const BlowUp&) {
    whole.wait_for_writer();
    throw;
  }
}

}  // namespace frit::sim
