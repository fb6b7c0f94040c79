#pragma once

#include "backends/vulkan/writer.hpp"
#include "ir/loop.hpp"

namespace frit::codegen::spirv {

/// The bits of a scalar or a vector, as the ids of 32-bit words.
class Bits {
 public:
  explicit Bits(Writer& writer) : writer_(&writer) {}

  /// Adds a Writer::carrier of this many bytes, or a value of this type.
  void append(Id carrier, int bytes);
  void append_element(Id value, DType dtype);
  /// The `index`-th piece of these bits, where each piece has `bytes`.
  [[nodiscard]] Id piece(int index, int bytes) const;
  [[nodiscard]] Id element(int index, DType dtype) const;

  [[nodiscard]] int bytes() const { return bytes_; }
  Words& words() { return words_; }

 private:
  Writer* writer_;
  Words words_;
  int bytes_ = 0;
};

/// An offset in elements.
struct Offset {
  Id id;
  DType dtype;
};

/// A function's table of arguments and its memories.
class Memories {
 public:
  /// With `is_coherent`, accesses to shared memory say that other threads take part, as the Vulkan
  /// memory model wants.
  Memories(Writer& writer, const ir::Function& function, bool is_coherent);

  /// The u64 at this position, counted from the first argument.
  Id argument(int position);
  [[nodiscard]] int addresses() const { return addresses_; }
  [[nodiscard]] std::int64_t shared_bytes() const { return shared_bytes_; }

  /// `valid` is 0 for an access that has no guard.
  Bits load(int memory, Offset offset, int bytes, Id valid);
  void store(int memory, Offset offset, const Bits& bits);
  /// The pointer and the stride with which a cooperative matrix reaches shared memory. It starts
  /// `skipped` elements after `offset`.
  std::pair<Id, Id> matrix_place(int memory, Offset offset, std::int64_t skipped,
                                 std::int64_t pitch);
  /// What follows the operands of an access to shared memory.
  [[nodiscard]] Words with_flags(Words operands) const;

 private:
  /// Global memory is an address. Other memory is an array of carriers, which cannot be read as
  /// another type: of four words if no access is smaller than one, else of the smallest access.
  struct Region {
    Id id = 0;
    int smallest = 16, largest = 0;  ///< bytes of its accesses
    [[nodiscard]] int unit() const { return largest == 16 && smallest >= 4 ? 16 : smallest; }
  };

  void note_accesses(const std::vector<ir::Statement>& block);
  Id address_of(int memory, Offset offset);
  Id global_pointer(Id address, int bytes);
  /// A pointer to the `index`-th piece of `bytes` from an offset in an array.
  Id array_pointer(int memory, Id offset, int index, int bytes);
  [[nodiscard]] int piece_bytes(int memory, int bytes) const;

  Writer& writer_;
  const ir::Function& function_;
  bool is_coherent_;
  std::vector<Region> regions_;
  Id table_ = 0;
  int addresses_ = 0;
  std::int64_t shared_bytes_ = 0;
};

}  // namespace frit::codegen::spirv
