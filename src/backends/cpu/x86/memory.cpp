// Loads and stores.
#include "backends/cpu/x86/operations.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

int element_bytes(const Place& place) { return static_cast<int>(size_of(place.dtype)); }

/// An access to the element at `offset` that is skipped unless a scalar `valid` holds.
Instruction access(Writer& writer, Instruction instruction, const Place& place, const Sum& offset,
                   const Value& valid) {
  set_address(writer, instruction, place.area,
              add(writer, place.start, offset * element_bytes(place)));
  if (valid.lanes == 1 && !valid.known()) {
    const Test test = test_of(writer, valid);
    instruction.condition = test.condition;
    instruction.test = test.number;
  }
  return instruction;
}

Instruction loading(Code code, int bytes, int span) {
  Instruction instruction = on_vectors(code, bytes, {}, span);
  instruction.memory = first;
  return instruction;
}

bool is_masked(const Value& valid) { return valid.lanes > 1 && !valid.known(); }

Value half_of_guard(Writer& writer, const Value& valid, int which) {
  return valid.lanes == 1 ? valid : half(writer, valid, which);
}

Value moved(Writer& writer, const Value& offset, int64_t elements) {
  return from_sum(i64, add(writer, offset.sum, elements));
}

Value load_scalar(Writer& writer, const Place& place, const Value& offset, const Value& valid) {
  const DType dtype = place.dtype;
  const int span = element_bytes(place);
  const bool is_vector = dtype >= f32;
  const Code code = is_vector || span == 8 ? Code::move
                    : is_signed(dtype)     ? Code::sign_extend
                                           : Code::zero_extend;
  const Instruction instruction =
      access(writer, loading(code, is_vector ? 16 : 8, span), place, offset.sum, valid);
  const Bank bank = is_vector ? Bank::vector : Bank::integer;
  const Register reg =
      place.changes ? writer.place(instruction, bank) : writer.read(instruction, bank);
  return is_vector ? in_register(dtype, 1, reg) : from_sum(dtype, Sum::of(reg));
}

Value gather(Writer& writer, const Place& place, const Value& offsets, const Value& valid) {
  const int lanes = offsets.lanes, each = element_bytes(place);
  FRIT_ASSERT(each >= 4 && lanes >= 4);
  const Value mask = valid.lanes == 1 ? splat(writer, valid, lanes) : valid;
  Instruction instruction = on_vectors(
      Code::gather, lanes * each, {}, lanes * lane_bytes(offsets.dtype), lane_bytes(offsets.dtype));
  set_address(writer, instruction, place.area, place.start);
  FRIT_ASSERT(instruction.operands[index] == none);
  instruction.operands[index] = offsets.reg;
  instruction.scale = static_cast<std::uint8_t>(each);
  instruction.operands[third] = writer.copy(mask_for(writer, mask, each));
  return in_register(place.dtype, lanes, writer.place(instruction, Bank::vector));
}

}  // namespace

Value load(Writer& writer, const Place& place, const Value& offset, const Value& valid, int lanes) {
  const DType dtype = place.dtype;
  if (valid.known() == 0) return constant(writer, dtype, lanes, 0);
  if (dtype == boolean) {
    Place bytes = place;
    bytes.dtype = u8;
    return cast(writer, load(writer, bytes, offset, valid, lanes), boolean);
  }
  if (lanes == 1) return load_scalar(writer, place, offset, valid);
  if (is_wide(writer, dtype, lanes) || offset.is_wide()) {
    const auto part = [&](int which) {
      const Value start =
          offset.lanes > 1 ? half(writer, offset, which) : moved(writer, offset, which * lanes / 2);
      return load(writer, place, start, half_of_guard(writer, valid, which), lanes / 2);
    };
    const Value low = part(0);
    return join(writer, low, part(1));
  }
  if (offset.lanes > 1) return gather(writer, place, offset, valid);

  const int each = element_bytes(place), span = each * lanes, bytes = register_bytes(dtype, lanes);
  const auto loaded = [&](const Instruction& instruction) {
    return writer.place(access(writer, instruction, place, offset.sum, valid), Bank::vector);
  };
  if (is_masked(valid)) {
    Instruction masked = loading(each < 4 ? widening_code(dtype) : Code::masked_load, bytes, span);
    masked.operands[third] = mask_for(writer, valid, each);
    masked.immediate = each;
    return in_register(dtype, lanes, loaded(masked));
  }
  if (each >= 4) return in_register(dtype, lanes, loaded(loading(Code::move, bytes, span)));
  if (lanes < 4) {
    const Value low = load_scalar(writer, place, offset, valid);
    return assemble(writer, {low, load_scalar(writer, place, moved(writer, offset, 1), valid)});
  }
  const Register packed = loaded(loading(Code::move, register_bytes(span), span));
  return in_register(dtype, lanes,
                     vector_result(writer, widening_code(dtype), bytes, {packed}, span));
}

void store(Writer& writer, const Place& place, const Value& offset, const Value& value,
           const Value& valid) {
  if (valid.known() == 0) return;
  FRIT_ASSERT(offset.lanes == 1);
  if (value.dtype == boolean) return store(writer, place, offset, cast(writer, value, u8), valid);
  const int lanes = value.lanes, each = element_bytes(place), span = each * lanes;
  if (value.is_wide() || (each < 4 && lanes == 2)) {
    for (int which = 0; which < 2; ++which) {
      const Value part = lanes == 2 ? extract(writer, value, which) : half(writer, value, which);
      store(writer, place, moved(writer, offset, which * lanes / 2), part,
            half_of_guard(writer, valid, which));
    }
    return;
  }
  const int bytes = register_bytes(value.dtype, lanes);
  Instruction instruction = on_vectors(
      Code::store, bytes, {value.is_sum() ? hold(writer, value.sum) : value.reg}, span, each);
  if (is_masked(valid)) {
    instruction.code = each < 4 ? Code::narrowing_store : Code::masked_store;
    instruction.operands[third] = mask_for(writer, valid, each);
  } else if (lanes > 1 && each < 4) {
    if (writer.has_avx512() &&
        writer.definition(value.reg, widening_code(value.dtype)) == nullptr) {
      instruction.code = Code::narrowing_store;
    } else {
      instruction.operands[first] = pack(writer, value);
    }
  }
  writer.effect(access(writer, instruction, place, offset.sum, valid));
}

void prefetch(Writer& writer, const Place& place, const Value& offset, int level) {
  writer.effect(access(writer, {.code = Code::prefetch, .immediate = level}, place, offset.sum,
                       from_sum(boolean, 1)));
}

}  // namespace frit::x86
