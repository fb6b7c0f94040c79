#pragma once

#include "io/arrays.hpp"

namespace frit::io {

bool is_safetensors(std::string_view bytes);
/// The arrays refer to the file's mapping.
NamedArrays parse_safetensors(const std::shared_ptr<const MappedFile>& file);
void write_safetensors(const std::string& path, const NamedArrays& arrays);

}  // namespace frit::io
