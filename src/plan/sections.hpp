#pragma once

#include "plan/contents.hpp"

/// The container of a plan file: a header, and named sections with checksums.
namespace frit::plan {

using Sections = std::map<std::string, ir::Array>;

Encoded join_sections(const Sections& sections);
/// Refuses a newer format, and a file that is cut short or changed.
Sections split_sections(const ir::Array& file);

ir::Array bytes_of(std::string bytes);
std::string_view view_of(const ir::Array& array);

}  // namespace frit::plan
