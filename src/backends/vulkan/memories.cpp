#include "backends/vulkan/memories.hpp"

#include <algorithm>
#include <bit>

#include "backends/vulkan/arithmetic.hpp"
#include "backends/vulkan/spirv_bundle.hpp"

namespace frit::codegen::spirv {
namespace {

constexpr int word_bytes = 4;
constexpr int table_word = 8;

int bytes_of(DType dtype) { return static_cast<int>(size_of(dtype)); }

spv::StorageClass storage_of(const ir::Memory& memory) {
  return memory.space == ir::Space::shared ? spv::StorageClassWorkgroup : spv::StorageClassFunction;
}

}  // namespace

void Bits::append(Id carrier, int bytes) {
  Writer& writer = *writer_;
  const Id word = writer.type(u32);
  const int used = bytes_ % word_bytes;
  bytes_ += bytes;
  for (int i = 0; bytes > word_bytes && i < bytes / word_bytes; ++i)
    words_.push_back(writer.compute(spv::OpCompositeExtract, word, {carrier, Id(i)}));
  if (bytes > word_bytes) return;
  const Id wide = convert(writer, carrier, unsigned_type(bytes), u32);
  if (used == 0) return words_.push_back(wide);
  const Id moved =
      writer.compute(spv::OpShiftLeftLogical, word, {wide, writer.word(int64_t{8} * used)});
  words_.back() = writer.compute(spv::OpBitwiseOr, word, {words_.back(), moved});
}

Id Bits::piece(int index, int bytes) const {
  Writer& writer = *writer_;
  const auto first = words_.begin() + index * bytes / word_bytes;
  if (bytes > word_bytes)
    return writer.compute(spv::OpCompositeConstruct, writer.carrier(bytes),
                          {first, first + bytes / word_bytes});
  const int64_t skipped = index * bytes % word_bytes;
  const Id moved = skipped == 0 ? *first
                                : writer.compute(spv::OpShiftRightLogical, writer.type(u32),
                                                 {*first, writer.word(8 * skipped)});
  return convert(writer, moved, u32, unsigned_type(bytes));
}

void Bits::append_element(Id value, DType dtype) {
  const Id carrier = writer_->carrier(bytes_of(dtype));
  append(dtype == boolean                  ? convert(*writer_, value, boolean, u8)
         : writer_->type(dtype) == carrier ? value
                                           : writer_->compute(spv::OpBitcast, carrier, {value}),
         bytes_of(dtype));
}

Id Bits::element(int index, DType dtype) const {
  const Id bits = piece(index, bytes_of(dtype));
  if (dtype == boolean) return convert(*writer_, bits, u8, boolean);
  const Id type = writer_->type(dtype);
  return type == writer_->carrier(bytes_of(dtype)) ? bits
                                                   : writer_->compute(spv::OpBitcast, type, {bits});
}

Memories::Memories(Writer& writer, const ir::Function& function, bool is_coherent)
    : writer_(writer),
      function_(function),
      is_coherent_(is_coherent),
      regions_(function.memories.size()) {
  const Id address = writer.type(u64);
  const Id constants = writer.variable(spv::StorageClassPushConstant, writer.block_of(address));
  const Id member =
      writer.compute(spv::OpAccessChain, writer.pointer(spv::StorageClassPushConstant, address),
                     {constants, writer.word(0)});
  table_ = writer.compute(spv::OpLoad, address, {member});
  note_accesses(function.body);
  for (int id = 0; id < count(regions_); ++id) {
    const ir::Memory& memory = function.memories[id];
    Region& region = regions_[id];
    if (memory.space == ir::Space::global) {
      region.id = argument(addresses_++);
      continue;
    }
    const int64_t length =
        std::max<int64_t>(ceil_div(memory.size * bytes_of(memory.dtype), region.unit()), 1);
    region.id = writer.variable(
        storage_of(memory),
        writer.declare(spv::OpTypeArray, {writer.carrier(region.unit()), writer.word(length)}));
    if (memory.space == ir::Space::shared) shared_bytes_ += length * region.unit();
  }
}

void Memories::note_accesses(const std::vector<ir::Statement>& block) {
  const auto note = [&](int memory, const ir::Expr& value) {
    Region& region = regions_[memory];
    region.smallest = std::min(region.smallest, value->lanes * bytes_of(value->dtype));
    region.largest = std::max(region.largest, value->lanes * bytes_of(value->dtype));
  };
  for (const ir::Statement& statement : block) {
    if (statement.action == ir::Action::store) note(statement.memories[0], statement.args[1]);
    if (statement.action == ir::Action::let && statement.args[0]->op == ir::Op::load)
      note(statement.args[0]->id, statement.result);
    note_accesses(statement.body);
    note_accesses(statement.otherwise);
  }
}

Id Memories::argument(int position) {
  const Id type = writer_.type(u64);
  const Id offset =
      writer_.constant(u64, {int64_t{spirv_bundle::zero_words + position} * table_word});
  const Id pointer =
      global_pointer(writer_.compute(spv::OpIAdd, type, {table_, offset}), table_word);
  const Id words = writer_.compute(spv::OpLoad, writer_.carrier(table_word),
                                   {pointer, spv::MemoryAccessAlignedMask, table_word});
  return writer_.compute(spv::OpBitcast, type, {words});
}

Id Memories::address_of(int memory, Offset offset) {
  const Id type = writer_.type(u64);
  const Id size = writer_.constant(u64, {bytes_of(function_.memories[memory].dtype)});
  const Id bytes =
      writer_.compute(spv::OpIMul, type, {convert(writer_, offset.id, offset.dtype, i64), size});
  return writer_.compute(spv::OpIAdd, type, {regions_[memory].id, bytes});
}

Id Memories::global_pointer(Id address, int bytes) {
  constexpr spv::StorageClass storage = spv::StorageClassPhysicalStorageBuffer;
  if (bytes < word_bytes) {
    writer_.require(bytes == 1 ? spv::CapabilityStorageBuffer8BitAccess
                               : spv::CapabilityStorageBuffer16BitAccess);
  }
  const Id carrier = writer_.carrier(bytes);
  const Id block = writer_.compute(spv::OpConvertUToPtr,
                                   writer_.pointer(storage, writer_.block_of(carrier)), {address});
  return writer_.compute(spv::OpAccessChain, writer_.pointer(storage, carrier),
                         {block, writer_.word(0)});
}

int Memories::piece_bytes(int memory, int bytes) const {
  const int unit = regions_[memory].unit();
  return bytes >= unit ? unit : word_bytes;
}

Id Memories::array_pointer(int memory, Id offset, int index, int bytes) {
  const ir::Memory& place = function_.memories[memory];
  const int unit = regions_[memory].unit();
  const auto apply = [&](spv::Op op, Id a, int b) {
    return b == 0 ? a : writer_.compute(op, writer_.type(u32), {a, writer_.word(b)});
  };
  const auto log2 = [](int power) { return std::countr_zero(static_cast<unsigned>(power)); };
  const int shift = log2(bytes) - log2(bytes_of(place.dtype));
  const Id first = apply(shift < 0 ? spv::OpShiftLeftLogical : spv::OpShiftRightLogical, offset,
                         std::abs(shift));
  Words chain{regions_[memory].id, apply(spv::OpIAdd, first, index)};
  if (bytes < unit) {
    chain.push_back(apply(spv::OpBitwiseAnd, chain[1], unit / bytes - 1));
    chain[1] = apply(spv::OpShiftRightLogical, chain[1], log2(unit / bytes));
  }
  return writer_.compute(spv::OpAccessChain,
                         writer_.pointer(storage_of(place), writer_.carrier(bytes)), chain);
}

Words Memories::with_flags(Words operands) const {
  if (is_coherent_) operands.push_back(spv::MemoryAccessNonPrivatePointerMask);
  return operands;
}

Bits Memories::load(int memory, Offset offset, int bytes, Id valid) {
  const ir::Space space = function_.memories[memory].space;
  const auto guarded = [&](DType dtype, Id value, Id otherwise) {
    return valid == 0
               ? value
               : writer_.compute(spv::OpSelect, writer_.type(dtype), {valid, value, otherwise});
  };
  Bits bits(writer_);
  if (space == ir::Space::global) {
    // The table starts with zeros. A branch would make the thread wait for one load before the
    // next.
    const Id pointer = global_pointer(guarded(u64, address_of(memory, offset), table_), bytes);
    bits.append(writer_.compute(spv::OpLoad, writer_.carrier(bytes),
                                {pointer, spv::MemoryAccessAlignedMask, Id(bytes)}),
                bytes);
    return bits;
  }
  const Id start = guarded(u32, convert(writer_, offset.id, offset.dtype, u32), writer_.word(0));
  const int size = piece_bytes(memory, bytes);
  for (int index = 0; index < bytes / size; ++index) {
    const Words operands{array_pointer(memory, start, index, size)};
    bits.append(writer_.compute(spv::OpLoad, writer_.carrier(size),
                                space == ir::Space::shared ? with_flags(operands) : operands),
                size);
  }
  for (Id& word : bits.words()) word = guarded(u32, word, writer_.word(0));
  return bits;
}

void Memories::store(int memory, Offset offset, const Bits& bits) {
  const ir::Space space = function_.memories[memory].space;
  const int bytes = bits.bytes();
  if (space == ir::Space::global) {
    return writer_.effect(spv::OpStore,
                          {global_pointer(address_of(memory, offset), bytes), bits.piece(0, bytes),
                           spv::MemoryAccessAlignedMask, Id(bytes)});
  }
  const Id start = convert(writer_, offset.id, offset.dtype, u32);
  const int size = piece_bytes(memory, bytes);
  for (int index = 0; index < bytes / size; ++index) {
    const Words operands{array_pointer(memory, start, index, size), bits.piece(index, size)};
    writer_.effect(spv::OpStore, space == ir::Space::shared ? with_flags(operands) : operands);
  }
}

std::pair<Id, Id> Memories::matrix_place(int memory, Offset offset, int64_t skipped,
                                         int64_t pitch) {
  const int unit = regions_[memory].unit();
  const int element = bytes_of(function_.memories[memory].dtype);
  return {array_pointer(memory, convert(writer_, offset.id, offset.dtype, u32),
                        static_cast<int>(skipped * element / unit), unit),
          writer_.word(pitch * element / unit)};
}

}  // namespace frit::codegen::spirv
