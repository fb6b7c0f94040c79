#pragma once

#include <string>
#include <string_view>

namespace frit {

/// Every environment variable that frit reads.
struct Environment {
  std::string device;     ///< FRIT_DEVICE, or empty
  int threads = 0;        ///< FRIT_THREADS, or 0
  std::string cache_dir;  ///< FRIT_CACHE_DIR, else the user's cache folder; empty if there is none
  std::string compiler;   ///< FRIT_CC, or empty
  bool via_c = false;     ///< FRIT_VIA_C
  int debug = 0;          ///< FRIT_DEBUG
  std::string path;       ///< PATH
  std::string temporary_dir;
  std::string clang;     ///< FRIT_CLANG, or empty
  std::string rocm_dir;  ///< ROCM_PATH, else /opt/rocm
  int gpu_timeout = 0;   ///< FRIT_GPU_TIMEOUT in seconds, else 60
  std::string mesa_dir;  ///< FRIT_MESA_DIR, else frit/mesa in the user's data folder
};

/// Reads the variables afresh, and refuses a malformed one.
Environment read_environment();

/// What mpirun or srun tells a process that it has started.
struct Launcher {
  bool is_present = false;
  bool speaks_pmi = false;  ///< as MPICH's does; Open MPI's speaks PMIx
  int ranks = 0;            ///< or 0 if it does not say
  int join_timeout = 0;     ///< FRIT_JOIN_TIMEOUT in seconds, else 600
};
Launcher read_launcher();

/// The levels of FRIT_DEBUG. Each includes those before it.
constexpr int debug_kernels = 1;
constexpr int debug_source = 2;
constexpr int debug_passes = 3;

/// Writes to standard error. Only FRIT_DEBUG makes the library print.
void debug_print(std::string_view text);

}  // namespace frit
