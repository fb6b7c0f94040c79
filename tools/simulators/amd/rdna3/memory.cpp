// Scalar loads, and vector accesses to global, scratch and shared memory.
#include <algorithm>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

constexpr Type type_for(int bytes) {
  return bytes <= 4    ? Type::b32
         : bytes == 8  ? Type::b64
         : bytes == 12 ? Type::b96
         : bytes == 16 ? Type::b128
         : bytes == 32 ? Type::b256
                       : Type::b512;
}

template <class Action>
void for_active_lanes(const Wave& wave, const Action& action) {
  for (u32 bits = wave.active(); bits != 0; bits &= bits - 1) action(std::countr_zero(bits));
}

void load_scalars(Wave& wave, const Instruction& instruction) {
  const u64 address = wave.read_scalar(instruction.sources[0]) +
                      wave.read_scalar(instruction.sources[1]) + instruction.offset;
  const u64 bytes = instruction.result.words * sizeof(u32);
  std::memcpy(&wave.scalars[instruction.result.index],
              wave.port->access(address & ~u64{3}, bytes, Path::scalar, false), bytes);
}

/// The addresses of a flat, global or scratch instruction.
class Flat {
 public:
  Flat(Wave& wave, const Instruction& instruction) : wave_(wave), segment_(instruction.segment) {
    const Operand& offsets = instruction.sources[0];
    const Operand& base = instruction.sources[2];
    if (offsets.words == 2) {
      wave.read(offsets, addresses_);
    } else if (offsets.words == 1) {
      std::ranges::copy(wave.vector(offsets.index), addresses_.begin());
    } else {
      addresses_.fill(0);
    }
    start_ = (base.kind == Operand::absent ? 0 : wave.read_scalar(base)) + instruction.offset;
  }

  template <int bytes>
  void move(int lane, void* value, bool writes) const {
    const u64 address = addresses_[lane] + start_;
    if (segment_ == Segment::scratch || is_in(address, scratch_aperture))
      return move_scratch(lane, static_cast<u32>(address), static_cast<std::byte*>(value), bytes,
                          writes);
    std::byte* place =
        is_in(address, lds_aperture)
            ? wave_.shared->access(static_cast<u32>(address), bytes, wave_.number, writes)
            : wave_.port->access(address, bytes, Path::vector, writes);
    writes ? std::memcpy(place, value, bytes) : std::memcpy(value, place, bytes);
  }

  [[nodiscard]] std::byte* atomic(int lane, u32 bytes) const {
    const u64 address = addresses_[lane] + start_;
    return is_in(address, lds_aperture)
               ? wave_.shared->access_atomically(static_cast<u32>(address), bytes)
               : wave_.port->access(address, bytes, Path::vector, true);
  }

 private:
  [[nodiscard]] bool is_in(u64 address, u64 aperture) const {
    return segment_ == Segment::flat && address >> 32 == aperture >> 32;
  }

  /// The words of a wave's lanes are interleaved.
  void move_scratch(int lane, u32 offset, std::byte* value, u32 bytes, bool writes) const {
    if (u64{offset} + bytes > wave_.scratch_bytes) {
      reject("a lane has {} bytes of scratch memory, and uses {} at {}", wave_.scratch_bytes, bytes,
             offset);
    }
    const u64 width = wave_.is_wide ? 2 * lanes : lanes;
    std::byte* slot = wave_.port->direct(wave_.scratch, wave_.scratch_bytes * width, true);
    for (u32 i = 0; i < bytes; ++i, ++offset) {
      std::byte& place = slot[(offset / 4 * width + wave_.half * lanes + lane) * 4 + offset % 4];
      writes ? place = value[i] : value[i] = place;
    }
  }

  Wave& wave_;
  Segment segment_;
  Lanes<u64> addresses_;
  u64 start_;
};

/// The addresses of a DS instruction.
class Shared {
 public:
  Shared(Wave& wave, const Instruction& instruction)
      : offset(instruction.offset),
        wave_(wave),
        addresses_(wave.vector(instruction.sources[0].index)) {}

  template <int bytes>
  void move(int lane, void* value, bool writes) const {
    std::byte* place = wave_.shared->access(addresses_[lane] + offset, bytes, wave_.number, writes);
    writes ? std::memcpy(place, value, bytes) : std::memcpy(value, place, bytes);
  }
  [[nodiscard]] std::byte* atomic(int lane, u32 bytes) const {
    return wave_.shared->access_atomically(addresses_[lane] + offset, bytes);
  }

  u32 offset;

 private:
  Wave& wave_;
  Lanes<u32> addresses_;
};

template <int bytes, class Space>
void load_words(Wave& wave, const Space& space, int first) {
  Lanes<u32>* registers = &wave.vector(first);
  for_active_lanes(wave, [&](int lane) {
    std::array<u32, bytes / 4> words;
    space.template move<bytes>(lane, words.data(), false);
    for (int i = 0; i < bytes / 4; ++i) registers[i][lane] = words[i];
  });
}

template <int bytes, int shift, class Space>
void store_words(Wave& wave, const Space& space, int first) {
  const Lanes<u32>* registers = &wave.vector(first);
  for_active_lanes(wave, [&](int lane) {
    std::array<u32, (bytes + 3) / 4> words;
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = registers[i][lane] >> shift;
    space.template move<bytes>(lane, words.data(), true);
  });
}

template <class Space, int bytes>
void load(Wave& wave, const Instruction& instruction) {
  load_words<bytes>(wave, Space(wave, instruction), instruction.result.index);
}

template <class Space, int bytes, int shift = 0>
void store(Wave& wave, const Instruction& instruction) {
  store_words<bytes, shift>(wave, Space(wave, instruction), instruction.sources[1].index);
}

/// Widens an element, and writes the bits of the register that `mask` has.
template <class Space, class Element, u32 mask = ~0U>
void load_narrow(Wave& wave, const Instruction& instruction) {
  const Space space(wave, instruction);
  Lanes<u32>& result = wave.vector(instruction.result.index);
  for_active_lanes(wave, [&](int lane) {
    Element element;
    space.template move<sizeof(Element)>(lane, &element, false);
    result[lane] =
        (result[lane] & ~mask) | (static_cast<u32>(element) << std::countr_zero(mask) & mask);
  });
}

template <int bytes, int stride, bool writes>
void move_two(Wave& wave, const Instruction& instruction) {
  Shared space(wave, instruction);
  for (const int i : {0, 1}) {
    space.offset = (i == 0 ? instruction.offset : instruction.second_offset) * bytes * stride;
    if (writes)
      store_words<bytes, 0>(wave, space, instruction.sources[1 + i].index);
    else
      load_words<bytes>(wave, space, instruction.result.index + i * bytes / 4);
  }
}

template <class Space, class Value>
void add_atomically(Wave& wave, const Instruction& instruction) {
  const Space space(wave, instruction);
  for_active_lanes(wave, [&](int lane) {
    const auto addend = from_bits<Value>(wave.vector(instruction.sources[1].index)[lane]);
    const Value old = std::atomic_ref(*reinterpret_cast<Value*>(space.atomic(lane, sizeof(Value))))
                          .fetch_add(addend);
    if (instruction.result.kind != Operand::absent)
      wave.vector(instruction.result.index)[lane] = to_bits(old);
  });
}

/// Each lane takes the value of another, or 0 if that one is not active.
template <class Source>
void gather_lanes(Wave& wave, const Instruction& instruction, int data, const Source& source_of) {
  const Lanes<u32>& values = wave.vector(instruction.sources[data].index);
  Lanes<u32> results;
  for (int lane = 0; lane < lanes; ++lane) {
    const u32 from = source_of(lane) % lanes;
    results[lane] = bit(wave.active(), static_cast<int>(from)) ? values[from] : 0;
  }
  wave.write_vector(instruction.result.index, results);
}

void swizzle(Wave& wave, const Instruction& instruction) {
  const u32 masks = instruction.offset;
  if (bit(masks, 15)) reject("unknown mode of ds_swizzle_b32");
  gather_lanes(wave, instruction, 0, [&](u32 lane) {
    return ((lane & field(masks, 4, 0)) | field(masks, 9, 5)) ^ field(masks, 14, 10);
  });
}

void permute_backward(Wave& wave, const Instruction& instruction) {
  const Lanes<u32>& addresses = wave.vector(instruction.sources[0].index);
  gather_lanes(wave, instruction, 1,
               [&](u32 lane) { return (addresses[lane] + instruction.offset) / 4; });
}

/// What flat and DS instructions have in common, under different opcodes and partly other names.
template <class Space>
void add_accesses(Opcodes& opcodes) {
  constexpr bool is_flat = std::is_same_v<Space, Flat>;
  constexpr u32 low = 0xffff, high = 0xffff0000;
  struct Row {
    int flat_code, shared_code;
    const char* name;
    Run run;
    int bytes = 4;
  };
  for (const Row& row : std::initializer_list<Row>{
           {16, 58, "load_u8", load_narrow<Space, u8>},
           {17, 57, "load_i8", load_narrow<Space, i8>},
           {18, 60, "load_u16", load_narrow<Space, u16>},
           {19, 59, "load_i16", load_narrow<Space, i16>},
           {20, 54, "load_b32", load<Space, 4>},
           {21, 118, "load_b64", load<Space, 8>, 8},
           {22, 254, "load_b96", load<Space, 12>, 12},
           {23, 255, "load_b128", load<Space, 16>, 16},
           {24, 30, "store_b8", store<Space, 1>},
           {25, 31, "store_b16", store<Space, 2>},
           {26, 13, "store_b32", store<Space, 4>},
           {27, 77, "store_b64", store<Space, 8>, 8},
           {28, 222, "store_b96", store<Space, 12>, 12},
           {29, 223, "store_b128", store<Space, 16>, 16},
           {30, 162, is_flat ? "load_d16_u8" : "load_u8_d16", load_narrow<Space, u8, low>},
           {31, 164, is_flat ? "load_d16_i8" : "load_i8_d16", load_narrow<Space, i8, low>},
           {32, 166, is_flat ? "load_d16_b16" : "load_u16_d16", load_narrow<Space, u16, low>},
           {33, 163, is_flat ? "load_d16_hi_u8" : "load_u8_d16_hi", load_narrow<Space, u8, high>},
           {34, 165, is_flat ? "load_d16_hi_i8" : "load_i8_d16_hi", load_narrow<Space, i8, high>},
           {35, 167, is_flat ? "load_d16_hi_b16" : "load_u16_d16_hi",
            load_narrow<Space, u16, high>},
           {36, 160, is_flat ? "store_d16_hi_b8" : "store_b8_d16_hi", store<Space, 1, 16>},
           {37, 161, is_flat ? "store_d16_hi_b16" : "store_b16_d16_hi", store<Space, 2, 16>}}) {
    const bool loads = row.name[0] == 'l';
    const Type type = type_for(row.bytes);
    opcodes.add(is_flat ? Format::flat : Format::ds, is_flat ? row.flat_code : row.shared_code,
                {std::string(is_flat ? "" : "ds_") + row.name,
                 row.run,
                 loads ? type : Type::none,
                 {Type::b32, loads ? Type::none : type}});
  }
}

template <int bytes>
void add_two_addresses(Opcodes& opcodes, int store_code, int load_code) {
  constexpr Type type = type_for(bytes), both = type_for(2 * bytes), word = Type::b32;
  const auto add = [&](int code, const char* name, Run run, Type result, Type data) {
    opcodes.add(Format::ds, code,
                {fmt::format("ds_{}_b{}", name, 8 * bytes),
                 run,
                 result,
                 {word, data, data},
                 Opcode::two_addresses});
  };
  add(store_code, "store_2addr", move_two<bytes, 1, true>, Type::none, type);
  add(store_code + 1, "store_2addr_stride64", move_two<bytes, 64, true>, Type::none, type);
  add(load_code, "load_2addr", move_two<bytes, 1, false>, both, Type::none);
  add(load_code + 1, "load_2addr_stride64", move_two<bytes, 64, false>, both, Type::none);
}

}  // namespace

void add_memory_opcodes(Opcodes& opcodes) {
  constexpr Type word = Type::b32;
  for (int code = 0; code < 5; ++code) {
    opcodes.add(Format::smem, code,
                {fmt::format("s_load_b{}", 32 << code),
                 load_scalars,
                 type_for(4 << code),
                 {Type::b64, word}});
  }
  add_accesses<Flat>(opcodes);
  add_accesses<Shared>(opcodes);
  add_two_addresses<4>(opcodes, 14, 55);
  add_two_addresses<8>(opcodes, 78, 119);
  opcodes.add(Format::flat, 53,
              {"atomic_add_u32", add_atomically<Flat, u32>, word, {word, word}, Opcode::atomic});
  opcodes.add(Format::flat, 86,
              {"atomic_add_f32", add_atomically<Flat, float>, word, {word, word}, Opcode::atomic});
  opcodes.add(Format::ds, 0, {"ds_add_u32", add_atomically<Shared, u32>, Type::none, {word, word}});
  opcodes.add(Format::ds, 32, {"ds_add_rtn_u32", add_atomically<Shared, u32>, word, {word, word}});
  opcodes.add(Format::ds, 53, {"ds_swizzle_b32", swizzle, word, {word}});
  opcodes.add(Format::ds, 179, {"ds_bpermute_b32", permute_backward, word, {word, word}});
}

}  // namespace simulator::amd
