#pragma once

#include <frit/tensor.hpp>
#include <functional>
#include <optional>

namespace frit {

namespace api {
struct ModelState;
}  // namespace api

/// The sizes that a named dimension may take, both included.
struct Range {
  std::int64_t low = 1;
  std::int64_t high = low;
};

struct ModelOptions {
  Device device;
  /// The float type of weights and intermediates; by default the model's own. Inputs and outputs
  /// keep their declared types.
  std::optional<DType> precision;
  /// Allows rewrites that disregard NaN, infinities and signed zeros.
  bool fast_math = false;
  /// Fixes or narrows open dimensions. One compilation serves all sizes of the others too.
  std::map<std::string, Range> dims;
  /// Times a dozen tilings of each kernel on the device when compiling. The outcome is cached.
  bool tune = false;
  std::function<void(double)> progress;  ///< told the fraction of the tuning that is done
  /// Lets a CPU compute 3x3 convolutions by tiles, which is faster and rounds a little more.
  bool winograd = true;
  /// On `opencl`, keeps the operands of convolutions and matrix products in images, which many
  /// mobile GPUs read faster than buffers.
  bool images = false;
  /// Reads weights in place from the model's files, which saves their copy in memory and shares
  /// them among processes. The files must then not change while the model is in use.
  bool mapped = false;
  /// "int8" or "int4" quantises the large float weights of an ONNX model as it loads.
  std::string weights;
  /// Lets Hopper round the f32 operands of convolutions and matrix products to 11 bits (TF32).
  bool tf32 = false;
};

struct PlanOptions {
  std::string target;  ///< such as "aarch64" or "sm_87"; by default the device's
  int threads = 0;     ///< the CPU threads to divide the work for; by default the device's, or 4
  bool self_test = false;  ///< stores the reference's results for seeded inputs, to check at load
  /// In order. By default a model's own, or input0, input1, ... and output0, ... for a function.
  std::vector<std::string> input_names, output_names;
};

struct Dimension {
  std::int64_t size = -1;  ///< or -1 if it is open
  std::string name;        ///< of an open dimension; may be empty
};

/// An input or output as the model declares it. A float8 or sub-byte type appears as u8 or i8, with
/// a byte per element.
struct Port {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
  bool sequence = false;  ///< its tensors are named "NAME[0]", "NAME[1]", ...
  bool optional = false;  ///< it may be absent
  bool on_host = false;   ///< run-time scalars of a saved function: best given as a `cpu` tensor
};

/// Gives the tensor that an output is to be written to, or nothing for a new one.
using OutputPlacer =
    std::function<std::optional<Tensor>(const std::string& name, const Shape& shape, DType dtype)>;

/// An ONNX model, which the first call compiles for every size, or a plan. Copies
/// refer to the same model. Calls from several threads run side by side, unless it has state.
class Model {
 public:
  /// Queues one run. The inputs must be on the model's device.
  NamedTensors operator()(const NamedTensors& inputs) const;

  /// Likewise, and assigns the outputs to the given tensors; those left out are dropped. Wrapped
  /// memory is written directly.
  void run(const NamedTensors& inputs, const NamedTensors& outputs) const;
  /// Refuses an output that is a temporary slice or view of another tensor.
  void run(const NamedTensors& inputs, const NamedTensors&& outputs) const;
  /// Asks `place` for each output once its shape is known, and returns those that it did not place.
  /// An output whose shape depends on data is copied to its place; the others are written there.
  NamedTensors run_into(const NamedTensors& inputs, const OutputPlacer& place) const;

  /// Compiles a plan, which runs with no compiler.
  void save(const std::string& path, const PlanOptions& options = {}) const;
  [[nodiscard]] std::string to_bytes(const PlanOptions& options = {}) const;

  [[nodiscard]] std::vector<Port> inputs() const;
  /// The further inputs that have a value in the model, which a call may replace.
  [[nodiscard]] std::vector<Port> inputs_with_defaults() const;
  [[nodiscard]] std::vector<Port> outputs() const;
  [[nodiscard]] std::map<std::string, std::string> metadata() const;
  /// Those that an ONNX file has of the fields producer_name, producer_version, domain,
  /// model_version, doc_string, graph_name and graph_doc_string. A plan has none.
  [[nodiscard]] std::map<std::string, std::string> header() const;
  [[nodiscard]] const ModelOptions& options() const;

 private:
  friend struct api::Access;

  Model() = default;

  std::shared_ptr<api::ModelState> state_;
};

/// Loads an ONNX file or a plan. Unless `options.mapped` is set, it has no further need of the
/// file.
Model load(const std::string& path, const ModelOptions& options = {});

/// The contents of the files that hold an ONNX model's external data, by their names in the model.
using DataFiles = std::map<std::string, std::string_view>;

/// Loads an ONNX model or a plan from a copy of its bytes, and of those of `files`.
Model load_from_memory(std::string_view bytes, const ModelOptions& options = {},
                       const DataFiles& files = {});

/// Why frit cannot run some nodes of an ONNX model's main graph, by their positions in the file. It
/// compiles nothing. A node is judged by its operator and types alone if the rank of an input is
/// neither declared nor computed, or if what it does depends on the contents of the inputs.
std::map<int, std::string> unsupported_nodes(std::string_view bytes, const DataFiles& files = {});

}  // namespace frit
