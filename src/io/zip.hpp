#pragma once

#include <memory>
#include <string>
#include <vector>

namespace frit::io {

struct Bytes {
  std::shared_ptr<const void> owner;
  std::string_view view;
};

bool is_zip(std::string_view bytes);
/// Copies out the members of an archive, stored or deflated, and verifies their checksums.
std::vector<std::pair<std::string, Bytes>> parse_zip(std::string_view bytes);

/// A member to write, whose contents are `head` and then `body`.
struct ZipMember {
  std::string name;
  std::string head;
  std::string_view body;
};

/// Writes an archive of uncompressed members, as atomically as write_file.
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace frit::io
