#include "ledger.hpp"

namespace frit::sim {
namespace {

/// Two tensors, each with a row for what came in and a row for what went out.
constexpr std::int64_t ledger_parts = 2, ledger_rows = 2;

}  // namespace

Ledger::Ledger(const Setup& setup, Network& network) : setup_(setup), network_(network) {
  const auto [first, extent] = network.block;
  int plane = 0;
  for (const int axis : open_axes(setup.problem)) {
    // Where both sides touch the same cells, those are counted once.
    for (int end = 0; end < std::min<std::int64_t>(network.cells.at(axis), 2); ++end) {
      if (end == 0 ? first.at(axis) == 0
                   : first.at(axis) + extent.at(axis) == network.cells.at(axis)) {
        edges_.push_back({plane, axis, end});
        for (std::int64_t cell = 0; cell < extent.at(1 - axis); ++cell)
          places_.push_back(length_ + first.at(1 - axis) + cell);
      }
      length_ += network.cells.at(1 - axis);
    }
    ++plane;
  }
}

Fields Ledger::open(std::vector<double> saved) const {
  const std::int64_t size = ledger_parts * ledger_rows * length_;
  if (saved.empty()) saved.resize(size);
  if (std::ssize(saved) != size) reject("the saved water balance does not fit the grid");
  Fields accounts;
  for (std::int64_t part = 0; part < ledger_parts && !edges_.empty(); ++part) {
    std::vector<double> values;
    for (std::int64_t row = part * ledger_rows; row < (part + 1) * ledger_rows; ++row) {
      for (const std::int64_t place : places_) values.push_back(saved[row * length_ + place]);
    }
    accounts.push_back(upload(values, {ledger_rows, std::ssize(places_)}, setup_.options));
  }
  return accounts;
}

Fields Ledger::add(const Fields& accounts, const std::vector<Fields>& crossed) const {
  if (edges_.empty()) return {};
  Fields lines;
  for (const Fields& planes : crossed) {
    Fields parts;
    for (const auto [plane, axis, end] : edges_)
      parts.push_back(squeeze(edge(planes[plane], axis, end, 1), axis));
    lines.push_back(concatenate(parts));
  }
  const Tensor gain = lines.size() == 1 ? lines[0] : lines[0] + lines[1];
  return add_with_remainder(accounts[0], accounts[1] + maximum(stack({gain, -gain}), 0));
}

std::vector<double> Ledger::read(const Fields& accounts) const {
  std::vector<double> whole(ledger_parts * ledger_rows * length_);
  std::int64_t row = 0;
  for (const Tensor& part : accounts) {
    const std::vector<double> values = part.to_vector<double>();
    for (auto value = values.begin(); value != values.end(); ++row) {
      for (const std::int64_t place : places_) whole[row * length_ + place] = *value++;
    }
  }
  return network_.assemble(whole);
}

std::array<double, 2> Ledger::totals(const Fields& accounts) const {
  const std::vector<double> whole = read(accounts);
  std::array<double, 2> sums{};
  for (std::int64_t i = 0; i < std::ssize(whole); ++i)
    sums.at(i / length_ % ledger_rows) += whole[i];
  return sums;
}

}  // namespace frit::sim
