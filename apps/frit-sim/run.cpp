#include "run.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <future>

#include "checkpoint.hpp"
#include "output.hpp"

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

Tensor evaluate(const Source& source, const Block& block, DType precision) {
  const auto fill = [&]<class Element>(std::vector<Element> values) {
    values.reserve(block.extent[0] * block.extent[1]);
    for (std::int64_t y = 0; y < block.extent[0]; ++y) {
      for (std::int64_t x = 0; x < block.extent[1]; ++x)
        values.push_back(static_cast<Element>(source(block.first[0] + y, block.first[1] + x)));
    }
    return tensor(values, {block.extent[0], block.extent[1]}, Device("reference"));
  };
  return precision == f32 ? fill(std::vector<float>()) : fill(std::vector<double>());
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
    Sources sources = scenario.initial;
    if (scenario.bed) sources["bed"] = scenario.bed;
    const std::optional<Progress> progress =
        options.restart ? std::optional(restore(sources)) : std::nullopt;
    const DType precision = options.solver.precision;
    NamedTensors initial;
    for (const auto& [name, source] : sources)
      initial[name] = evaluate(source, network_->block, name == "bed" ? f64 : precision);
    stepper_.emplace(scenario.problem, initial, options.solver, network_, progress);
    if (!cluster.is_root()) return;
    if (sources.contains("bed")) bed_ = evaluate(sources.at("bed"), {{}, scenario.grid.cells}, f64);
    if (!options.restart) Output::create(options.output, scenario, precision);
    if (output_.emplace(options.output).records() < records_)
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
    if (signal_ == 0) write([&] { remove(checkpoint_path_); });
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

  Progress restore(Sources& sources) {
    const Checkpoint saved =
        Checkpoint::load(checkpoint_path_, scenario_, options_.solver.precision);
    sources.clear();
    for (const auto& [name, field] : saved.fields) {
      sources[name] = [values = field.to_vector<double>(), width = field.shape()[1]](
                          std::int64_t y, std::int64_t x) { return values[y * width + x]; };
    }
    records_ = saved.records;
    samples_ = saved.samples;
    start_time_ = saved.start_time;
    return saved.progress;
  }

  void advance_to(double stop) {
    constexpr double turn_seconds = 0.1;  // mpirun kills a second after its SIGTERM
    do {
      const double start = wall_seconds();
      stepper_->advance_to(stop, turn_steps_);
      const double now = wall_seconds();
      if (stepper_->clock().ticks_left > 0) {
        const bool is_slow = network_->largest(now - start) > turn_seconds;
        turn_steps_ = std::max<std::int64_t>(is_slow ? turn_steps_ / 2 : turn_steps_ * 2, 1);
      }
      report();
      signal_ = static_cast<int>(network_->largest(received_signal));
      if (signal_ != 0 ||
          (options_.checkpoint_seconds > 0 &&
           network_->largest(now - last_checkpoint_) >= options_.checkpoint_seconds))
        write_checkpoint();
    } while (stepper_->clock().ticks_left > 0 && signal_ == 0);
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

  /// Jobs run in order on the root, beside the steps. One at a time bounds the memory.
  void write(const std::function<void()>& job) {
    wait_for_writer();
    if (cluster_.is_root()) writer_ = std::async(std::launch::async, job);
  }

  [[nodiscard]] NamedTensors gather(NamedTensors fields) const {
    for (auto& [name, field] : fields) field = cluster_.gather(field);
    return fields;
  }

  void write_record() {
    write([this, fields = gather(stepper_->fields()), water = balance(), number = records_++] {
      output_->write_record(number, start_time_ + scenario_.records.at(number), fields, water);
      if (scenario_.picture.empty()) return;
      const std::string name = fmt::format("{}_{:04}.png", options_.output.stem().string(), number);
      write_picture(options_.output.parent_path() / name, fields.at(scenario_.picture));
    });
  }

  void write_sample() {
    const auto [first, extent] = network_->block;
    std::vector<std::int64_t> places;
    for (const Gauge& gauge : scenario_.gauges) {
      const std::int64_t y = gauge.cell[0] - first[0], x = gauge.cell[1] - first[1];
      places.push_back(y >= 0 && y < extent[0] && x >= 0 && x < extent[1] ? y * extent[1] + x : -1);
    }
    const Tensor indices = tensor(places, options_.solver.device);
    const NamedTensors fields = stepper_->fields();
    std::map<std::string, std::vector<double>> values;
    for (const std::string& name : field_names(scenario_.problem.equation)) {
      values[name] = where(indices < 0, -INFINITY, take(reshape(fields.at(name), {-1}), indices))
                         .to_vector<double>();
      for (double& value : values[name]) value = network_->largest(value);
    }
    write([this, values, number = samples_++] { output_->write_sample(number, values); });
  }

  void write_checkpoint() {
    Checkpoint checkpoint{gather(stepper_->state()), stepper_->progress(), records_, samples_,
                          start_time_};
    if (bed_) checkpoint.fields["bed"] = *bed_;
    write([this, checkpoint] { checkpoint.save(checkpoint_path_, scenario_); });
    last_checkpoint_ = wall_seconds();
  }

  const Scenario& scenario_;
  const RunOptions& options_;
  Cluster& cluster_;
  std::shared_ptr<Network> network_;
  std::filesystem::path checkpoint_path_;
  std::optional<Stepper> stepper_;
  std::optional<Tensor> bed_;
  std::optional<Output> output_;
  std::int64_t records_ = 0, samples_ = 0;
  std::int64_t turn_steps_ = 1;
  double start_time_ = scenario_.start_time;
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
