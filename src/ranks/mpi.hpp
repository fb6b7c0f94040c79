#pragma once

#include <cstdint>
#include <frit/dtype.hpp>

#include "support/library.hpp"

namespace frit::ranks {

/// The part of MPI that frit uses, from the library that goes with the launcher. An error in any
/// call ends the job, with MPI's own message.
struct Mpi {
  /// A pointer in Open MPI's ABI and an int in MPICH's, which both travel in one register. One that
  /// a call fills in must be 0 before.
  using Handle = std::uintptr_t;
  using CopyAttribute = int(Handle, int, void*, void*, void*, int*);
  using DeleteAttribute = int(Handle, int, void*, void*);
  static constexpr int thread_serialized = 2;

  explicit Mpi(bool prefers_mpich);

  /// For the types that can be summed.
  [[nodiscard]] Handle type_of(DType dtype) const;

  Library library;
  Handle world = 0, self = 0, byte = 0, sum = 0, in_place = 0, ignore_status = 0;

  int (*initialized)(int*) = nullptr;
  int (*init_thread)(int*, char***, int, int*) = nullptr;
  int (*query_thread)(int*) = nullptr;
  int (*finalize)() = nullptr;
  int (*comm_dup)(Handle, Handle*) = nullptr;
  int (*comm_rank)(Handle, int*) = nullptr;
  int (*comm_size)(Handle, int*) = nullptr;
  int (*create_keyval)(CopyAttribute*, DeleteAttribute*, int*, void*) = nullptr;
  int (*set_attr)(Handle, int, void*) = nullptr;
  int (*allreduce)(Handle, void*, int, Handle, Handle, Handle) = nullptr;
  int (*bcast)(void*, int, Handle, int, Handle) = nullptr;
  int (*allgather)(const void*, int, Handle, void*, int, Handle, Handle) = nullptr;
  int (*iallgather)(const void*, int, Handle, void*, int, Handle, Handle, Handle*) = nullptr;
  int (*reduce_scatter_block)(const void*, void*, int, Handle, Handle, Handle) = nullptr;
  int (*isend)(const void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*irecv)(void*, int, Handle, int, int, Handle, Handle*) = nullptr;
  int (*test)(Handle*, int*, Handle) = nullptr;
  int (*wait)(Handle*, Handle) = nullptr;

 private:
  Handle f32_ = 0, f64_ = 0, i32_ = 0, i64_ = 0;
};

}  // namespace frit::ranks
