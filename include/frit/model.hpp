#pragma once

#include <frit/tensor.hpp>
#include <optional>

namespace frit {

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
  /// One compilation serves every size in a dimension's range. An open dimension that is not listed
  /// is compiled for each size that occurs.
  std::map<std::string, Range> dims;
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
};

/// A loaded model. It is compiled by the first call, and again for inputs of a new shape. Copies
/// refer to the same model, and calls from several threads take turns.
class Model {
 public:
  /// Queues one run. The inputs must be on the model's device.
  NamedTensors operator()(const NamedTensors& inputs) const;

  [[nodiscard]] std::vector<Port> inputs() const;
  [[nodiscard]] std::vector<Port> outputs() const;
  [[nodiscard]] std::map<std::string, std::string> metadata() const;
  [[nodiscard]] const ModelOptions& options() const;

 private:
  friend struct api::Access;
  struct State;

  Model() = default;

  std::shared_ptr<State> state_;
};

/// Loads an ONNX file. The file is mapped, and must not change while the model is in use.
Model load(const std::string& path, const ModelOptions& options = {});
/// Loads an ONNX model that has no external data from a copy of its bytes.
Model load_from_memory(std::string_view bytes, const ModelOptions& options = {});

}  // namespace frit
