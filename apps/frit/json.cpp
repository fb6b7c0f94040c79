#include "json.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace frit::program {
namespace {

using Json = nlohmann::json;

/// Names from a file need not be valid UTF-8.
std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

Json json_of(const DeviceStatus& device) {
  return {{"name", device.name}, {"available", device.available}, {"reason", device.reason}};
}

Json json_of(const diagnostics::Difference& difference) {
  if (!difference.mismatch.empty()) {
    return {{"name", difference.name}, {"mismatch", difference.mismatch}};
  }
  return {{"name", difference.name}, {"relative_l2", difference.relative_l2}};
}

Json json_of(const diagnostics::TestResult& result) {
  constexpr std::array verdicts{"passed", "failed", "refused"};
  return {{"name", result.name},
          {"verdict", verdicts.at(static_cast<int>(result.verdict))},
          {"reason", result.reason}};
}

Json json_of(const Port& port) {
  Json shape = port.shape ? Json::array() : Json();
  for (const Dimension& dimension : port.shape.value_or(std::vector<Dimension>())) {
    shape.push_back(dimension.size >= 0      ? Json(dimension.size)
                    : dimension.name.empty() ? Json()
                                             : Json(dimension.name));
  }
  return {{"name", port.name},
          {"dtype", port.dtype ? Json(name_of(*port.dtype)) : Json()},
          {"shape", shape},
          {"sequence", port.sequence},
          {"optional", port.optional}};
}

Json json_of(const diagnostics::Kernel& kernel) {
  return {{"name", kernel.name},
          {"nodes", kernel.origins},
          {"flops", kernel.flops},
          {"bytes", kernel.bytes},
          {"producers", kernel.producers}};
}

Json timed_json_of(const diagnostics::Kernel& kernel) {
  Json json = json_of(kernel);
  json["us"] = kernel.seconds * 1e6;
  return json;
}

Json json_of(const TokenRates& rates) {
  return {{"device", rates.device},
          {"load_seconds", rates.load_seconds},
          {"prompt_tokens", rates.prompt_tokens},
          {"prompt_tokens_per_second", rates.prompt_tokens_per_second},
          {"tokens_per_second", rates.tokens_per_second}};
}

template <class Entry>
Json list_of(const std::vector<Entry>& entries) {
  Json list = Json::array();
  for (const Entry& entry : entries) list.push_back(json_of(entry));
  return list;
}

}  // namespace

std::string to_json(const std::vector<DeviceStatus>& devices) { return dump(list_of(devices)); }

std::string to_json(const NamedTensors& outputs,
                    const std::vector<diagnostics::Difference>& differences) {
  Json list = Json::array();
  for (const auto& [name, tensor] : outputs) {
    list.push_back({{"name", name}, {"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}});
  }
  return dump({{"outputs", list}, {"differences", list_of(differences)}});
}

std::string to_json(const diagnostics::Check& check, bool passed) {
  return dump(
      {{"passed", passed}, {"differences", list_of(check.outputs)}, {"warnings", check.warnings}});
}

std::string to_json(const std::vector<diagnostics::TestResult>& results) {
  return dump(list_of(results));
}

std::string to_json(const Model& model, const diagnostics::Inspection& inspection) {
  return dump({{"inputs", list_of(model.inputs())},
               {"outputs", list_of(model.outputs())},
               {"metadata", model.metadata()},
               {"target", inspection.target},
               {"stages", inspection.stages},
               {"arena_bytes", inspection.arena_bytes},
               {"kernels", list_of(inspection.kernels)}});
}

std::string to_json(const Benchmark& benchmark) {
  const diagnostics::Timing& timing = benchmark.timing;
  Json kernels = Json::array();
  for (const diagnostics::Kernel& kernel : timing.kernels) kernels.push_back(timed_json_of(kernel));
  return dump({{"device", benchmark.device},
               {"median_us", benchmark.median_seconds * 1e6},
               {"p99_us", benchmark.p99_seconds * 1e6},
               {"min_us", timing.samples.front() * 1e6},
               {"compile_ms", benchmark.compile_seconds * 1e3},
               {"gflops", benchmark.gflops},
               {"samples", timing.samples.size()},
               {"calls_per_sample", timing.calls_per_sample},
               {"kernels", kernels}});
}

std::string to_json(const KernelBenchmark& benchmark) {
  Json sizes = Json::array();
  for (const KernelTiming& timing : benchmark.timings) {
    sizes.push_back(!timing.refusal.empty()
                        ? Json{{"local", timing.local}, {"refusal", timing.refusal}}
                        : Json{{"local", timing.local},
                               {"median_us", timing.median_seconds * 1e6},
                               {"p99_us", timing.p99_seconds * 1e6},
                               {"min_us", timing.least_seconds * 1e6},
                               {"gflops", timing.gflops},
                               {"gb_per_s", timing.gigabytes},
                               {"samples", timing.launches},
                               {"passed", timing.passed},
                               {"differences", list_of(timing.differences)}});
  }
  Json report = sizes.at(0);
  report.update({{"device", benchmark.device},
                 {"kernel", benchmark.kernel},
                 {"compile_ms", benchmark.compile_seconds * 1e3},
                 {"pitches", std::map(benchmark.pitches.begin(), benchmark.pitches.end())},
                 {"sweep", sizes}});
  return dump(report);
}

std::string to_json(const llm::Completion& completion, const TokenRates& rates) {
  Json json = json_of(rates);
  json["text"] = completion.text;
  json["tokens"] = completion.tokens;
  json["finish"] = completion.finish == llm::Finish::stop ? "stop" : "length";
  return dump(json);
}

std::string to_json(const llm::Info& info, const TokenRates& rates) {
  Json json = json_of(rates);
  json["architecture"] = info.architecture;
  json["parameters"] = info.parameters;
  json["precision"] = name_of(info.precision);
  json["bytes_per_token"] = info.bytes_per_token;
  json["gigabytes_per_second"] = rates.gigabytes_per_second;
  return dump(json);
}

std::string to_trace(const std::vector<diagnostics::Kernel>& kernels) {
  Json events = Json::array();
  double start = 0;
  for (const diagnostics::Kernel& kernel : kernels) {
    const double length = kernel.seconds * 1e6;
    events.push_back({{"name", kernel.name},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", start},
                      {"dur", length},
                      {"args", timed_json_of(kernel)}});
    start += length;
  }
  return dump({{"traceEvents", events}});
}

}  // namespace frit::program
