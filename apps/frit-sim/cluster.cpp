#include "cluster.hpp"

#include <algorithm>
#include <cstdlib>

#ifdef FRIT_HAS_MPI
#include <mpi.h>
#endif

namespace frit::sim {
namespace {

/// Starting MPI takes a while, so a process that no launcher started goes without.
bool was_launched() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_SIZE"}, is_set);
}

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

}  // namespace

#ifdef FRIT_HAS_MPI
namespace {

class MpiNetwork final : public Network {
 public:
  MpiNetwork(const std::array<std::int64_t, 2>& cells, const Block& own,
             std::map<Direction, int> ranks)
      : Network(cells), ranks_(std::move(ranks)) {
    block = own;
    for (const auto& [direction, rank] : ranks_) neighbours.push_back(direction);
  }

  void start_exchange(Messages outgoing) override {
    // One process may be the neighbour on several sides, so the tag says which way a message goes.
    const auto tag = [](int y, int x) { return 3 * (y + 1) + x + 1; };
    outgoing_ = std::move(outgoing);
    incoming_ = outgoing_;
    for (auto& [direction, bytes] : incoming_) {
      const auto size = static_cast<int>(bytes.size());
      MPI_Irecv(bytes.data(), size, MPI_BYTE, ranks_.at(direction),
                tag(-direction[0], -direction[1]), MPI_COMM_WORLD, &requests_.emplace_back());
      MPI_Isend(outgoing_.at(direction).data(), size, MPI_BYTE, ranks_.at(direction),
                tag(direction[0], direction[1]), MPI_COMM_WORLD, &requests_.emplace_back());
    }
    // A long message starts with a handshake, which moves only while MPI is being called.
    int done = 0;
    MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
  }

  Messages finish_exchange() override {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
    return std::move(incoming_);
  }

  double largest(double value) override {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
  }

  void add_up(std::vector<std::int64_t>& numbers) override {
    MPI_Allreduce(MPI_IN_PLACE, numbers.data(), static_cast<int>(numbers.size()), MPI_INT64_T,
                  MPI_SUM, MPI_COMM_WORLD);
  }

 private:
  std::map<Direction, int> ranks_;
  Messages outgoing_, incoming_;
  std::vector<MPI_Request> requests_;
};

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

Cluster::Cluster() : has_mpi_(was_launched()) {
  if (!has_mpi_) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &size_);
}

Cluster::~Cluster() {
  if (has_mpi_) MPI_Finalize();
}

void Cluster::abandon(int status) const {
  if (size_ > 1) MPI_Abort(MPI_COMM_WORLD, status);
}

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
  return std::make_shared<MpiNetwork>(cells, blocks_[rank_], ranks);
}

void Cluster::lend(const NamedTensors& fields,
                   const std::function<void(const Planes&)>& job) const {
  if (size_ == 1) return lend_own(fields, job);
  constexpr int tag = 9;
  struct Request {
    std::int64_t field = -1;  ///< none once the job is done
    Block block;
  };
  const auto announce = [](Request request) {
    MPI_Bcast(&request, sizeof(request), MPI_BYTE, 0, MPI_COMM_WORLD);
    return request;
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
    const std::vector<double> part = own_part(request);
    if (!part.empty())
      MPI_Send(part.data(), static_cast<int>(part.size()), MPI_DOUBLE, 0, tag, MPI_COMM_WORLD);
  }
  Planes planes;
  for (const auto& entry : fields) {
    const std::int64_t field = std::ssize(planes);
    planes[entry.first] = [&, field](const Block& block) {
      std::vector<double> values(block.size()), part = own_part(announce({field, block}));
      for (int rank = 0; rank < size_; ++rank) {
        const Block shared = overlap(block, blocks_[rank]);
        part.resize(shared.size());
        if (rank > 0 && !part.empty())
          MPI_Recv(part.data(), static_cast<int>(part.size()), MPI_DOUBLE, rank, tag,
                   MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        copy_overlap(part.data(), shared, values, block);
      }
      return values;
    };
  }
  job(planes);
  announce({});
}
#else
Cluster::Cluster() {
  if (was_launched())
    reject("this frit was built without MPI; install libopenmpi-dev and build again");
}
Cluster::~Cluster() = default;
void Cluster::abandon(int /*status*/) const {}
std::shared_ptr<Network> Cluster::divide(const std::array<std::int64_t, 2>& cells,
                                         const Problem& /*problem*/) {
  return std::make_shared<Network>(cells);
}
void Cluster::lend(const NamedTensors& fields,
                   const std::function<void(const Planes&)>& job) const {
  lend_own(fields, job);
}
#endif

}  // namespace frit::sim
