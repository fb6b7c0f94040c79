#include "network.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <frit/distributed.hpp>

namespace frit::sim {

Network::Network(const std::array<std::int64_t, 2>& cells, const Block& block,
                 std::map<Direction, int> peers)
    : cells(cells), block(block), peers_(std::move(peers)) {
  for (const auto& entry : peers_) neighbours.push_back(entry.first);
}

std::map<Direction, Tensor> Network::exchange(const std::map<Direction, Tensor>& sent) const {
  // One rank may be the neighbour on several sides. Its directions are the opposites of these, so
  // they pair up if one of the two lists them backwards.
  std::vector<Direction> order = neighbours;
  const auto is_higher = [&](const Direction& way) { return peers_.at(way) > distributed::rank(); };
  std::reverse(std::stable_partition(order.begin(), order.end(), is_higher), order.end());
  std::vector<Tensor> tensors;
  std::vector<int> ranks;
  for (const Direction& direction : order) {
    tensors.push_back(sent.at(direction));
    ranks.push_back(peers_.at(direction));
  }
  std::map<Direction, Tensor> received;
  for (const Tensor& answer : distributed::exchange(tensors, ranks))
    received.emplace(order[received.size()], answer);
  return received;
}

Tensor Network::greatest_of_all(const Tensor& own) {
  return distributed::all_reduce(own, distributed::Reduction::max);
}

double Network::largest(double value) {
  if (peers_.empty()) return value;
  return largest_(tensor(std::vector{value}, Device("reference"))).item<double>();
}

void Network::add_up(std::vector<std::int64_t>& numbers) {
  if (peers_.empty()) return;
  numbers = distributed::all_reduce(tensor(numbers, Device("reference"))).to_vector<std::int64_t>();
}

std::vector<double> Network::assemble(std::vector<double> values) {
  std::vector<std::int64_t> bits;
  for (const double value : values) bits.push_back(std::bit_cast<std::int64_t>(value));
  add_up(bits);
  for (std::size_t i = 0; i < bits.size(); ++i) values[i] = std::bit_cast<double>(bits[i]);
  return values;
}

double Network::total(const std::vector<double>& values) {
  double greatest = 0;
  for (const double value : values)
    greatest = std::isnan(value) ? INFINITY : std::max(greatest, std::abs(value));
  greatest = largest(greatest);
  if (std::isinf(greatest)) return NAN;
  // Integers add up alike in any order. Each value is cut in two, so that the sums cannot overflow.
  constexpr int half = 31, least_exponent = -900;
  constexpr std::int64_t base = std::int64_t{1} << half;
  const double scale =
      std::ldexp(1.0, 2 * half - 1 - std::max(std::ilogb(greatest), least_exponent));
  std::vector<std::int64_t> sums(2);
  for (const double value : values) {
    const auto units = static_cast<std::int64_t>(value * scale);
    sums[0] += units / base;
    sums[1] += units % base;
  }
  add_up(sums);
  return (static_cast<double>(sums[0]) * base + static_cast<double>(sums[1])) / scale;
}

}  // namespace frit::sim
