#pragma once

#include <map>
#include <optional>
#include <string>

#include "ir/array.hpp"

/// Arrays in files.
namespace frit::io {

using NamedArrays = std::map<std::string, ir::Array>;

/// Reads a .npz, a .safetensors, or a .npy, whose array is named "". The contents tell the format,
/// and a file in none of the three gives nothing.
std::optional<NamedArrays> read_arrays(const std::string& path);
/// Writes a .safetensors if the path ends so, and else a .npz.
void write_arrays(const std::string& path, const NamedArrays& arrays);

/// Casts on the host.
ir::Array convert(const ir::Array& array, DType dtype);
/// Bools from bytes of any value, since kernels rely on 0 and 1.
ir::Array normalized_bools(ir::Array array);

}  // namespace frit::io
