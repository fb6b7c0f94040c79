#pragma once

#include <array>
#include <functional>
#include <map>
#include <set>
#include <spirv/unified1/spirv.hpp>
#include <string_view>
#include <vector>

#include "ir/op.hpp"

namespace frit::codegen::spirv {

using Id = std::uint32_t;
using Words = std::vector<std::uint32_t>;

/// The words of a module with one compute shader. Integers have no sign here: operations do. The
/// 16-bit floats are held as their bits.
class Writer {
 public:
  Writer();

  Id fresh() { return next_id_++; }
  void require(spv::Capability capability) { capabilities_.insert(capability); }
  void require_extension(std::string_view name);
  void decorate(Id id, const Words& decoration);
  void execution_mode(const Words& mode);

  /// A type or a constant; each is declared once. `operands` leave out the result.
  Id declare(spv::Op op, const Words& operands);
  Id type(DType dtype);
  Id float_type(int bytes);
  /// The unsigned integer of this many bytes or, from 8, the vector of 32-bit ones.
  Id carrier(int bytes);
  Id pointer(spv::StorageClass storage, Id pointee);
  /// A structure of one member, as memory outside the shader needs.
  Id block_of(Id member);
  Id constant(DType dtype, ir::Scalar scalar);
  Id number(DType dtype, double value);
  Id word(std::int64_t value) { return constant(u32, {value}); }
  Id null(Id type);
  Id variable(spv::StorageClass storage, Id pointee);
  /// Reads a built-in input, or a component of one that is a vector.
  Id built_in(spv::BuiltIn which, int component = -1);

  /// Instructions in the current block.
  Id compute(spv::Op op, Id type, const Words& operands);
  void effect(spv::Op op, const Words& operands);
  Id extended(std::uint32_t instruction, Id type, Words operands);

  void branch(Id condition, const std::function<void()>& body,
              const std::function<void()>& otherwise = nullptr);
  /// A loop over signed integers. `bounds` are the begin, the end and the step.
  void loop(DType dtype, const std::array<Id, 3>& bounds, spv::LoopControlMask control,
            const std::function<void(Id)>& body);

  /// A mask of the sizes of the float types in use.
  [[nodiscard]] std::uint32_t float_bytes() const { return float_bytes_; }
  Words finish(spv::MemoryModel model);

 private:
  static void append(Words& section, spv::Op op, const Words& operands);
  Id declare_constant(spv::Op op, Id type, const Words& operands);
  void begin_block(Id label);

  Id next_id_ = 1;
  Id main_, instructions_, first_block_, block_;
  std::set<spv::Capability> capabilities_;
  Words extensions_, modes_, decorations_, globals_, variables_, body_, interface_;
  std::map<Words, Id> declared_;
  std::map<spv::BuiltIn, Id> built_ins_;
  std::uint32_t float_bytes_ = 0;
};

}  // namespace frit::codegen::spirv
