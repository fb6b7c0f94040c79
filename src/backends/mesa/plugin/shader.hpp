#pragma once

#include <functional>
#include <map>
#include <vector>

#include "backends/mesa/plugin/library.hpp"
#include "ir/loop.hpp"

namespace frit::mesa {

struct Definition;
using Value = Definition*;  ///< a nir_def, which has a width and no type
using Values = std::vector<Value>;

int bits_of(Value value);
int components_of(Value value);
/// The bits of a value in NIR. A bool has 1, although it has 8 in memory.
int bits_of(DType dtype);

/// Writes a compute shader in NIR. Every float operation is exact: Mesa may rearrange nothing.
class Shader {
 public:
  Shader(const std::string& name, const void* options);
  ~Shader();
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;

  [[nodiscard]] void* get() { return field<void*>(&builder_, builder_shader); }
  [[nodiscard]] void* function() { return field<void*>(&builder_, builder_function); }
  /// Gives up the shader to an owner in Mesa.
  void* release();
  std::string text();
  /// Whether any operation gives an 8-bit value.
  [[nodiscard]] bool computes_bytes() const { return computes_bytes_; }

  Value integer(std::int64_t value, int bits = 32);
  Value constant(const ir::Expr& constant);
  Value number(DType dtype, double value) { return constant(ir::number(dtype, value)); }
  Value alu(const std::string& operation, Values operands);
  Value component(Value vector, int index);
  Value vector(const Values& parts);
  /// An integer with more or fewer bits.
  Value resized(Value value, int bits, bool has_sign = false);

  struct Shape {
    int components = 0;  ///< of what is loaded or stored; 0 where the intrinsic fixes them
    int bits = 0;        ///< of the result
  };
  using Indices = std::map<int, int>;
  Value intrinsic(const std::string& name, const Values& operands, Shape shape,
                  const Indices& indices = {});

  Value declare(int components, int bits, bool is_divergent);
  Value read(Value variable);
  void write(Value variable, Value value);

  using Body = std::function<void()>;
  void branch(Value condition, const Body& body, const Body& otherwise = nullptr);
  /// Repeats the body until the condition that it gives is false.
  void repeat(const std::function<Value()>& body);

 private:
  void* make_intrinsic(const std::string& name, const Values& operands, Shape shape,
                       const Indices& indices);
  void insert(void* instruction);

  Record<builder_size> builder_;
  std::map<Value, Shape> variables_;
  bool computes_bytes_ = false;
};

}  // namespace frit::mesa
