#include "ranks/transfer.hpp"

#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "support/error.hpp"

namespace frit::ranks {

std::string_view name_of(Kind kind) {
  static constexpr std::array names{"all_reduce", "broadcast", "all_gather", "reduce_scatter",
                                    "exchange",   "barrier",   "leave"};
  return names.at(static_cast<std::size_t>(kind));
}

int64_t Transfer::Item::size() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

int64_t Transfer::bytes_received(const Item& item) const {
  if (kind == Kind::all_gather) return item.bytes() * ranks;
  return kind == Kind::reduce_scatter ? item.bytes() / ranks : item.bytes();
}

std::vector<int64_t> Transfer::words() const {
  std::vector<int64_t> all{static_cast<int64_t>(kind), ranks, count(items)};
  for (const Item& item : items) {
    all.insert(all.end(),
               {static_cast<int64_t>(item.dtype), item.peer, std::bit_cast<int64_t>(item.source),
                std::bit_cast<int64_t>(item.destination), count(item.shape)});
    all.insert(all.end(), item.shape.begin(), item.shape.end());
  }
  return all;
}

void Transfer::read(std::span<const int64_t> words) {
  using Limits = std::numeric_limits<int64_t>;
  const auto next = [&](int64_t least, int64_t most) {
    if (words.empty() || words[0] < least || words[0] > most) refuse("a collective is malformed");
    const int64_t word = words[0];
    words = words.subspan(1);
    return word;
  };
  kind = static_cast<Kind>(next(0, static_cast<int64_t>(Kind::leave)));
  ranks = static_cast<int>(next(1, std::numeric_limits<int>::max()));
  items.resize(next(0, count(words)));
  for (Item& item : items) {
    item.dtype = static_cast<DType>(next(0, static_cast<int64_t>(f8_e5m2)));
    item.peer = static_cast<int>(next(0, ranks - 1));
    for (std::byte** address : {&item.source, &item.destination})
      *address = std::bit_cast<std::byte*>(next(Limits::min(), Limits::max()));
    item.shape.resize(next(0, count(words)));
    for (int64_t& size : item.shape) size = next(0, Limits::max());
  }
}

}  // namespace frit::ranks
