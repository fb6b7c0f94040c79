// A quantised activation, such as SiLU between two roundings, takes a byte to a byte in dozens of
// operations. A table of its 256 results, which constant folding fills, needs one look-up.
#include "ir/arithmetic.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Op;

class Tabulator {
 public:
  Tabulator(ir::Program& program, std::vector<ir::Kernel>& kernels)
      : program_(program), kernels_(kernels) {}

  /// Replaces the largest functions of one byte that cost more than a look-up.
  Expr operator()(const Expr& expr) {
    if (expr->args.empty() || expr->op == Op::load) return expr;
    if (const auto found = done_.find(expr); found != done_.end()) return found->second;
    Expr result = is_byte(expr->dtype) ? tabulate(expr) : Expr();
    if (!result) {
      ir::Exprs args;
      for (const Expr& arg : expr->args) args.push_back((*this)(arg));
      result = ir::rebuild(expr, std::move(args));
    }
    return done_[expr] = result;
  }

 private:
  /// The first byte on which alone an expression depends, or null.
  Expr source_of(const Expr& expr) {
    if (const auto found = sources_.find(expr); found != sources_.end()) return found->second;
    Expr common;
    bool is_single = expr->op != Op::load;
    for (const Expr& arg : expr->args) {
      if (!is_single || arg->op == Op::constant) continue;
      const Expr source = source_of(arg);
      is_single = source && (!common || source == common);
      common = source;
    }
    if (!is_single || !common) common = is_byte(expr->dtype) ? expr : Expr();
    return sources_[expr] = common;
  }

  Expr tabulate(const Expr& function) {
    constexpr int64_t cheapest = 20, entries = 256;
    const Expr byte = source_of(function), entry = ir::axis(0, entries);
    const int64_t lowest = ir::lowest(byte->dtype);
    const Expr element = ir::substitute(function, {{byte, cast(entry + lowest, byte->dtype)}});
    if (cycle_estimate({element}) < cheapest) return {};
    // Processors gather only whole words.
    const int table = ir::materialize(program_, kernels_, {entry}, cast(element, i32), i32);
    return cast(ir::load(table, i32, {cast((*this)(byte), i64) - lowest}), function->dtype);
  }

  ir::Program& program_;
  std::vector<ir::Kernel>& kernels_;
  ir::Bindings sources_, done_;
};

}  // namespace

void tabulate_byte_functions(ir::Program& program) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    Tabulator tabulate(program, kernels);
    const bool is_plain = kernel.pattern <= ir::Pattern::contraction;
    for (ir::Store& store : kernel.stores) {
      if (is_plain && !program.buffers[store.buffer].constant) store.value = tabulate(store.value);
    }
    kernels.push_back(std::move(kernel));
  });
}

}  // namespace frit::schedule::cpu
