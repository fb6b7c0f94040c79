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

std::string to_json(const std::vector<DeviceStatus>& devices);
std::string to_json(const NamedTensors& outputs, const std::vector<tools::Difference>& differences);
std::string to_json(const tools::Check& check, bool passed);
std::string to_json(const std::vector<tools::TestResult>& results);
std::string to_json(const Model& model, const tools::Inspection& inspection);
std::string to_json(const Benchmark& benchmark);
/// The kernels one after another, in the Trace Event format.
std::string to_trace(const std::vector<tools::Kernel>& kernels);

}  // namespace frit::program
