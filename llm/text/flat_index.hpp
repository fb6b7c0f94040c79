#pragma once

#include <cstdint>
#include <vector>

namespace frit::llm {

/// A hash table of positions in a list that its owner keeps.
class FlatIndex {
 public:
  static constexpr std::int32_t absent = -1;

  explicit FlatIndex(std::size_t capacity = 0) : slots_(capacity + capacity / 2 + 1, absent) {}

  /// The position for which `matches` holds, or `absent`.
  template <class Matches>
  [[nodiscard]] std::int32_t find(std::uint64_t hash, const Matches& matches) const {
    return slots_[locate(hash, matches)];
  }

  /// Where that position is, or belongs.
  template <class Matches>
  std::int32_t& slot(std::uint64_t hash, const Matches& matches) {
    return slots_[locate(hash, matches)];
  }

 private:
  template <class Matches>
  [[nodiscard]] std::size_t locate(std::uint64_t hash, const Matches& matches) const {
    hash *= 0x9e3779b97f4a7c15;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
    std::size_t at = (hash >> 32) * slots_.size() >> 32;
    while (slots_[at] != absent && !matches(slots_[at])) at = at + 1 == slots_.size() ? 0 : at + 1;
    return at;
  }

  std::vector<std::int32_t> slots_;
};

}  // namespace frit::llm
