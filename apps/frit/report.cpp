#include <algorithm>
#include <chrono>
#include <cmath>

#include "commands.hpp"
#include "json.hpp"
#include "loading.hpp"
#include "page.hpp"
#include "text.hpp"

// The commands that describe a model's kernels: inspect and bench.
namespace frit::program {
namespace {

using Kernels = std::vector<diagnostics::Kernel>;

std::size_t name_width(const Kernels& kernels) {
  std::size_t width = std::string_view("kernel").size();
  for (const diagnostics::Kernel& kernel : kernels) width = std::max(width, kernel.name.size());
  return width;
}

double billions_per_second(std::int64_t amount, double seconds) {
  return seconds > 0 ? static_cast<double>(amount) / seconds / 1e9 : 0;
}

std::string dot_escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result;
}

void print_dot(const Kernels& kernels) {
  fmt::print("digraph plan {{\n  node [shape=box];\n");
  for (std::size_t index = 0; index < kernels.size(); ++index) {
    const diagnostics::Kernel& kernel = kernels[index];
    fmt::print("  k{} [label=\"{}\\n{}\"];\n", index, dot_escaped(kernel.name),
               dot_escaped(describe_origins(kernel)));
    for (const int producer : kernel.producers) fmt::print("  k{} -> k{};\n", producer, index);
  }
  fmt::print("}}\n");
}

void print_inspection(const Model& model, const diagnostics::Inspection& inspection) {
  for (const Port& port : model.inputs()) {
    fmt::print("input   {} {}\n", printable(port.name), describe(port));
  }
  for (const Port& port : model.outputs()) {
    fmt::print("output  {} {}\n", printable(port.name), describe(port));
  }
  for (const auto& [key, value] : model.metadata()) {
    fmt::print("meta    {} = {:.80}\n", printable(key),
               printable(value.substr(0, value.find('\n'))));
  }
  const std::size_t width = name_width(inspection.kernels);
  fmt::print("\n{:>4}  {:<{}} {:>10} {:>11}  nodes\n", "#", "kernel", width, "MFLOP", "memory");
  int index = 0;
  for (const diagnostics::Kernel& kernel : inspection.kernels) {
    fmt::print("{:>4}  {:<{}} {:>10.2f} {:>11}  {}\n", index++, kernel.name, width,
               static_cast<double>(kernel.flops) / 1e6, describe_bytes(kernel.bytes),
               describe_origins(kernel));
  }
  fmt::print("\n{} kernels in {} stage(s) for {}, with an arena of {}\n", inspection.kernels.size(),
             inspection.stages, inspection.target, describe_bytes(inspection.arena_bytes));
}

/// Measuring compiles kernels, which a machine that only runs plans may be unable to do.
std::optional<diagnostics::Roofline> roofline_of(const Device& device, DType dtype) {
  try {
    return diagnostics::measure_roofline(device, dtype);
  } catch (const Error& error) {
    fmt::print(stderr, "frit: the roofline is not measured: {}\n", error.what());
    return std::nullopt;
  }
}

void print_benchmark(const Benchmark& benchmark,
                     const std::optional<diagnostics::Roofline>& roofline) {
  const Kernels& kernels = benchmark.timing.kernels;
  double total = 0;
  for (const diagnostics::Kernel& kernel : kernels) total += kernel.seconds;
  const std::size_t width = name_width(kernels);
  fmt::print("{:>4}  {:<{}} {:>10} {:>6} {:>9} {:>8} {:>8}  nodes\n", "#", "kernel", width, "us",
             "share", "GFLOP/s", "GB/s", "roofline");
  int index = 0;
  for (const diagnostics::Kernel& kernel : kernels) {
    fmt::print("{:>4}  {:<{}} {:>10.2f} {:>5.1f}% {:>9.1f} {:>8.1f} {:>8}  {}\n", index++,
               kernel.name, width, kernel.seconds * 1e6,
               total > 0 ? kernel.seconds / total * 100 : 0,
               billions_per_second(kernel.flops, kernel.seconds),
               billions_per_second(kernel.bytes, kernel.seconds),
               roofline ? fmt::format("{:.0f}%", 100 * roofline->share_of(kernel)) : "-",
               describe_origins(kernel));
  }
  fmt::print("\n");
  if (roofline)
    fmt::print("The roofline is {:.0f} GFLOP/s and {:.0f} GB/s.\n",
               roofline->flops_per_second / 1e9, roofline->bytes_per_second / 1e9);
  fmt::print("{}\nmedian {}, p99 {}, {:.1f} GFLOP/s; {} kernels, {} samples; ready in {}\n",
             benchmark.device, describe_time(benchmark.median_seconds),
             describe_time(benchmark.p99_seconds), benchmark.gflops, kernels.size(),
             benchmark.timing.samples.size(), describe_time(benchmark.compile_seconds));
}

}  // namespace

int inspect(const Arguments& arguments) {
  ModelOptions options = model_options(arguments);
  // A plan for any processor loads on the interpreter.
  if (!arguments.target.empty() && diagnostics::is_plan(arguments.operands[0]))
    options.device = Device("reference");
  const Model model = load_model(arguments, options);
  const NamedTensors inputs = load_inputs(arguments, model, true);
  const diagnostics::Inspection inspection =
      diagnostics::inspect(model, inputs, arguments.target, arguments.assembly);
  if (!arguments.html.empty()) {
    const diagnostics::Listing listing =
        diagnostics::list_kernels(model, inputs, arguments.target, diagnostics::Sizes::typical);
    diagnostics::save_text(arguments.html, to_page(arguments.operands, model, listing));
  }
  if (arguments.source || arguments.assembly) {
    fmt::print("{}", arguments.source ? inspection.source : inspection.assembly);
  } else if (arguments.dot) {
    print_dot(inspection.kernels);
  } else if (arguments.json) {
    fmt::print("{}", to_json(model, inspection));
  } else {
    print_inspection(model, inspection);
  }
  return success;
}

int bench(const Arguments& arguments) {
  if (arguments.runs < 0 || !std::isfinite(arguments.seconds) || arguments.seconds < 0) {
    reject("--runs and --seconds must be finite and not negative");
  }
  if (arguments.operands[0] == "kernel") {
    if (!arguments.html.empty()) reject("--html shows a model, and not `frit bench kernel`");
    return bench_kernel(arguments);
  }
  if (!arguments.kernel_option.empty())
    reject("{} is an option of `frit bench kernel FILE`", arguments.kernel_option);
  const ModelOptions options = model_options(arguments);
  const auto started = std::chrono::steady_clock::now();
  const Model model = load_model(arguments, options);
  const std::chrono::duration<double> loading = std::chrono::steady_clock::now() - started;
  const NamedTensors inputs = load_inputs(arguments, model);
  show_progress("compiling and timing");
  Benchmark benchmark{
      .device = fmt::format("{}: {}", options.device.name(), options.device.description()),
      .timing = diagnostics::time_model(model, inputs, arguments.runs, arguments.seconds)};
  show_progress("");

  const diagnostics::Timing& timing = benchmark.timing;
  benchmark.median_seconds = timing.samples[timing.samples.size() / 2];
  benchmark.p99_seconds = timing.samples[timing.samples.size() * 99 / 100];
  benchmark.compile_seconds =
      loading.count() + std::max(timing.first_call_seconds - benchmark.median_seconds, 0.0);
  for (const diagnostics::Kernel& kernel : timing.kernels) {
    benchmark.gflops += billions_per_second(kernel.flops, benchmark.median_seconds);
  }
  if (!arguments.trace.empty()) diagnostics::save_text(arguments.trace, to_trace(timing.kernels));
  std::optional<diagnostics::Roofline> roofline;
  if (!arguments.json || !arguments.html.empty())
    roofline = roofline_of(options.device, options.precision.value_or(f32));
  if (!arguments.html.empty()) {
    const diagnostics::Listing listing =
        diagnostics::list_kernels(model, inputs, "", diagnostics::Sizes::of_inputs);
    diagnostics::save_text(arguments.html,
                           to_page(arguments.operands, model, listing, &benchmark, roofline));
  }
  if (arguments.json) {
    fmt::print("{}", to_json(benchmark));
  } else {
    print_benchmark(benchmark, roofline);
  }
  return success;
}

}  // namespace frit::program
