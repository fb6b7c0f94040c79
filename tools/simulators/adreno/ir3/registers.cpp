#include <algorithm>

#include "adreno/ir3/wave.hpp"

namespace simulator::adreno::ir3 {
namespace {

/// The place of a register among all halves. The shared ones overlay each other in their own range.
u32 first_half_of(u32 number, bool half) {
  return !half ? 2 * number : number < first_shared ? number : number + first_shared;
}

}  // namespace

void Registers::reset(u32 count) {
  const auto spoil = [&](u32 first, u32 end) {
    for (u32 number = first; number < end; ++number) rows_[number].fill(0xffbfffff);
  };
  spoil(0, count);
  spoil(first_shared, end_shared);
  spoil(constant_base, first_predicate + 4);
  await(memory);
  await(unit);
}

void Registers::check_arrived(u32 first_half, u32 halves, Mask active) const {
  if (((late_lanes_[first_half] | late_lanes_[first_half + halves - 1]) & active) != 0)
    reject("r{}.{} is used before its value has arrived", first_half / 8,
           "xyzw"[first_half / 2 % 4]);
}

const Lanes& Registers::read(u32 number, bool half, Mask active, Lanes& room) const {
  const u32 first = first_half_of(number, half);
  check_arrived(first, half ? 1 : 2, active);
  const Lanes& row = rows_[first / 2];
  if (!half) return row;
  for (u32 lane = 0; lane < lanes; ++lane) room[lane] = row[lane] >> (16 * (first % 2)) & 0xffff;
  return room;
}

void Registers::write(u32 number, bool half, Mask active, const Lanes& values, Delay delay) {
  if (active == 0) return;
  const u32 first = first_half_of(number, half), halves = half ? 1 : 2;
  // Results of the same kind arrive in order.
  if (delay == none) check_arrived(first, halves, active);
  for (u32 i = 0; delay != none && i < halves; ++i) {
    late_lanes_[first + i] |= active;
    late_halves_[delay].push_back(first + i);
  }
  Lanes& row = rows_[first / 2];
  const u32 shift = 16 * (first % 2), bits = half ? 0xffffU << shift : ~0U;
  if (number >= first_shared && number < end_shared) {
    const u32 value = values[std::countr_zero(active)] << shift & bits;
    for_lanes(active, [&](u32 lane) {
      if ((values[lane] << shift & bits) != value)
        reject("threads write different values to a shared register");
    });
    row.fill((row[0] & ~bits) | value);
  } else if (active == ~Mask{0} && !half) {
    row = values;
  } else if (active == ~Mask{0}) {
    for (u32 lane = 0; lane < lanes; ++lane)
      row[lane] = (row[lane] & ~bits) | (values[lane] << shift & bits);
  } else {
    for_lanes(active,
              [&](u32 lane) { row[lane] = (row[lane] & ~bits) | (values[lane] << shift & bits); });
  }
}

void Registers::await(Delay delay) {
  for (const u32 half : late_halves_[delay]) late_lanes_[half] = 0;
  late_halves_[delay].clear();
}

}  // namespace simulator::adreno::ir3
