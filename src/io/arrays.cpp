#include "io/arrays.hpp"

#include <cstring>

#include "interpret/reference.hpp"
#include "io/npy.hpp"
#include "io/safetensors.hpp"
#include "io/zip.hpp"
#include "support/error.hpp"
#include "support/file.hpp"

namespace frit::io {

std::optional<NamedArrays> read_arrays(const std::string& path) {
  const FileBytes file(path, true);
  const Bytes bytes{file.data, file.view()};
  if (!is_npy(bytes.view) && !is_zip(bytes.view) && !is_safetensors(bytes.view))
    return std::nullopt;
  std::string member;
  try {
    if (is_npy(bytes.view)) return NamedArrays{{"", parse_npy(bytes)}};
    if (!is_zip(bytes.view)) return parse_safetensors(file);
    NamedArrays arrays;
    for (auto& [name, contents] : parse_zip(bytes.view)) {
      member = fmt::format(" (member '{}')", name);
      arrays[name.ends_with(".npy") ? name.substr(0, name.size() - 4) : name] = parse_npy(contents);
    }
    return arrays;
  } catch (const InputError& error) {
    refuse("cannot read '{}'{}: {}", path, member, error.what());
  }
}

void write_arrays(const std::string& path, const NamedArrays& arrays) {
  if (path.ends_with(".safetensors")) return write_safetensors(path, arrays);
  std::vector<ir::Array> stored;
  std::vector<ZipMember> members;
  for (const auto& [name, array] : arrays) {
    const bool numpy_lacks = array.dtype == bf16 || is_fp8(array.dtype);
    const ir::Array& kept = stored.emplace_back(numpy_lacks ? convert(array, f32) : array);
    members.push_back(
        {name + ".npy",
         npy_header(kept),
         {reinterpret_cast<const char*>(kept.data.get()), static_cast<std::size_t>(kept.bytes())}});
  }
  write_zip(path, members);
}

ir::Array convert(const ir::Array& array, DType dtype) {
  if (array.dtype == dtype) return array;
  // Reading floats as doubles is common, and the interpreter takes ten times as long.
  if (array.dtype == f32 && dtype == f64) {
    ir::Array wide = ir::Array::allocate(f64, array.shape);
    for (int64_t i = 0, size = array.size(); i < size; ++i) {
      float narrow = 0;
      std::memcpy(&narrow, array.data.get() + i * sizeof narrow, sizeof narrow);
      reinterpret_cast<double*>(wide.writable())[i] = narrow;
    }
    return wide;
  }
  return interpret::evaluate(ir::cast(ir::constant(array), dtype));
}

ir::Array normalized_bools(ir::Array array) {
  array.dtype = u8;
  return convert(array, boolean);
}

}  // namespace frit::io
