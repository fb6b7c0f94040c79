#include "ranks/mpi.hpp"

#include <dlfcn.h>

#include "support/error.hpp"

namespace frit::ranks {
namespace {

std::vector<std::string> mpi_names(bool prefers_mpich) {
  if (prefers_mpich) return {"libmpi.so.12", "libmpich.so.12", "libmpi.so.40"};
  return {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};
}

}  // namespace

Mpi::Mpi(bool prefers_mpich)
    : library(mpi_names(prefers_mpich),
              "MPI; install Open MPI or MPICH, or add the folder of libmpi to LD_LIBRARY_PATH") {
  // Open MPI's plugins look for its symbols among the global ones.
  dlopen(library.path().c_str(), RTLD_NOW | RTLD_GLOBAL);
  const bool is_open_mpi = library.find("ompi_mpi_comm_world") != nullptr;
  // A program that links Open MPI has its own copies of these objects, which the library then uses.
  const auto constant = [&](const char* open_mpi, Handle mpich) {
    return is_open_mpi ? reinterpret_cast<Handle>(dlsym(RTLD_DEFAULT, open_mpi)) : mpich;
  };
  world = constant("ompi_mpi_comm_world", 0x44000000);
  self = constant("ompi_mpi_comm_self", 0x44000001);
  byte = constant("ompi_mpi_byte", 0x4c00010d);
  f32_ = constant("ompi_mpi_float", 0x4c00040a);
  f64_ = constant("ompi_mpi_double", 0x4c00080b);
  i32_ = constant("ompi_mpi_int32_t", 0x4c000439);
  i64_ = constant("ompi_mpi_int64_t", 0x4c00083a);
  sum = constant("ompi_mpi_op_sum", 0x58000003);
  in_place = is_open_mpi ? 1 : ~Handle{0};
  ignore_status = is_open_mpi ? 0 : 1;
  library.bind(initialized, "MPI_Initialized");
  library.bind(init_thread, "MPI_Init_thread");
  library.bind(query_thread, "MPI_Query_thread");
  library.bind(finalize, "MPI_Finalize");
  library.bind(comm_dup, "MPI_Comm_dup");
  library.bind(comm_rank, "MPI_Comm_rank");
  library.bind(comm_size, "MPI_Comm_size");
  library.bind(create_keyval, "MPI_Comm_create_keyval");
  library.bind(set_attr, "MPI_Comm_set_attr");
  library.bind(allreduce, "MPI_Allreduce");
  library.bind(bcast, "MPI_Bcast");
  library.bind(allgather, "MPI_Allgather");
  library.bind(iallgather, "MPI_Iallgather");
  library.bind(reduce_scatter_block, "MPI_Reduce_scatter_block");
  library.bind(isend, "MPI_Isend");
  library.bind(irecv, "MPI_Irecv");
  library.bind(test, "MPI_Test");
  library.bind(wait, "MPI_Wait");
}

Mpi::Handle Mpi::type_of(DType dtype) const {
  switch (dtype) {
    case f32: return f32_;
    case f64: return f64_;
    case i32: return i32_;
    case i64: return i64_;
    default: fail("MPI cannot sum {}", frit::name_of(dtype));
  }
}

}  // namespace frit::ranks
