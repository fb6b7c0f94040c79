#include "support/hash.hpp"

#include <fmt/core.h>

#include <array>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace frit {

Digest digest_of(const void* data, std::size_t bytes) {
  const XXH128_hash_t hash = XXH3_128bits(data, bytes);
  return {hash.low64, hash.high64};
}

Digest& Digest::add(std::uint64_t word) { return add(Digest{word, 0}); }

Digest& Digest::add(const Digest& other) {
  const std::array words{low, high, other.low, other.high};
  return *this = digest_of(words.data(), sizeof(words));
}

Digest& Digest::add(std::string_view bytes) { return add(digest_of(bytes.data(), bytes.size())); }

std::string Digest::hex() const { return fmt::format("{:016x}{:016x}", high, low); }

}  // namespace frit
