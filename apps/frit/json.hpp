#pragma once

#include "tools/tools.hpp"

/// What --json prints.
namespace frit::program {

/// A Timing in the figures that are reported.
struct Benchmark {
  std::string device;
  double compile_seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  double gflops = 0;
  tools::Timing timing;
};

/// A user's kernel with one local size.
struct KernelTiming {
  Shape local;          ///< none for the driver's choice
  std::string refusal;  ///< why it cannot run so; the rest is then unset
  std::size_t launches = 0;
  double median_seconds = 0, p99_seconds = 0, least_seconds = 0;
  double gflops = 0, gigabytes = 0;  ///< per second
  std::vector<tools::Difference> differences;
  bool passed = true;
};

struct KernelBenchmark {
  std::string device, kernel;
  double compile_seconds = 0;
  std::vector<std::pair<std::string, std::int64_t>> pitches;  ///< of the images, by name
  std::vector<KernelTiming> timings;  ///< those that ran, the fastest first, and then the others
};

std::string to_json(const KernelBenchmark& benchmark);
std::string to_json(const std::vector<DeviceStatus>& devices);
std::string to_json(const NamedTensors& outputs, const std::vector<tools::Difference>& differences);
std::string to_json(const tools::Check& check, bool passed);
std::string to_json(const std::vector<tools::TestResult>& results);
std::string to_json(const Model& model, const tools::Inspection& inspection);
std::string to_json(const Benchmark& benchmark);
/// The kernels one after another, in the Trace Event format.
std::string to_trace(const std::vector<tools::Kernel>& kernels);

}  // namespace frit::program
