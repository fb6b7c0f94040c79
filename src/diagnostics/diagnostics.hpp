#pragma once

#include <frit/frit.hpp>

/// What the `frit` command needs beyond the public API. This header is not installed.
namespace frit::diagnostics {

// Inputs and outputs.

/// Seeded random values. An open dimension takes the top of its range, or else 1.
NamedTensors random_inputs(const Model& model);
/// Casts on the host, with no compilation.
Tensor converted(const Tensor& tensor, DType dtype);
/// The file appears by rename, so a failure leaves the old one whole.
void save_text(const std::string& path, std::string_view text);

bool is_plan(const std::string& path);
/// The name of a device's target, and its threads.
std::pair<std::string, int> target_of(const Device& device);

// Built-in models.

/// The product of the inputs "a" [m, k] and "b" [k, n].
Model gemm_model(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype,
                 const ModelOptions& options);
struct Convolution {
  Shape input;    ///< images, height, width, channels
  Shape filters;  ///< their number, height and width
  std::int64_t stride = 1;
  std::int64_t groups = 1;
};
/// A convolution with a bias, padded by half a filter, from "x" to "y". Both are channels-last and
/// of the options' precision.
Model conv_model(const Convolution& sizes, const ModelOptions& options);
/// A small residual image classifier with seeded random weights.
Model demo_model(const ModelOptions& options);

// Inspecting and timing.

/// One launch.
struct Kernel {
  std::string name;
  std::vector<std::string> origins;  ///< the model's nodes
  std::int64_t flops = 0;
  std::int64_t bytes = 0;
  std::vector<int> producers;
  double seconds = 0;  ///< in a Timing
  int position = 0;    ///< likewise: among all kernels, with those that did not run
};

struct Inspection {
  std::string target;
  int stages = 0;
  std::int64_t arena_bytes = 0;
  std::vector<Kernel> kernels;
  std::string source;
  std::string assembly;  ///< if asked for
};

/// Compiles for a named target or, if that is empty, for the model's device.
Inspection inspect(const Model& model, const NamedTensors& inputs, const std::string& target,
                   bool assembly);
std::vector<std::string> supported_operators();

/// A function, which equal kernels share.
struct Code {
  std::string source, assembly;
};

struct ListedKernel {
  Kernel kernel;
  std::string ir;
  int code = 0;                 ///< in Listing::codes
  std::int64_t live_bytes = 0;  ///< of the temporaries of its stage, while it runs
};

struct Listing {
  std::string target;
  std::vector<ListedKernel> kernels;
  std::vector<Code> codes;
  std::string assembly_refusal;  ///< why there is no assembly, if there is none
};

enum class Sizes : std::uint8_t { typical, of_inputs };

/// As `inspect`, with the code of each kernel by itself. `sizes` are those that memory is told for.
Listing list_kernels(const Model& model, const NamedTensors& inputs, const std::string& target,
                     Sizes sizes);

struct Timing {
  double first_call_seconds = 0;  ///< compilation included
  std::vector<double> samples;    ///< seconds per call, ascending
  int calls_per_sample = 1;       ///< a GPU gets several calls at once, to hide the wait
  std::vector<Kernel> kernels;
};

/// Takes `runs` samples or, if that is 0, as many as fit in `seconds`.
Timing time_model(const Model& model, const NamedTensors& inputs, int runs, double seconds);

/// The rates of frit's own large matrix product and of a large copy.
struct Roofline {
  double flops_per_second = 0;
  double bytes_per_second = 0;

  /// The time that these rates allow a kernel, over the time that it took.
  [[nodiscard]] double share_of(const Kernel& kernel) const;
};
Roofline measure_roofline(const Device& device, DType dtype);

// Checking.

struct Difference {
  std::string name;
  std::string mismatch;      ///< of the type or shape; if so, the rest is unset
  double relative_l2 = 0;    ///< infinite if a NaN or an infinity differs
  std::int64_t beyond = 0;   ///< elements outside the tolerances, which integers must meet exactly
  std::string first_beyond;  ///< the first such element, in words
};

Difference compare(const Tensor& actual, const Tensor& expected, double relative = 0,
                   double absolute = 0);

/// What ModelOptions::weights did to a model.
struct WeightError {
  int weights = 0;
  std::int64_t bytes_before = 0, bytes_after = 0;
  double relative_l2 = 0;  ///< of them all
  std::string worst;
  double worst_relative_l2 = 0;
};
WeightError weight_error(const Model& model);

struct Check {
  std::vector<Difference> outputs;
  std::vector<std::string> warnings;  ///< such as a kernel that overflows
};

/// Runs the model on its device and on the reference interpreter.
/// The warnings name the first kernel that overflows f16 or, if an output is off by more than
/// `tolerance`, that departs from the reference.
Check check_model(const Model& model, const NamedTensors& inputs, double tolerance);

enum class Verdict : std::uint8_t { passed, failed, refused };

struct TestResult {
  std::string name;
  Verdict verdict = Verdict::passed;
  std::string reason;
};

/// The ONNX test folders that `path` is or holds, in order. Each has a model.onnx.
std::vector<std::string> find_onnx_tests(const std::string& path);
TestResult run_onnx_test(const std::string& folder, const ModelOptions& options);

}  // namespace frit::diagnostics
