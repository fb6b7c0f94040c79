#include "cluster.hpp"

#include <algorithm>

namespace frit::sim {
namespace {

/// Gives rectangles of fields, wherever they are. It has one field at a time in the host's memory.
class HostCopy {
 public:
  explicit HostCopy(const NamedTensors& fields) : fields_(fields) {}

  std::vector<double> values(const std::string& name, const Block& block) {
    const Tensor& field = fields_.at(name);
    if (name != name_) {
      bytes_.resize(field.size() * size_of(field.dtype()));
      // A field that is still to be computed is not kept, since this reads it through a passing
      // view.
      reshape(field, {-1}).read(bytes_.data(), field.dtype());
      name_ = name;
    }
    return values_in(field, bytes_.data(), block);
  }

 private:
  const NamedTensors& fields_;
  std::string name_;
  std::vector<std::byte> bytes_;
};

void lend_own(const NamedTensors& fields, const std::function<void(const Planes&)>& job) {
  HostCopy copy(fields);
  Planes planes;
  for (const auto& entry : fields)
    planes[entry.first] = [&](const Block& block) { return copy.values(entry.first, block); };
  job(planes);
}

/// The blocks along each axis.
std::array<int, 2> best_division(const std::array<std::int64_t, 2>& cells, int processes) {
  constexpr std::int64_t narrowest = 4;
  std::array<int, 2> best{};
  const auto border = [&](const std::array<int, 2>& parts) {
    return parts[0] * cells[1] + parts[1] * cells[0];
  };
  for (int rows = processes; rows >= 1; --rows) {
    const std::array parts{rows, processes / rows};
    const auto fits = [&](int axis) {
      return parts.at(axis) == 1 || cells.at(axis) / parts.at(axis) >= narrowest;
    };
    if (processes % rows == 0 && fits(0) && fits(1) &&
        (best[0] == 0 || border(parts) < border(best)))
      best = parts;
  }
  if (best[0] == 0) {
    reject(
        "{} by {} cells cannot be shared among {} processes; each needs at least {} along an axis "
        "that is cut",
        cells[x_axis], cells[y_axis], processes, narrowest);
  }
  return best;
}

}  // namespace

std::shared_ptr<Network> Cluster::divide(const std::array<std::int64_t, 2>& cells,
                                         const Problem& problem) {
  if (size_ == 1) return std::make_shared<Network>(cells);
  const std::array<int, 2> parts = best_division(cells, size_);
  const auto place_of = [&](int rank) { return std::array{rank / parts[1], rank % parts[1]}; };
  for (int rank = 0; rank < size_; ++rank) {
    Block& block = blocks_.emplace_back();
    for (const int axis : {y_axis, x_axis}) {
      const auto start = [&](int part) { return cells.at(axis) * part / parts.at(axis); };
      block.first.at(axis) = start(place_of(rank).at(axis));
      block.extent.at(axis) = start(place_of(rank).at(axis) + 1) - block.first.at(axis);
    }
  }
  const auto along = [&](int axis, int step) {
    const int count = parts.at(axis), part = place_of(rank_).at(axis) + step;
    const bool wraps = count > 1 && side_of(problem, axis, 0).kind == Boundary::Kind::periodic;
    return wraps ? (part + count) % count : part < count ? part : -1;
  };
  std::map<Direction, int> ranks;
  for (const int y : {-1, 0, 1}) {
    for (const int x : {-1, 0, 1}) {
      if ((y != 0 || x != 0) && along(y_axis, y) >= 0 && along(x_axis, x) >= 0)
        ranks[{y, x}] = along(y_axis, y) * parts[1] + along(x_axis, x);
    }
  }
  return std::make_shared<Network>(cells, blocks_[rank_], ranks);
}

void Cluster::lend(const NamedTensors& fields,
                   const std::function<void(const Planes&)>& job) const {
  if (size_ == 1) return lend_own(fields, job);
  const Device host("reference");
  struct Request {
    std::int64_t field = -1;  ///< none once the job is done
    Block block;
  };
  const auto announce = [&](const Request& own) {
    const auto [first, extent] = own.block;
    const Shape numbers{own.field, first[0], first[1], extent[0], extent[1]};
    const Shape sent = distributed::broadcast(tensor(numbers, host)).to_vector<std::int64_t>();
    return Request{sent[0], {{sent[1], sent[2]}, {sent[3], sent[4]}}};
  };
  HostCopy copy(fields);
  const auto own_part = [&](const Request& request) {
    Block part = overlap(request.block, blocks_[rank_]);
    if (part.size() == 0) return std::vector<double>();
    for (const int axis : {y_axis, x_axis}) part.first.at(axis) -= blocks_[rank_].first.at(axis);
    return copy.values(std::next(fields.begin(), request.field)->first, part);
  };
  while (!is_root()) {
    const Request request = announce({});
    if (request.field < 0) return;
    distributed::exchange({tensor(own_part(request), host)}, {0});
  }
  Planes planes;
  for (const auto& entry : fields) {
    const std::int64_t field = std::ssize(planes);
    planes[entry.first] = [&, field](const Block& block) {
      std::vector<double> values(block.size());
      copy_overlap(own_part(announce({field, block})).data(), overlap(block, blocks_[0]), values,
                   block);
      std::vector<Tensor> parts;
      std::vector<int> owners;
      for (int rank = 1; rank < size_; ++rank) {
        parts.push_back(tensor(std::vector<double>(overlap(block, blocks_[rank]).size()), host));
        owners.push_back(rank);
      }
      parts = distributed::exchange(parts, owners);
      for (int rank = 1; rank < size_; ++rank)
        copy_overlap(parts[rank - 1].to_vector<double>().data(), overlap(block, blocks_[rank]),
                     values, block);
      return values;
    };
  }
  job(planes);
  announce({});
}

}  // namespace frit::sim
