// Expressions become a list of steps. Each step handles a run of points along one axis, or a single
// value where its expression does not depend on that axis.
#include "interpret/machine.hpp"

#include <algorithm>
#include <cstring>

#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::interpret {
namespace {

using ir::Expr;
using ir::Op;
using ir::Scalar;

constexpr int run_length = 256;

/// Where a step finds an operand: element `i` of a run is at data[i & mask].
struct Operand {
  Scalar* data = nullptr;
  int mask = 0;
  Scalar& operator[](int i) const { return data[i & mask]; }
};

struct Step {
  Op op = Op::constant;  ///< for a store, how it combines
  bool is_store = false;
  DType dtype = f32;        ///< of the result, or of the stored value
  DType source = f32;       ///< of the operands, or of the memory
  Operand result, a, b, c;  ///< a memory access has its offset in `a` and its test in `b`
  std::byte* memory = nullptr;
  int64_t stride = 0;  ///< added to the offset for each point of the run
};

template <class Function>
void each(const Step& step, int n, const Function& function) {
  Scalar* __restrict out = step.result.data;
  const Scalar* a = step.a.data;
  const Scalar* b = step.b.data;
  if (step.a.mask != 0 && step.b.mask != 0) {
    for (int i = 0; i < n; ++i) out[i] = function(a[i], b[i]);
  } else if (step.a.mask != 0) {
    for (int i = 0; i < n; ++i) out[i] = function(a[i], b[0]);
  } else {
    for (int i = 0; i < n; ++i) out[i] = function(a[0], b[i]);
  }
}

template <class Real>
bool run_real(const Step& step, int n) {
  const auto round = [](double value) { return Scalar{.real = static_cast<Real>(value)}; };
  switch (step.op) {
    case Op::add:
      each(step, n, [&](Scalar a, Scalar b) { return round(a.real + b.real); });
      return true;
    case Op::subtract:
      each(step, n, [&](Scalar a, Scalar b) { return round(a.real - b.real); });
      return true;
    case Op::multiply:
      each(step, n, [&](Scalar a, Scalar b) { return round(a.real * b.real); });
      return true;
    default: return false;
  }
}

bool run_index(const Step& step, int n) {
  const auto bits = [](Scalar scalar) { return static_cast<std::uint64_t>(scalar.integer); };
  const auto scalar = [](std::uint64_t word) { return Scalar{static_cast<int64_t>(word)}; };
  switch (step.op) {
    case Op::add:
      each(step, n, [&](Scalar a, Scalar b) { return scalar(bits(a) + bits(b)); });
      return true;
    case Op::multiply:
      each(step, n, [&](Scalar a, Scalar b) { return scalar(bits(a) * bits(b)); });
      return true;
    case Op::bit_and:
      each(step, n, [&](Scalar a, Scalar b) { return scalar(bits(a) & bits(b)); });
      return true;
    case Op::less:
      each(step, n, [&](Scalar a, Scalar b) { return Scalar{a.integer < b.integer ? 1 : 0}; });
      return true;
    default: return false;
  }
}

bool is_plain(const Step& step) {
  return step.a.mask == 0 && step.b.mask == 0 && step.b[0].integer != 0;
}

void run_load(const Step& step, int n) {
  const auto size = static_cast<int64_t>(size_of(step.source));
  if (is_plain(step) && step.source == f32) {
    const std::byte* first = step.memory + step.a[0].integer * size;
    for (int i = 0; i < n; ++i) {
      float element = 0;
      std::memcpy(&element, first + i * step.stride * size, sizeof(element));
      step.result.data[i].real = element;
    }
    return;
  }
  for (int i = 0; i < n; ++i) {
    Scalar element{0};
    if (step.b[i].integer != 0)
      element =
          ir::read_element(step.memory + (step.a[i].integer + i * step.stride) * size, step.source);
    step.result.data[i] =
        size_of(step.dtype) < size_of(step.source) ? ir::normalize(element, step.dtype) : element;
  }
}

void run_store(const Step& step, int n) {
  const auto size = static_cast<int64_t>(size_of(step.source));
  if (is_plain(step) && step.source == f32 && step.op == Op::constant) {
    float* first = reinterpret_cast<float*>(step.memory) + step.a[0].integer;
    for (int i = 0; i < n; ++i) first[i * step.stride] = static_cast<float>(step.c[i].real);
    return;
  }
  if (is_plain(step) && step.source == f64 && step.op == Op::add) {
    double* first = reinterpret_cast<double*>(step.memory) + step.a[0].integer;
    if (step.stride == 0) {
      double sum = *first;
      for (int i = 0; i < n; ++i) sum += step.c[i].real;
      *first = sum;
    }
    for (int i = 0; step.stride != 0 && i < n; ++i) first[i * step.stride] += step.c[i].real;
    return;
  }
  for (int i = 0; i < n; ++i) {
    if (step.b[i].integer == 0) continue;
    std::byte* address = step.memory + (step.a[i].integer + i * step.stride) * size;
    Scalar element = step.c[i];
    if (step.op != Op::constant)
      element = ir::compute(step.op, step.source, ir::read_element(address, step.source), element);
    ir::write_element(address, step.source, element);
  }
}

void run(const Step& step, int length) {
  if (step.is_store) return run_store(step, length);
  const int n = step.result.mask == 0 ? 1 : length;
  if (step.op == Op::load) return run_load(step, n);
  if (step.source == f32 && run_real<float>(step, n)) return;
  if (step.source == f64 && run_real<double>(step, n)) return;
  if ((step.source == i64 || step.source == boolean) && run_index(step, n)) return;
  for (int i = 0; i < n; ++i) {
    Scalar& out = step.result.data[i];
    switch (step.op) {
      case Op::cast: out = ir::convert(step.a[i], step.source, step.dtype); break;
      case Op::bitcast: out = ir::reinterpret(step.a[i], step.source, step.dtype); break;
      case Op::select: out = step.a[i].integer != 0 ? step.b[i] : step.c[i]; break;
      case Op::fma:
        out = ir::normalize({.real = step.a[i].real * step.b[i].real + step.c[i].real}, step.dtype);
        break;
      default: out = ir::compute(step.op, step.source, step.a[i], step.b[i]);
    }
  }
}

class Machine {
 public:
  Machine(const ir::Buffers& buffers, std::span<std::byte* const> addresses, Expr along)
      : buffers_(buffers),
        addresses_(addresses),
        along_(std::move(along)),
        start_(ir::index_value(0, 0, along_->high)) {}

  void add(const ir::Store& store) {
    Step step{.op = store.combine, .is_store = true, .c = operand(store.value)};
    add_access(step, store.buffer, store.indices, store.valid);
  }

  void run_over(const ir::Exprs& axes) {
    std::vector<std::pair<int64_t*, int64_t>> counters;
    for (const Expr& axis : axes) {
      if (axis->extent->low == 0) return;
      if (axis != along_) counters.emplace_back(&operand(axis).data->integer, axis->extent->low);
    }
    const int64_t extent = along_->op == Op::axis ? along_->extent->low : 1;
    const Operand positions = operand(along_);
    const Operand start = operand(start_);
    int64_t filled = -1;
    for (int carry = 0; carry >= 0;) {
      for (int64_t first = 0; first < extent; first += run_length) {
        const auto length = static_cast<int>(std::min<int64_t>(run_length, extent - first));
        for (int i = 0; i < length && filled != first; ++i) positions[i].integer = first + i;
        start[0].integer = filled = first;
        for (const Step& step : steps_) run(step, length);
      }
      carry = count(counters) - 1;
      for (; carry >= 0 && ++*counters[carry].first == counters[carry].second; --carry)
        *counters[carry].first = 0;
    }
  }

 private:
  void add_access(Step& step, int buffer, const ir::Exprs& indices, const Expr& valid) {
    Expr offset = buffers_[buffer].offset(indices);
    const std::optional<Expr> stride = ir::stride_of(offset, along_);
    if (stride && stride->known() && stride->known() != 0) {
      step.stride = (*stride)->low;
      offset = offset + (start_ - along_) * *stride;
    }
    step.a = operand(offset);
    step.b = operand(valid);
    step.source = buffers_[buffer].dtype;
    step.memory = addresses_[buffer];
    steps_.push_back(step);
  }

  Operand operand(const Expr& expr) {
    if (const auto found = operands_.find(expr); found != operands_.end()) return found->second;
    FRIT_ASSERT(expr->op != Op::symbol);
    const bool varies = ir::depends_on(expr, along_);
    const Operand result{registers_.emplace_back(varies ? run_length : 1, expr->scalar).data(),
                         varies ? -1 : 0};
    const ir::Exprs& args = expr->args;
    Step step{.op = expr->op, .dtype = expr->dtype, .result = result};
    if (expr->op == Op::load) {
      add_access(step, expr->id, {args.begin() + 1, args.end()}, args[0]);
    } else if (!args.empty()) {
      step.source = args.back()->dtype;
      step.a = operand(args[0]);
      step.b = operand(args[args.size() > 1 ? 1 : 0]);
      step.c = operand(args.back());
      steps_.push_back(step);
    }
    return operands_[expr] = result;
  }

  const ir::Buffers& buffers_;
  std::span<std::byte* const> addresses_;
  Expr along_;
  Expr start_;  ///< where the current run begins
  std::vector<std::vector<Scalar>> registers_;
  std::unordered_map<Expr, Operand, ir::ExprHash> operands_;
  std::vector<Step> steps_;
};

/// The innermost axis that is long enough to pay for the walk through the steps, else the longest.
Expr choose_run_axis(const ir::Exprs& axes, bool in_order) {
  constexpr int64_t long_enough = 32;
  if (axes.empty()) return 0;
  Expr best = axes.back();
  for (int i = count(axes) - 1; i >= 0 && !in_order && best->extent->low < long_enough; --i) {
    if (axes[i]->extent->low > best->extent->low) best = axes[i];
  }
  return best;
}

}  // namespace

void run_map(const ir::Kernel& kernel, const ir::Buffers& buffers,
             std::span<std::byte* const> addresses, bool in_order) {
  Machine machine(buffers, addresses, choose_run_axis(kernel.outer, in_order));
  for (const ir::Store& store : kernel.stores) machine.add(store);
  machine.run_over(kernel.outer);
}

}  // namespace frit::interpret
