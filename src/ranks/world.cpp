#include "ranks/world.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <thread>

#include "ranks/delivery.hpp"
#include "support/environment.hpp"
#include "support/error.hpp"
#include "support/hash.hpp"

namespace frit::ranks {
namespace {

/// MPI_Init waits for ever for a rank that has ended without calling it, and cannot be broken off.
void start_mpi(const Mpi& mpi) {
  const std::chrono::seconds limit(read_launcher().join_timeout);
  std::promise<void> started;
  const std::jthread watchdog([limit, news = started.get_future()] {
    if (news.wait_for(limit) == std::future_status::ready) return;
    fmt::print(stderr,
               "frit: a rank has ended without using frit::distributed, or has not reached it in "
               "{} s; FRIT_JOIN_TIMEOUT sets that time\n",
               limit.count());
    std::_Exit(EXIT_FAILURE);
  });
  int threads = 0;
  mpi.init_thread(nullptr, nullptr, Mpi::thread_serialized, &threads);
  started.set_value();
}

}  // namespace

World* World::get() {
  static World* const world = [] {
    const Launcher launcher = read_launcher();
    return launcher.is_present ? new World(launcher.speaks_pmi) : nullptr;
  }();
  // With a launcher of another make, MPI takes each process for a job of its own.
  static const int started = read_launcher().ranks;
  if (world != nullptr && started > 0 && started != world->size_) {
    refuse("the launcher started {} ranks, but {} sees {}; use the mpirun that goes with it",
           started, world->mpi_.library.path(), world->size_);
  }
  return world;
}

World& World::of(const Transfer& transfer) {
  World* world = get();
  if (world == nullptr || world->size_ != transfer.ranks)
    refuse("the plan has collectives, and needs mpirun -n {}", transfer.ranks);
  if (world->process_ != getpid()) refuse("a fork of rank {} cannot communicate", world->rank_);
  return *world;
}

World::World(bool prefers_mpich) : mpi_(prefers_mpich), process_(getpid()) {
  int was_started = 0, threads = 0;
  mpi_.initialized(&was_started);
  if (was_started == 0) {
    start_mpi(mpi_);
    on_exit([](int status, void* world) { static_cast<World*>(world)->exit_with(status); }, this);
  }
  mpi_.query_thread(&threads);
  allows_threads_ = threads >= Mpi::thread_serialized;
  mpi_.comm_dup(mpi_.world, &communicator_);
  mpi_.comm_rank(communicator_, &rank_);
  mpi_.comm_size(communicator_, &size_);
  find_machines();
  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, whoever calls it.
  int key = 0;
  mpi_.create_keyval(
      [](Mpi::Handle, int, void*, void*, void*, int* is_copied) { return *is_copied = 0; },
      [](Mpi::Handle, int, void* world, void*) {
        static_cast<World*>(world)->leave();
        return 0;
      },
      &key, nullptr);
  mpi_.set_attr(mpi_.self, key, this);
}

/// A rank may wait here for long, so it soon stops spinning.
template <class Item>
std::vector<Item> World::gather(std::span<const Item> own) const {
  using namespace std::chrono_literals;
  std::vector<Item> all(own.size() * size_);
  const auto bytes = static_cast<int>(own.size_bytes());
  Mpi::Handle request = 0;
  mpi_.iallgather(own.data(), bytes, mpi_.byte, all.data(), bytes, mpi_.byte, communicator_,
                  &request);
  const auto patience = std::chrono::steady_clock::now() + 2ms;
  for (int is_done = 0;;) {
    mpi_.test(&request, &is_done, mpi_.ignore_status);
    if (is_done != 0) return all;
    if (std::chrono::steady_clock::now() < patience) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
}

void World::find_machines() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const Digest own = Digest().add(name.data());
  const std::vector<Digest> all = gather<Digest>({&own, 1});
  local_rank_ = static_cast<int>(std::count(all.begin(), all.begin() + rank_, own));
  spans_machines_ = std::ranges::count(all, own) < size_;
}

std::vector<Transfer> World::transfers_of_all(const Transfer& own) const {
  std::vector<int64_t> words = own.words();
  const std::size_t length = words.size();
  words.resize(std::ranges::max(gather<std::size_t>({&length, 1})));
  const std::vector<int64_t> all = gather<int64_t>(words);
  std::vector<Transfer> transfers(size_);
  for (int rank = 0; rank < size_; ++rank)
    transfers[rank].read(std::span(all).subspan(rank * words.size()));
  return transfers;
}

std::vector<Intent> World::compare(const Transfer& transfer, std::uint64_t link) {
  if (disagreement_.empty()) {
    Intent own = intent_of(transfer, rank_);
    own.link = link;
    std::vector<Intent> all = gather<Intent>({&own, 1});
    if (are_in_agreement(all)) return all;
    disagreement_ = explain_disagreement(transfers_of_all(transfer));
  }
  refuse("{}", disagreement_);
}

std::vector<std::uint64_t> World::agree(const Transfer& transfer, std::uint64_t link) {
  std::vector<std::uint64_t> links;
  const auto work = [&] {
    for (const Intent& intent : compare(transfer, link)) links.push_back(intent.link);
  };
  finish(errands_.post(work, false));
  return links;
}

Errands::Ticket World::start(const Transfer& transfer, bool at_once, bool is_agreed) {
  const auto work = [this, &transfer, is_agreed] {
    if (!is_agreed) compare(transfer, 0);
    deliver(mpi_, communicator_, transfer);
  };
  return errands_.post(work, at_once && allows_threads_);
}

void World::leave() {
  try {
    agree({Kind::leave, size_}, 0);
  } catch (const InputError& error) {
    // Open MPI's mpirun can deadlock if a rank fails while another waits in MPI_Finalize.
    fmt::print(stderr, "frit: {}\n", error.what());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);
  }
}

/// MPI_Finalize would wait for the other ranks. Without it, the launcher ends them.
void World::exit_with(int status) const {
  if (process_ != getpid()) return;
  if (status == 0) {
    mpi_.finalize();
  } else if (disagreement_.empty()) {
    fmt::print(stderr, "frit: rank {} ends the job with status {}\n", rank_, status);
  }
}

}  // namespace frit::ranks
