// frit bench kernel FILE: builds, checks and times a user's OpenCL kernel.
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cstring>
#include <limits>
#include <numeric>
#include <sstream>
#include <utility>

#include "commands.hpp"
#include "conversion.hpp"
#include "diagnostics/kernel_trial.hpp"
#include "json.hpp"
#include "loading.hpp"
#include "text.hpp"

namespace frit::program {
namespace {

using diagnostics::TrialArgument;
using Kind = diagnostics::TrialArgument::Kind;

constexpr std::int64_t smallest_swept = 32, largest_swept = 1024;
constexpr std::size_t least_launches = 3;

std::int64_t volume(const Shape& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), std::int64_t{1}, std::multiplies<>());
}

template <class Number>
bool parse_number(TrialArgument& argument, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  argument.kind = Kind::number;
  argument.dtype = dtype_of<Number>();
  std::memcpy(&argument.number, &number, sizeof(number));
  return error == std::errc() && end == text.end();
}

/// DTYPE:ELEMENTS or DTYPE:WIDTHxHEIGHT[:PITCH].
bool parse_memory(TrialArgument& argument, const std::string& text) {
  const std::size_t first = text.find(':');
  if (first == text.npos) return false;
  int dtype = 0;
  while (dtype <= static_cast<int>(f64) &&
         name_of(static_cast<DType>(dtype)) != text.substr(0, first))
    ++dtype;
  if (dtype > static_cast<int>(f64)) return false;
  argument.dtype = static_cast<DType>(dtype);
  if (argument.kind == Kind::buffer) {
    argument.shape = parse_numbers(text.substr(first + 1), "x");
    return !argument.shape.empty();
  }
  const std::size_t second = text.find(':', first + 1);
  const Shape sides = parse_numbers(text.substr(first + 1, second - first - 1), "x");
  const Shape pitch = second == text.npos ? Shape{0} : parse_numbers(text.substr(second + 1), "x");
  if (sides.size() != 2 || pitch.size() != 1) return false;
  argument.shape = {sides[1], sides[0], 4};
  argument.number = pitch[0];
  return true;
}

bool parse_kind(TrialArgument& argument, const std::string& text) {
  static const std::map<std::string, bool (*)(TrialArgument&, std::string_view)> numbers{
      {"char", parse_number<std::int8_t>},   {"uchar", parse_number<std::uint8_t>},
      {"short", parse_number<std::int16_t>}, {"ushort", parse_number<std::uint16_t>},
      {"int", parse_number<std::int32_t>},   {"uint", parse_number<std::uint32_t>},
      {"long", parse_number<std::int64_t>},  {"ulong", parse_number<std::uint64_t>},
      {"float", parse_number<float>},        {"double", parse_number<double>}};
  const std::string kind = text.substr(0, text.find(':'));
  if (kind == text) return kind == "null";
  const std::string rest = text.substr(kind.size() + 1);
  if (numbers.contains(kind)) return numbers.at(kind)(argument, rest);
  if (kind == "local") {
    const bool is_size = parse_number<std::int32_t>(argument, rest) && rest[0] != '-';
    argument.kind = Kind::local;
    return is_size && argument.number > 0;
  }
  if (kind == "image") argument.kind = Kind::image;
  return (kind == "image" || kind == "buffer") && parse_memory(argument, rest);
}

std::vector<TrialArgument> parse_parameters(const std::vector<std::string>& texts) {
  std::vector<TrialArgument> arguments;
  for (const std::string& text : texts) {
    const std::size_t split = text.find('=');
    TrialArgument argument{split == text.npos ? fmt::format("arg{}", arguments.size() + 1)
                                              : text.substr(0, split)};
    if (!parse_kind(argument, text.substr(split + 1))) {
      reject(
          "--arg must be a number that fits its type, as in short:3 or float:0.5; null; "
          "local:BYTES; "
          "buffer:f32:ELEMENTS; or image:f16:WIDTHxHEIGHT[:PITCH]; not '{}'",
          text);
    }
    if (std::ranges::count(arguments, argument.name, &TrialArgument::name) > 0)
      reject("two arguments are named '{}'", argument.name);
    arguments.push_back(argument);
  }
  return arguments;
}

/// The given local size and, for a sweep, the powers of two that divide the global one.
std::vector<Shape> local_sizes(const Arguments& arguments) {
  const Shape& global = arguments.global;
  const Shape& given = arguments.local;
  if (global.empty() || global.size() > 3 || std::ranges::min(global) < 1 ||
      std::ranges::max(global) > std::numeric_limits<int>::max())
    reject("--global must be one to three sizes from 1 to 2^31 - 1, such as 256,256");
  if (!given.empty() && !std::ranges::equal(global, given, [](auto all, auto own) {
        return own > 0 && all % own == 0;
      }))
    reject("--local must have as many sizes as --global, and each must divide that one's");
  if (!arguments.sweep) return {given};
  std::vector<Shape> sizes{{}};
  for (const std::int64_t extent : global) {
    std::vector<Shape> longer;
    for (const Shape& shape : sizes) {
      for (std::int64_t size = 1; extent % size == 0 && volume(shape) * size <= largest_swept;
           size *= 2)
        longer.emplace_back(shape).push_back(size);
    }
    sizes = std::move(longer);
  }
  const std::int64_t least = std::min(smallest_swept, volume(std::ranges::max(sizes, {}, volume)));
  std::erase_if(sizes, [&](const Shape& shape) { return volume(shape) < least || shape == given; });
  sizes.insert(sizes.begin(), given);
  return sizes;
}

NamedTensors load_contents(const std::vector<std::string>& inputs,
                           const std::vector<TrialArgument>& parameters) {
  NamedTensors contents;
  for (const std::string& given : inputs) {
    const std::size_t split = given.find('=');
    for (const auto& [key, tensor] : load_arrays(given.substr(split + 1), Device("reference"))) {
      const std::string name = split == given.npos ? key : given.substr(0, split);
      const auto parameter = std::ranges::find(parameters, name, &TrialArgument::name);
      const bool are_floats =
          parameter != parameters.end() && parameter->dtype >= f16 && tensor.dtype() >= f16;
      if (!contents
               .emplace(name, are_floats ? converted_input(name, tensor, parameter->dtype) : tensor)
               .second)
        reject("the input '{}' is given twice", name);
    }
  }
  return contents;
}

void check_results(const Arguments& arguments, const NamedTensors& results,
                   const NamedTensors& expected, KernelTiming& timing) {
  for (const auto& [name, wanted] : expected) {
    if (!results.contains(name)) reject("--expect has '{}', which is no buffer or image", name);
    const Tensor& result = results.at(name);
    const bool both_floats = result.dtype() >= f16 && wanted.dtype() >= f16;
    const Tensor typed = both_floats ? diagnostics::converted(result, wanted.dtype()) : result;
    diagnostics::Difference difference = diagnostics::compare(
        typed.size() == wanted.size() ? reshape(typed, wanted.shape()) : typed, wanted);
    const double usual = result.dtype() < f16 ? 0 : size_of(result.dtype()) == 2 ? 2e-2 : 5e-4;
    timing.passed = timing.passed && difference.mismatch.empty() &&
                    difference.relative_l2 <= arguments.tolerance.value_or(usual);
    difference.name = name;
    timing.differences.push_back(difference);
  }
}

void measure(const Arguments& arguments, diagnostics::KernelTrial& trial, double seconds,
             double bytes, KernelTiming& timing) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  const auto end = Clock::now() + std::chrono::duration<double>(seconds);
  while (arguments.runs > 0 ? std::ssize(times) < arguments.runs
                            : times.size() < least_launches || Clock::now() < end) {
    times.push_back(trial.time());
  }
  std::ranges::sort(times);
  timing.launches = times.size();
  timing.median_seconds = times[times.size() / 2];
  timing.p99_seconds = times[times.size() * 99 / 100];
  timing.least_seconds = times[0];
  if (timing.median_seconds <= 0) return;
  timing.gflops = arguments.flops / timing.median_seconds / 1e9;
  timing.gigabytes = bytes / timing.median_seconds / 1e9;
}

void print(const KernelBenchmark& benchmark) {
  fmt::print("{}\n{} was built in {}\n", benchmark.device, benchmark.kernel,
             describe_time(benchmark.compile_seconds));
  for (const auto& [name, pitch] : benchmark.pitches) {
    fmt::print("image {}: {}\n", printable(name),
               pitch > 0 ? fmt::format("rows {} bytes apart", pitch) : "the driver's own layout");
  }
  fmt::print("\n{:<14} {:>12} {:>12} {:>9} {:>8} {:>9}\n", "local", "median us", "least us",
             "GFLOP/s", "GB/s", "launches");
  for (const KernelTiming& timing : benchmark.timings) {
    std::string local;
    for (const std::int64_t size : timing.local)
      local += fmt::format("{}{}", local.empty() ? "" : ",", size);
    fmt::print("{:<14} ", local.empty() ? "the driver's" : local);
    if (!timing.refusal.empty()) {
      fmt::print("{}\n", timing.refusal);
      continue;
    }
    fmt::print("{:>12.2f} {:>12.2f} {:>9} {:>8.1f} {:>9}", timing.median_seconds * 1e6,
               timing.least_seconds * 1e6,
               timing.gflops > 0 ? fmt::format("{:.1f}", timing.gflops) : "-", timing.gigabytes,
               timing.launches);
    if (!timing.differences.empty()) fmt::print("  {}", timing.passed ? "ok" : "FAILED");
    for (const diagnostics::Difference& difference : timing.differences) {
      fmt::print("; {} {}", printable(difference.name),
                 !difference.mismatch.empty()
                     ? difference.mismatch
                     : fmt::format("is off by {:.2e}", difference.relative_l2));
    }
    fmt::print("\n");
  }
}

}  // namespace

int bench_kernel(const Arguments& arguments) {
  if (arguments.operands.size() != 2)
    reject("kernel needs one file, of OpenCL C or a saved binary");
  if (!arguments.precision.empty() || arguments.fast_math || arguments.tune || arguments.images ||
      arguments.direct || !arguments.dims.empty() || !arguments.trace.empty() ||
      !arguments.mean.empty() || !arguments.deviation.empty()) {
    reject(
        "`bench kernel` takes none of the options of a model; give the compiler's with --options");
  }
  if (!(arguments.flops >= 0 && arguments.bytes >= 0))
    reject("--flops and --bytes must not be negative");
  const std::vector<TrialArgument> parameters = parse_parameters(arguments.parameters);
  const std::vector<Shape> sizes = local_sizes(arguments);
  const NamedTensors expected = arguments.expected.empty()
                                    ? NamedTensors()
                                    : load_arrays(arguments.expected, Device("reference"));
  const Device device(arguments.device.empty() ? "opencl" : arguments.device);
  std::optional<diagnostics::KernelTrial> built;
  try {
    built.emplace(device, arguments.operands[1], arguments.function, arguments.build_options,
                  parameters, load_contents(arguments.inputs, parameters));
  } catch (const InputError& error) {
    // A compiler's log has several lines.
    std::istringstream lines(error.what());
    for (std::string line; std::getline(lines, line);) note(line);
    return bad_input;
  }
  diagnostics::KernelTrial& trial = *built;
  if (!arguments.binary.empty()) diagnostics::save_text(arguments.binary, trial.binary());
  double bytes = arguments.bytes;
  for (const TrialArgument& parameter : parameters) {
    if (arguments.bytes == 0 && !parameter.shape.empty())
      bytes += static_cast<double>(volume(parameter.shape)) *
               static_cast<double>(size_of(parameter.dtype));
  }

  KernelBenchmark benchmark{fmt::format("{}: {}", device.name(), device.description()),
                            trial.name(), trial.compile_seconds(), trial.pitches()};
  bool has_saved = false;
  for (const Shape& local : sizes) {
    KernelTiming& timing = benchmark.timings.emplace_back(KernelTiming{local});
    show_progress(
        fmt::format("timing local size {} of {}", benchmark.timings.size(), sizes.size()));
    NamedTensors results;
    try {
      results = trial.run(arguments.global, local);
    } catch (const Error& error) {
      if (sizes.size() == 1) throw;
      timing.refusal = error.what();
      continue;
    }
    if (!arguments.output.empty() && !std::exchange(has_saved, true))
      save_arrays(arguments.output, results);
    check_results(arguments, results, expected, timing);
    measure(arguments, trial, arguments.seconds / static_cast<double>(sizes.size()), bytes, timing);
  }
  show_progress("");
  std::ranges::stable_sort(benchmark.timings, {}, [](const KernelTiming& timing) {
    return std::tuple(!timing.refusal.empty(), !timing.passed, timing.median_seconds);
  });
  if (!benchmark.timings[0].refusal.empty()) reject("{}", benchmark.timings[0].refusal);
  if (arguments.json) fmt::print("{}", to_json(benchmark));
  if (!arguments.json) print(benchmark);
  return std::ranges::all_of(benchmark.timings, &KernelTiming::passed) ? success : failure;
}

}  // namespace frit::program
