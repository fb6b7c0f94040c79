#include "backends/cuda/dialect.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "backends/cuda/inline_ptx.hpp"
#include "backends/cuda/intrinsics.hpp"
#include "backends/cuda/prelude.hpp"

namespace frit::codegen::cuda {
namespace {

class CudaDialect final : public SimtDialect {
 public:
  CudaDialect(const Target& target, bool fast_math) : SimtDialect(target, fast_math) {
    if (fast_math) add_to_prelude("#define FAST_MATH");
    add_to_prelude(prelude(target));
  }

 private:
  void begin_body() override {
    if (function().shared_bytes > 0) line("  const u32 base = __cvta_generic_to_shared(shared);");
  }

  void intrinsic(const ir::Statement& statement) override { write_intrinsic(*this, statement); }

  std::string pair(const Half& low, const Half& high) override {
    if (low.word == high.word && !low.is_high && high.is_high) return low.word;
    return fmt::format("__byte_perm({}, {}, 0x{}{})", low.word, high.word, high.is_high ? 76 : 54,
                       low.is_high ? 32 : 10);
  }

  /// A guard written in C becomes a branch, and the compiler then waits for the load inside it.
  Texts load_piece(const ir::Memory& from, const Piece& piece) override {
    if (piece.guard.empty() || from.space != ir::Space::global || from.writable)
      return SimtDialect::load_piece(from, piece);
    const int64_t bits = 8 * piece.register_bytes;
    Texts names, zeros;
    for (int i = 0; i < piece.registers; ++i) {
      names.push_back(temporary());
      zeros.push_back(names.back() + " = 0");
    }
    line(fmt::format("u{} {};", std::max<int64_t>(bits, 16), join(zeros)));
    InlinePtx ptx;
    const std::string results = ptx.outputs(bits == 64 ? "+l" : bits == 32 ? "+r" : "+h", names);
    const std::string code = fmt::format("@p ld.global{}.u{} {}, [{}];",
                                         names.size() == 1 ? "" : fmt::format(".v{}", names.size()),
                                         bits, results, ptx.input("l", piece.address));
    ptx.write(*this, ptx.with_predicate(piece.guard, code), false);
    return names;
  }
};

}  // namespace

std::string print(const std::vector<const ir::Function*>& functions, const Target& target,
                  bool fast_math) {
  return CudaDialect(target, fast_math).print(functions);
}

}  // namespace frit::codegen::cuda
