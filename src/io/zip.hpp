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
/// The members of an archive, stored or deflated, with their checksums verified.
std::vector<std::pair<std::string, Bytes>> parse_zip(const Bytes& archive);

/// Its contents are `head` and then `body`.
struct ZipMember {
  std::string name;
  std::string head;
  std::string_view body;
};

/// Writes the members without compression.
void write_zip(const std::string& path, const std::vector<ZipMember>& members);

}  // namespace frit::io
