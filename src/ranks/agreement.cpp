#include "ranks/agreement.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/hash.hpp"

namespace frit::ranks {
namespace {

using Items = std::vector<Transfer::Item>;

Digest digest_of_type(const Transfer::Item& item) {
  Digest digest = Digest().add(static_cast<std::uint64_t>(item.dtype)).add(item.shape.size());
  for (const int64_t size : item.shape) digest.add(size);
  return digest;
}

std::string type_text(const Transfer::Item& item) {
  return fmt::format("{}[{}]", frit::name_of(item.dtype), fmt::join(item.shape, ", "));
}

/// What a rank does, as far as its tensor number `i` shows it.
std::string deed_text(const Transfer& transfer, int i) {
  if (transfer.kind == Kind::leave) return "has ended";
  std::string text = fmt::format("calls {}", name_of(transfer.kind));
  if (transfer.kind == Kind::exchange || i >= count(transfer.items)) return text;
  text += " on " + type_text(transfer.items[i]);
  if (transfer.kind == Kind::broadcast)
    text += fmt::format(" with the root {}", transfer.items[i].peer);
  if (transfer.items.size() > 1)
    text += fmt::format(" (tensor {} of {})", i, transfer.items.size());
  return text;
}

std::string messages_text(const Items& items, int peer) {
  std::vector<std::string> types;
  for (const Transfer::Item& item : items) {
    if (item.peer == peer) types.push_back(type_text(item));
  }
  return types.empty() ? "nothing" : fmt::format("{}", fmt::join(types, " and "));
}

std::string explain_exchange(const std::vector<Transfer>& transfers) {
  for (int rank = count(transfers) - 1; rank >= 0; --rank) {
    for (const Transfer::Item& item : transfers[rank].items) {
      const std::string sent = messages_text(transfers[rank].items, item.peer);
      const std::string answer = messages_text(transfers.at(item.peer).items, rank);
      if (sent == answer) continue;
      return fmt::format("in an exchange, rank {} sends {} to rank {}, which sends it {}", rank,
                         sent, item.peer, answer);
    }
  }
  return "the ranks disagree about an exchange";
}

}  // namespace

Intent intent_of(const Transfer& transfer, int rank) {
  Digest signature = Digest().add(static_cast<std::uint64_t>(transfer.kind));
  std::uint64_t balance = 0;
  std::map<int, int> earlier;  // by peer
  for (const Transfer::Item& item : transfer.items) {
    Digest type = digest_of_type(item);
    if (transfer.kind == Kind::exchange) {
      type.add(earlier[item.peer]++);
      balance += Digest(type).add(rank).add(item.peer).low - type.add(item.peer).add(rank).low;
    } else {
      signature.add(type).add(item.peer);
    }
  }
  return {signature.low, balance};
}

bool are_in_agreement(std::span<const Intent> intents) {
  std::uint64_t balance = 0;
  for (const Intent& intent : intents) {
    if (intent.signature != intents[0].signature) return false;
    balance += intent.balance;
  }
  return balance == 0;
}

std::string explain_disagreement(const std::vector<Transfer>& transfers) {
  std::vector<std::uint64_t> signatures;
  for (const Transfer& transfer : transfers) signatures.push_back(intent_of(transfer, 0).signature);
  const auto usual = std::ranges::max_element(
      signatures, {}, [&](std::uint64_t one) { return std::ranges::count(signatures, one); });
  const auto odd =
      std::ranges::find_if(signatures, [&](std::uint64_t one) { return one != *usual; });
  if (odd == signatures.end()) return explain_exchange(transfers);
  const auto a = odd - signatures.begin(), b = usual - signatures.begin();
  int i = 0;
  while (i < count(transfers[a].items) && deed_text(transfers[a], i) == deed_text(transfers[b], i))
    ++i;
  return fmt::format("rank {} {}, while rank {} {}", a, deed_text(transfers[a], i), b,
                     deed_text(transfers[b], i));
}

}  // namespace frit::ranks
