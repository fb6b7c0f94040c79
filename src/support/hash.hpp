#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

/// A 128-bit hash, wide enough to stand for the identity of what was hashed.
struct Digest {
  std::uint64_t low = 0;
  std::uint64_t high = 0;

  friend auto operator<=>(const Digest&, const Digest&) = default;
  Digest& add(std::uint64_t word);
  Digest& add(const Digest& other);
  Digest& add(std::string_view bytes);
  [[nodiscard]] std::string hex() const;
};

Digest digest_of(const void* data, std::size_t bytes);

struct DigestHash {
  std::size_t operator()(const Digest& digest) const noexcept { return digest.low; }
};

}  // namespace frit
