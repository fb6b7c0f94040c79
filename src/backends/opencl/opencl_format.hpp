#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/dtype.hpp"

/// What the compiler tells an OpenCL device. OpenCL takes objects and sized numbers where other
/// drivers take words, so each kernel comes with a description of its parameters.
namespace frit::opencl_format {

/// What a word of a launch becomes.
enum class Kind : std::uint8_t {
  number,
  span,    ///< two parameters: a buffer, and the offset in it in bytes
  buffer,  ///< one that starts at the address, or null
  image,
  local,   ///< memory of the block; the word is its size in bytes
  tensor,  ///< a buffer, an image or local memory, whichever the kernel declares
};

struct ImageShape {
  std::int64_t width = 0, height = 0;  ///< in RGBA pixels
  DType dtype = f32;
  friend auto operator<=>(const ImageShape&, const ImageShape&) = default;
};

struct Parameter {
  Kind kind = Kind::number;
  std::int64_t bytes = 0;  ///< of a number
  /// The shape of a generated kernel's image. If the address is that of a buffer, an image takes
  /// its place.
  ImageShape shape;
  bool constant = false;  ///< whether such an image starts with the buffer's contents
};

struct Entry {
  std::string name;
  std::vector<Parameter> parameters;
};

/// An entry as one line, such as "scale span number/4". It is the `function` of a launch of a
/// user's kernel.
std::string to_string(const Entry& entry);
Entry parse_entry(std::string_view text);

/// Generated source has this and its entry on a line before each kernel. Such a kernel's first
/// parameter, which the entry leaves out, is a buffer of zeros.
constexpr std::string_view entry_mark = "\n// kernel ";
constexpr std::int64_t zero_bytes = 16;
/// Generated source has this line if it uses f64.
constexpr std::string_view f64_mark = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable";

/// Whether a user's code is a driver's binary. NVIDIA's are PTX.
bool is_binary(std::string_view code);
std::string users_module(std::string_view code, std::string_view options);
/// The code and the options in a module from `users_module`, or nothing for generated source.
std::optional<std::pair<std::string_view, std::string_view>> split_users_module(
    std::string_view module);

}  // namespace frit::opencl_format
