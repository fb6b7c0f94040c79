// Finds few instructions for a permutation of 32-bit words. A block is four words, within which
// words move more cheaply than between blocks.
#include "backends/cpu/x86/operations.hpp"

namespace frit::x86 {
namespace {

constexpr int block = 4;

class Permutation {
 public:
  /// The words of the second source are numbered from `size`, which is that of the registers.
  Permutation(Writer& writer, std::vector<int> picks, int size)
      : writer_(writer), picks_(std::move(picks)), size_(size), bytes_(4 * size) {}

  Register of(Register a) {
    const int start = picks_[0], words = count(picks_);
    if (follows([&](int i) { return i; })) return a;
    if (words == 2 * block && start == words && follows([&](int i) { return start + i; }))
      return vector_result(writer_, Code::vextractf64x4, 32, {a}, bytes_, 1);
    if (words <= block && all([&](int i) { return picks_[i] / block == start / block; })) {
      if (start >= block) {
        a = vector_result(writer_, writer_.has_avx512() ? Code::vextractf32x4 : Code::vextractf128,
                          16, {a}, bytes_, start / block);
      }
      if (all([&](int i) { return picks_[i] % block == i; })) return a;
      return vector_result(writer_, Code::vpermilps, 16, {a}, 0, selector());
    }
    if (words == size_ && follows([&](int i) { return i / block * block + picks_[i % block]; }) &&
        all([&](int i) { return picks_[i] / block == i / block; }))
      return vector_result(writer_, Code::vpermilps, bytes_, {a}, 0, selector());
    if (size_ == 2 * block && follows([&](int i) { return picks_[i & ~1] / 2 * 2 + i % 2; })) {
      int pairs = 0;
      for (int i = 0; i < words; i += 2) pairs |= picks_[i] / 2 << i;
      return vector_result(writer_, Code::vpermpd, bytes_, {a}, 0, pairs);
    }
    if (size_ == block) return vector_result(writer_, Code::vpermilps, 16, {a}, 0, selector());
    return vector_result(writer_, Code::vpermps, bytes_, {indices(), a});
  }

  Register of(Register a, Register b) {
    const int middle = size_ / 2;
    const bool is_whole = count(picks_) == size_;
    if (is_whole && follows([&](int i) { return i < middle ? i : size_ + i - middle; })) {
      if (size_ == block) return vector_result(writer_, Code::vunpcklpd, 16, {a, b});
      const Code code = size_ > 2 * block      ? Code::vinsertf64x4
                        : writer_.has_avx512() ? Code::vinsertf32x4
                                               : Code::vinsertf128;
      return vector_result(writer_, code, bytes_, {a, b}, bytes_ / 2, 1);
    }
    if (writer_.has_avx512())
      return vector_result(writer_, Code::vpermi2ps, bytes_, {indices(), a, b});
    if (is_whole && size_ == 2 * block) {
      if (const Register found = interleaved(a, b); found != none) return found;
      if (const Register found = alternate(a, b); found != none) return found;
    }
    return blended(a, b);
  }

 private:
  template <class Predicate>
  [[nodiscard]] bool all(const Predicate& holds) const {
    for (int i = 0; i < count(picks_); ++i) {
      if (!holds(i)) return false;
    }
    return true;
  }
  template <class Pattern>
  [[nodiscard]] bool follows(const Pattern& pattern) const {
    return all([&](int i) { return picks_[i] == pattern(i); });
  }

  /// The immediate that picks the first four words from within a block.
  [[nodiscard]] int selector() const {
    int bits = 0;
    for (int i = 0; i < std::min(block, count(picks_)); ++i) bits |= picks_[i] % block << 2 * i;
    return bits;
  }

  Register indices() {
    std::vector<int> padded = picks_;
    padded.resize(size_);
    return writer_.constant(Bank::vector, {reinterpret_cast<const char*>(padded.data()),
                                           static_cast<std::size_t>(bytes_)});
  }

  /// The lanes of a half of each source in turn. Both halves share the first two instructions.
  Register interleaved(Register a, Register b) {
    for (const int unit : {1, 2}) {
      const int start = picks_[0];
      if ((start != 0 && start != block) || !follows([&](int i) {
            return start + i / (2 * unit) * unit + i % unit + i / unit % 2 * size_;
          }))
        continue;
      const Register low = vector_result(writer_, variant(Code::vunpcklps, unit - 1), 32, {a, b});
      const Register high = vector_result(writer_, variant(Code::vunpckhps, unit - 1), 32, {a, b});
      return vector_result(writer_, Code::vperm2f128, 32, {low, high}, 0, start == 0 ? 0x20 : 0x31);
    }
    return none;
  }

  /// The same two words of each block of `a`, and then two of each block of `b`.
  Register alternate(Register a, Register b) {
    const bool suits = all([&](int i) {
      return picks_[i] / block == i / 2 &&
             picks_[i] % block == picks_[i / block * block + i % 2] % block;
    });
    if (!suits) return none;
    const int within = picks_[0] % block | picks_[1] % block << 2 | picks_[block] % block << 4 |
                       picks_[block + 1] % block << 6;
    const Register mixed = vector_result(writer_, Code::vshufps, 32, {a, b}, 0, within);
    return vector_result(writer_, Code::vpermpd, 32, {mixed}, 0, 0xd8);
  }

  Register blended(Register a, Register b) {
    int of_a = 0, of_b = 0, takes_b = 0;
    std::vector<int> within, from_a, from_b;
    for (int i = 0; i < count(picks_); ++i) {
      const bool is_b = picks_[i] >= size_;
      within.push_back(picks_[i] % size_);
      (is_b ? of_b : of_a) |= 1 << within.back();
      takes_b |= is_b ? 1 << i : 0;
      from_a.push_back(is_b ? i : within.back());
      from_b.push_back(is_b ? within.back() : i);
    }
    if ((of_a & of_b) == 0) {
      return Permutation(writer_, within, size_)
          .of(vector_result(writer_, Code::vblendps, bytes_, {a, b}, 0, of_b));
    }
    const Register moved = Permutation(writer_, from_a, size_).of(a);
    return vector_result(writer_, Code::vblendps, register_bytes(4 * count(picks_)),
                         {moved, Permutation(writer_, from_b, size_).of(b)}, 0, takes_b);
  }

  Writer& writer_;
  std::vector<int> picks_;
  int size_, bytes_;
};

}  // namespace

Register permute(Writer& writer, Register a, Register b, int words, std::vector<int> picks) {
  const int size = std::max({block, words, count(picks)});
  if (std::ranges::min(picks) >= words) a = b;
  const bool has_one_source = a == b || std::ranges::max(picks) < words;
  for (int& pick : picks) pick = pick % words + (pick < words || has_one_source ? 0 : size);
  Permutation permutation(writer, std::move(picks), size);
  return has_one_source ? permutation.of(a) : permutation.of(a, b);
}

}  // namespace frit::x86
