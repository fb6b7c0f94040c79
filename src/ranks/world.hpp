#pragma once

#include "ranks/agreement.hpp"
#include "ranks/errands.hpp"
#include "ranks/mpi.hpp"

namespace frit::ranks {

/// The ranks that a launcher started. It lasts until the process ends.
class World {
 public:
  /// Starts MPI at the first call. Null for a process that no launcher started.
  static World* get();
  /// Refuses a program that was made for another number of ranks.
  static World& of(const Transfer& transfer);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Among those on this machine.
  [[nodiscard]] int local_rank() const { return local_rank_; }
  [[nodiscard]] bool spans_machines() const { return spans_machines_; }

  /// Waits until all ranks have come to this transfer, and gives the `link` of each. If they differ
  /// in it, this and every later call is an InputError that names one of them.
  std::vector<std::uint64_t> agree(const Transfer& transfer, std::uint64_t link);
  /// Has a transfer in the host's memory carried out, after the agreement unless that `is_agreed`.
  /// It must last until `finish`. If it starts `at_once`, it runs beside the caller.
  Errands::Ticket start(const Transfer& transfer, bool at_once, bool is_agreed = false);
  void finish(const Errands::Ticket& ticket) { errands_.await(ticket); }
  void carry_out(const Transfer& transfer) { finish(start(transfer, false)); }

 private:
  explicit World(bool prefers_mpich);
  void find_machines();
  std::vector<Intent> compare(const Transfer& transfer, std::uint64_t link);
  [[nodiscard]] std::vector<Transfer> transfers_of_all(const Transfer& own) const;
  template <class Item>
  std::vector<Item> gather(std::span<const Item> own) const;
  void leave();
  void exit_with(int status) const;

  Mpi mpi_;
  Mpi::Handle communicator_ = 0;
  int rank_ = 0, size_ = 1, local_rank_ = 0, process_;
  bool spans_machines_ = false, allows_threads_ = false;
  std::string disagreement_;
  Errands errands_;
};

}  // namespace frit::ranks
