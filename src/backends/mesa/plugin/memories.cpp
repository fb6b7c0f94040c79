#include <bit>

#include "backends/mesa/ir3_bundle.hpp"
#include "backends/mesa/plugin/arithmetic.hpp"
#include "backends/mesa/plugin/emitter.hpp"

namespace frit::mesa {

Memories::Memories(Shader& shader, const ir::Function& function, const Dialect& dialect)
    : shader_(shader), function_(function), dialect_(dialect) {
  auto& images = field<std::uint8_t>(shader.get(), shader_image_count);
  for (const ir::Memory& memory : function.memories) {
    FRIT_ASSERT(memory.space != ir::Space::local);
    if (memory.space == ir::Space::global) {
      if (memory.image_width > 0 && memory.alignment < ir3_bundle::image_alignment) {
        Value bytes = shader.alu("iand", {shader.resized(dialect.argument(arguments_), 32),
                                          shader.integer(ir3_bundle::image_alignment - 1)});
        skipped_pixels_[count(bases_)] =
            shader.alu("udiv", {bytes, shader.integer(ir::pixel_bytes(memory.dtype))});
      }
      bases_.push_back(memory.image_width > 0 ? shader.integer(images++)
                                              : dialect.argument(arguments_));
      ++arguments_;
    } else {
      bases_.push_back(dialect.scratch ? shader.alu("iadd", {dialect.scratch(),
                                                             shader.integer(memory.offset, 64)})
                                       : nullptr);
    }
  }
}

Value Memories::address(int memory, Value offset) {
  const ir::Memory& place = function_.memories[memory];
  Value base = bases_[memory] != nullptr
                   ? bases_[memory]
                   : shader_.integer(dialect_.first_shared_byte + place.offset);
  Value shift = shader_.integer(std::countr_zero(size_of(place.dtype)));
  return shader_.alu(
      "iadd", {base, shader_.alu("ishl", {shader_.resized(offset, bits_of(base), true), shift})});
}

Value Memories::access_image(int memory, Value offset, Value stored) {
  const ir::Memory& image = function_.memories[memory];
  Value pixel = shader_.alu("ushr", {shader_.resized(offset, 32), shader_.integer(2)});
  if (skipped_pixels_.contains(memory))
    pixel = shader_.alu("iadd", {pixel, skipped_pixels_.at(memory)});
  Value width = shader_.integer(image.image_width), zero = shader_.integer(0);
  Value place = shader_.vector(
      {shader_.alu("umod", {pixel, width}), shader_.alu("udiv", {pixel, width}), zero, zero});
  const int bits = bits_of(image.dtype);
  const Shader::Indices indices{
      {index_image_dimensions, image_2d},
      {index_format, image.dtype == f16 ? format_rgba_f16 : format_rgba_f32},
      {index_access, stored != nullptr ? 0 : access_read_only | access_can_reorder},
      {stored != nullptr ? index_source_type : index_result_type, type_float | bits}};
  if (stored != nullptr)
    return shader_.intrinsic("image_store", {bases_[memory], place, zero, stored, zero},
                             {ir::pixel_lanes}, indices);
  return shader_.intrinsic("image_load", {bases_[memory], place, zero, zero},
                           {ir::pixel_lanes, bits}, indices);
}

Value Memories::load(int memory, Value offset, int components, Value valid) {
  const ir::Memory& place = function_.memories[memory];
  // Reading the first element in vain is cheaper than a branch, which would wait for the load.
  if (valid != nullptr)
    offset = shader_.alu("bcsel", {valid, offset, shader_.integer(0, bits_of(offset))});
  const auto bytes = static_cast<int>(size_of(place.dtype));
  Shader::Indices indices{{index_alignment, bytes * components}};
  Value value = nullptr;
  if (place.image_width > 0) {
    Value pixel = value = access_image(memory, offset, nullptr);
    Value lane =
        shader_.alu("iand", {shader_.resized(offset, 32), shader_.integer(ir::pixel_lanes - 1)});
    for (int i = 0; components == 1 && i < ir::pixel_lanes; ++i) {
      Value element = shader_.component(pixel, i);
      value = i == 0 ? element
                     : shader_.alu("bcsel", {shader_.alu("ieq", {lane, shader_.integer(i)}),
                                             element, value});
    }
  } else {
    if (!place.writable) indices[index_access] = access_read_only | access_can_reorder;
    value = shader_.intrinsic(bases_[memory] != nullptr ? "load_global" : "load_shared",
                              {address(memory, offset)}, {components, 8 * bytes}, indices);
  }
  if (valid != nullptr) value = shader_.alu("bcsel", {valid, value, shader_.integer(0, 8 * bytes)});
  return place.dtype == boolean ? convert(shader_, value, u8, boolean) : value;
}

void Memories::store(int memory, Value offset, Value value) {
  const ir::Memory& place = function_.memories[memory];
  if (place.image_width > 0) return static_cast<void>(access_image(memory, offset, value));
  if (place.dtype == boolean) value = convert(shader_, value, boolean, u8);
  const int components = components_of(value);
  shader_.intrinsic(bases_[memory] != nullptr ? "store_global" : "store_shared",
                    {value, address(memory, offset)}, {components},
                    {{index_write_mask, (1 << components) - 1},
                     {index_alignment, components * bits_of(value) / 8}});
}

}  // namespace frit::mesa
