#pragma once

#include "language.hpp"

/// What --json prints.
namespace frit::program {

/// A Timing in the figures that are reported.
struct Benchmark {
  std::string device;
  double compile_seconds = 0;
  double median_seconds = 0;
  double p99_seconds = 0;
  double gflops = 0;
  diagnostics::Timing timing;
};

/// A user's kernel with one local size.
struct KernelTiming {
  Shape local;          ///< none for the driver's choice
  std::string refusal;  ///< why it cannot run so; the rest is then unset
  std::size_t launches = 0;
  double median_seconds = 0, p99_seconds = 0, least_seconds = 0;
  double gflops = 0, gigabytes = 0;  ///< per second
  std::vector<diagnostics::Difference> differences;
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
std::string to_json(const NamedTensors& outputs,
                    const std::vector<diagnostics::Difference>& differences);
std::string to_json(const diagnostics::Check& check, bool passed);
std::string to_json(const std::vector<diagnostics::TestResult>& results);
std::string to_json(const Model& model, const diagnostics::Inspection& inspection);
std::string to_json(const Benchmark& benchmark);
std::string to_json(const llm::Completion& completion, const TokenRates& rates);
std::string to_json(const llm::Info& info, const TokenRates& rates);
/// The kernels one after another, in the Trace Event format.
std::string to_trace(const std::vector<diagnostics::Kernel>& kernels);

}  // namespace frit::program
