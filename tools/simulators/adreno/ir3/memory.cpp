// Loads, stores and images.
#include <cstring>

#include "adreno/ir3/numbers.hpp"
#include "adreno/ir3/wave.hpp"

namespace simulator::adreno::ir3 {
namespace {

u32 element_at(const std::byte* place, u32 bytes) {
  if (bytes == 1) return static_cast<u32>(*place);
  u16 half = 0;
  u32 word = 0;
  return bytes == 2 ? (std::memcpy(&half, place, 2), half) : (std::memcpy(&word, place, 4), word);
}

u32 as_type(u32 bits, u32 from_bytes, u32 to_bytes) {
  return from_bytes == to_bytes ? bits
         : to_bytes == 4        ? widened(bits)
                                : round_to_f16(real(bits), Rounding::zero);
}

}  // namespace

void SharedMemory::start_group(u32 bytes) {
  bytes_.assign(bytes, std::byte{0xff});
  if (uses_.size() < bytes) uses_.resize(bytes);
  ++epoch_;
}

std::byte* SharedMemory::access(u32 address, u32 bytes, u32 wave, bool writes) {
  if (u64{address} + bytes > bytes_.size())
    reject("shared memory has {} bytes, and is accessed at {}", bytes_.size(), address);
  const auto own = static_cast<u16>(1 << wave);
  for (Use& use : std::span(uses_).subspan(address, bytes)) {
    if (use.epoch != epoch_) use = {epoch_};
    if (((use.writers | (writes ? use.readers : 0)) & ~own) != 0)
      reject("a race: two waves use shared memory at {} with no barrier between", address);
    (writes ? use.writers : use.readers) |= own;
  }
  return &bytes_[address];
}

std::byte* Wave::locate(const Instruction& in, u64 address, u32 lane, u32 bytes) {
  if (address % bytes_of(in.type) != 0)
    reject("'{}' accesses the misaligned address {:#x}", to_string(in), address);
  switch (in.action) {
    case Action::load_global: return const_cast<std::byte*>(shader_->bus.load(address, bytes));
    case Action::store_global: return shader_->bus.store(address, bytes);
    case Action::load_shared: return shared_->access(address, bytes, number_, false);
    case Action::store_shared: return shared_->access(address, bytes, number_, true);
    default:
      if (address + bytes > shader_->private_bytes)
        reject("private memory has {} bytes, and is accessed at {}", shader_->private_bytes,
               address);
      return &private_[lane * shader_->private_bytes + address];
  }
}

void Wave::transfer(const Instruction& in) {
  const bool is_global = in.action == Action::load_global || in.action == Action::store_global;
  const bool loads = in.results[0].kind != Operand::none;
  const Operand &base = in.sources[0], &stored = in.sources[1];
  const u32 size = bytes_of(in.type);
  std::array<Lanes, 4> values{};
  Lanes unused;
  const Lanes& low = registers_.read(base.value, false, active(), unused);
  const Lanes& high = is_global ? registers_.read(base.value + 1, false, active(), unused) : low;
  for (u32 i = 0; !loads && i < in.count; ++i)
    values[i] = registers_.read(stored.value + i, stored.half, active(), values[i]);
  for_lanes(active(), [&](u32 lane) {
    const u64 address =
        is_global ? join(low[lane], high[lane]) + in.offset : u32{low[lane] + in.offset};
    std::byte* place = locate(in, address, lane, size * in.count);
    for (u32 i = 0; i < in.count; ++i, place += size) {
      if (loads) values[i][lane] = element_at(place, size);
      if (!loads) std::memcpy(place, &values[i][lane], size);
    }
  });
  for (u32 i = 0; loads && i < in.count; ++i) {
    registers_.write(in.results[0].value + i, in.results[0].half, active(), values[i],
                     in.action == Action::load_shared ? Registers::unit : Registers::memory);
  }
}

/// Hardware would give the border's colour, or drop the store.
std::array<u64, lanes> Wave::pixel_addresses(const Instruction& in, const Image& image) {
  Lanes unused;
  const Lanes& x = registers_.read(in.sources[0].value, false, active(), unused);
  const Lanes& y = registers_.read(in.sources[0].value + 1, false, active(), unused);
  std::array<u64, lanes> addresses;
  for_lanes(active(), [&](u32 lane) {
    if (x[lane] >= image.width || y[lane] >= image.height) {
      reject("the pixel {}, {} is outside an image of {}x{}", x[lane], y[lane], image.width,
             image.height);
    }
    addresses[lane] =
        image.address + u64{y[lane]} * image.pitch + u64{x[lane]} * 4 * image.element_bytes;
  });
  return addresses;
}

void Wave::sample(const Instruction& in) {
  if (in.image >= shader_->textures.size() || in.sampler >= shader_->samplers)
    reject("'{}' has no descriptor", to_string(in));
  const Image& image = shader_->textures[in.image];
  const u32 size = image.element_bytes;
  const std::array addresses = pixel_addresses(in, image);
  std::array<Lanes, 4> values{};
  const std::byte* pixel = nullptr;
  u64 last = 0;
  for_lanes(active(), [&](u32 lane) {
    if (addresses[lane] != last) pixel = shader_->bus.sample(last = addresses[lane], 4 * size);
    for (u32 i = 0; i < 4; ++i)
      values[i][lane] = as_type(element_at(pixel + i * size, size), size, bytes_of(in.type));
  });
  for_lanes(in.components, [&](u32 i) {
    registers_.write(in.results[0].value + i, in.results[0].half, active(), values[i],
                     Registers::memory);
  });
}

void Wave::store_pixels(const Instruction& in) {
  if (in.image >= shader_->uavs.size()) reject("'{}' has no descriptor", to_string(in));
  const Image& image = shader_->uavs[in.image];
  const u32 size = image.element_bytes;
  const std::array addresses = pixel_addresses(in, image);
  std::array<Lanes, 4> values;
  for (u32 i = 0; i < 4; ++i)
    values[i] = registers_.read(in.sources[1].value + i, in.sources[1].half, active(), values[i]);
  for_lanes(active(), [&](u32 lane) {
    std::byte* pixel = shader_->bus.store(addresses[lane], 4 * size);
    for (u32 i = 0; i < 4; ++i) {
      const u32 element = as_type(values[i][lane], bytes_of(in.type), size);
      std::memcpy(pixel + i * size, &element, size);
    }
  });
  shader_->has_stored_pixels = true;
}

void Wave::store_constants(const Instruction& in) {
  if (std::popcount(active()) != 1) reject("more than one thread stores constants");
  Lanes unused;
  const auto value_of = [&](u32 number) {
    return registers_.read(number, false, active(), unused)[std::countr_zero(active())];
  };
  const u32 first =
      in.offset / 4 + (in.sources[0].kind == Operand::reg ? value_of(constant_base) : 0);
  for (u32 i = 0; i < in.count; ++i) {
    const u32 number = first + i;
    if (number >= shader_->constant_words)
      reject("a constant is stored past the dispatch's length");
    shader_->constants.words[number] = value_of(in.sources[1].value + i);
    shader_->constants.is_set[number] = true;
  }
}

}  // namespace simulator::adreno::ir3
