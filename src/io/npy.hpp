#pragma once

#include "io/zip.hpp"
#include "ir/array.hpp"

namespace frit::io {

bool is_npy(std::string_view bytes);
/// Any format version, byte order and element order. The result may share the bytes.
ir::Array parse_npy(const Bytes& bytes);
/// What precedes the elements in a .npy file.
std::string npy_header(const ir::Array& array);

}  // namespace frit::io
