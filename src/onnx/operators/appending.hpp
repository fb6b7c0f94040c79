#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// A sequence that a Loop's body only appends to, and that only one ConcatFromSequence reads
/// afterwards, as PyTorch exports a list. The loop can then gather a tensor in its place.
class Appending {
 public:
  /// For the loop's carried value `position`, not counting the condition.
  static std::optional<Appending> find(const Call& loop, const Graph& body, int position);

  /// What one trip has appended to an empty sequence, as one tensor.
  Value joined_parts(const Item& sequence);
  /// For parts whose length varies: a tensor to start from, and the same with another part.
  /// `joined_parts` must have seen a part.
  [[nodiscard]] Value nothing() const;
  [[nodiscard]] Value extended(const Value& earlier, const Value& part) const;
  /// The parts of all trips, from a loop's rows.
  [[nodiscard]] Value from_rows(const Value& rows) const;
  /// The sequence after the loop.
  [[nodiscard]] static Item after(const Item& first, const Value& all);

 private:
  int64_t given_axis_ = 0;
  bool new_axis_ = false;
  int axis_ = 0;
  Value example_;
};

}  // namespace frit::onnx
