#pragma once

#include "io/arrays.hpp"
#include "support/file.hpp"

namespace frit::io {

bool is_safetensors(std::string_view bytes);
/// The arrays refer to the file's bytes.
NamedArrays parse_safetensors(const FileBytes& file);
void write_safetensors(const std::string& path, const NamedArrays& arrays);

}  // namespace frit::io
