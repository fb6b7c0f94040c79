#pragma once

#include <cstddef>
#include <frit/dtype.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/integer.hpp"

/// The processes of a job, and what they send each other.
namespace frit::ranks {

/// The numbers are stored in plans and never change.
enum class Kind : std::uint8_t {
  all_reduce,      ///< the sum over all ranks, in place
  broadcast,       ///< the elements of the rank `peer`, in place
  all_gather,      ///< a row from each rank, along a new first axis
  reduce_scatter,  ///< of the sum over all ranks, the row with this rank's number
  exchange,        ///< to the rank `peer`, which answers with as much
  barrier,         ///< only the agreement, with no tensors
  leave,           ///< likewise: a rank's last word
};

std::string_view name_of(Kind kind);
inline bool is_in_place(Kind kind) { return kind == Kind::all_reduce || kind == Kind::broadcast; }
inline bool sums(Kind kind) { return kind == Kind::all_reduce || kind == Kind::reduce_scatter; }

/// One run of a collective, on row-major tensors. Sums are of f32, f64, i32 or i64.
struct Transfer {
  struct Item {
    DType dtype = f32;
    int peer = 0;
    std::byte* source = nullptr;
    std::byte* destination = nullptr;
    std::vector<int64_t> shape;  ///< of the source

    [[nodiscard]] int64_t size() const;
    [[nodiscard]] int64_t bytes() const { return size() * static_cast<int64_t>(size_of(dtype)); }
  };

  Kind kind = Kind::leave;
  int ranks = 0;  ///< that the program was made for
  std::vector<Item> items;

  [[nodiscard]] int64_t bytes_received(const Item& item) const;

  /// The kind, the ranks and the number of items. Then for each item its dtype, its peer, both
  /// addresses, the number of its dimensions and their sizes.
  [[nodiscard]] std::vector<int64_t> words() const;
  /// The reverse, which ignores any words after those. Refuses malformed ones.
  void read(std::span<const int64_t> words);
};

}  // namespace frit::ranks
