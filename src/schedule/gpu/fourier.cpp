// A block transforms a few rows in shared memory, in place. Sample and frequency are numbers of a
// few digits. Each stage takes one digit from sample to frequency, a butterfly to a thread, so the
// frequency ends with its digits in reverse order.
#include <algorithm>
#include <bit>

#include "schedule/common/axis_lists.hpp"
#include "schedule/common/butterflies.hpp"
#include "schedule/gpu/block.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

class RowTransform {
 public:
  RowTransform(const ir::LocalKernel& local, const Target& target)
      : kernel_(flatten_accesses(local.kernel, local.buffers)),
        fourier_(kernel_.fourier.value()),
        samples_(static_cast<int>(fourier_.place->extent->low)),
        in_pairs_(!fourier_.imaginary && samples_ % 2 == 0),
        length_(in_pairs_ ? samples_ / 2 : samples_),
        radices_(choose_radices(length_, target.compiles_long_code ? 16 : 8)),
        strides_(choose_strides()),
        reads_across_(lies_across(main_offset({fourier_.real}, local.buffers), fourier_.place)),
        stores_across_(lies_across(kernel_.stores.at(0).indices.at(0), kernel_.inner[0])),
        rows_(choose_rows(target)),
        threads_(static_cast<int>(std::min<int64_t>(
            {round_up(rows_ * length_ / std::ranges::min(radices_), std::max(target.subgroup, 32)),
             256, target.block_threads}))),
        block_(local, target, threads_),
        memory_(block_.allocate(ir::Space::shared, f64, int64_t{2} * rows_ * strides_[0])),
        first_row_(block_.block_index(ir::ceil_div(size_of(kernel_.outer), rows_)) * rows_) {}

  ir::Function build() {
    block_.await_launches();
    int later = length_;
    for (int stage = 0; stage < count(radices_); ++stage) {
      later /= radices_[stage];
      for_each(length_ / radices_[stage], stage == 0 && reads_across_,
               [&](const Expr& row, const Expr& item) { run_stage(stage, later, row, item); });
      block_.barrier();
    }
    for_each(static_cast<int>(kernel_.inner[0]->extent->low), stores_across_,
             [&](const Expr& row, const Expr& frequency) { store_result(row, frequency); });
    return block_.finish("fourier");
  }

 private:
  /// Of a row and of each digit. They are odd, so that a walk along any meets all banks.
  [[nodiscard]] std::vector<int> choose_strides() const {
    std::vector<int> strides{1};
    for (auto radix = radices_.rbegin(); radix != radices_.rend(); ++radix)
      strides.insert(strides.begin(), strides[0] * *radix | 1);
    return strides;
  }

  /// Whether adjacent rows are closer in memory than the elements of a row are.
  [[nodiscard]] bool lies_across(const Expr& offset, const Expr& axis) const {
    return !kernel_.outer.empty() &&
           sorted_by_stride({kernel_.outer.back(), axis}, offset)[0] == axis &&
           ir::stride_of(offset, axis);
  }

  [[nodiscard]] int choose_rows(const Target& target) const {
    constexpr int64_t usual_samples = 1024, rows_across = 4, complex_bytes = 16;
    const int64_t wanted =
        std::max(usual_samples / length_, reads_across_ || stores_across_ ? rows_across : 1);
    const int64_t fitting = target.shared_bytes / 2 / (strides_[0] * complex_bytes);
    const int64_t filling = size_of(kernel_.outer)->typical / target.cores;
    return static_cast<int>(
        std::bit_floor<std::uint64_t>(std::max<int64_t>(std::min({wanted, fitting, filling}), 1)));
  }

  /// Divides `items` of each row among the threads.
  void for_each(int items, bool across, const std::function<void(Expr row, Expr item)>& body) {
    const auto turn = [&](const Expr& number) {
      const Expr own = number * threads_ + block_.thread();
      block_.branch(less(own, rows_ * items), [&] {
        const Expr row = across ? own % rows_ : own / items % rows_;
        body(block_.let(row), block_.let(across ? own / rows_ % items : own % items));
      });
    };
    block_.loop(0, ceil_div(rows_ * items, threads_), turn, 1, 1);
  }

  /// The digits are in the order of the stages.
  [[nodiscard]] Expr offset_of(const Expr& row, const Exprs& digits) const {
    Expr offset = row * strides_[0];
    for (int i = 0; i < count(digits); ++i) offset = offset + digits[i] * strides_[i + 1];
    return offset * 2;
  }

  Complex held(const Expr& offset) {
    const Expr both = block_.let(block_.load(memory_, offset, 2));
    return {ir::extract(both, 0), ir::extract(both, 1)};
  }

  Expr value_at(const Expr& expr, Point point, const Expr& place) {
    point.bindings[fourier_.place] = place;
    return block_.let(block_.access().value(expr, point));
  }

  Complex root(const Expr& steps) {
    return {value_at(fourier_.root_real, {}, steps), value_at(fourier_.root_imaginary, {}, steps)};
  }

  Complex sample(const Point& row, const Expr& place) {
    if (in_pairs_)
      return {value_at(fourier_.real, row, place * 2), value_at(fourier_.real, row, place * 2 + 1)};
    return {value_at(fourier_.real, row, place),
            fourier_.imaginary ? value_at(fourier_.imaginary, row, place) : ir::number(f64, 0)};
  }

  /// `item` holds the other digits, and the later stages' make a number below `later`.
  void run_stage(int stage, int later, const Expr& row, const Expr& item) {
    const int radix = radices_[stage];
    Exprs sizes(radices_.begin(), radices_.end());
    sizes[stage] = 1;
    const Expr first = block_.let(offset_of(row, ir::unflatten(item, sizes)));
    const auto offset = [&](int digit) { return first + digit * strides_[stage + 1] * 2; };
    const Point point = advance({}, kernel_.outer, first_row_ + row);
    std::vector<Complex> numbers;
    numbers.reserve(radix);
    for (int digit = 0; digit < radix; ++digit)
      numbers.push_back(stage == 0 ? sample(point, item + digit * later) : held(offset(digit)));
    numbers = butterfly(block_, numbers);
    // Products of one root cost less than scattered loads of the others.
    std::vector<Complex> powers(radix);
    for (int k = 0; k < radix; ++k) {
      if (k > 0 && later > 1) {
        const Complex power = k == 1 ? root(item % later * (samples_ / (later * radix)))
                                     : powers[k / 2] * powers[k - k / 2];
        powers[k] = {block_.let(power.real), block_.let(power.imaginary)};
        numbers[k] = numbers[k] * powers[k];
      }
      block_.store(memory_, offset(k), ir::make_vector({numbers[k].real, numbers[k].imaginary}));
    }
  }

  Complex spectrum_at(const Expr& row, const Expr& frequency) {
    const Exprs digits =
        ir::unflatten(block_.let(frequency % length_), Exprs(radices_.rbegin(), radices_.rend()));
    return held(offset_of(row, {digits.rbegin(), digits.rend()}));
  }

  void store_result(const Expr& row, const Expr& frequency) {
    Complex result = spectrum_at(row, frequency);
    if (in_pairs_) {
      // The spectra of the even and of the odd samples are the two symmetric parts of this one.
      Complex mirrored = spectrum_at(row, samples_ - frequency);
      mirrored.imaginary = -mirrored.imaginary;
      const Complex sum = result + mirrored + turned(result - mirrored, 1, 4) * root(frequency);
      result = {sum.real * ir::number(f64, 0.5), sum.imaginary * ir::number(f64, 0.5)};
    }
    Point point =
        advance(advance({}, kernel_.outer, first_row_ + row), kernel_.inner, frequency, 2);
    point.bindings[ir::Fourier::result()] =
        block_.let(ir::make_vector({result.real, result.imaginary}));
    block_.access().store(kernel_.stores, point);
  }

  ir::Kernel kernel_;
  ir::Fourier fourier_;
  int samples_;
  bool in_pairs_;  ///< whether two real samples are taken as one complex number
  int length_;
  std::vector<int> radices_, strides_;
  bool reads_across_, stores_across_;
  int rows_, threads_;
  Block block_;
  int memory_;
  Expr first_row_;
};

}  // namespace

ir::Function lower_fourier(const ir::LocalKernel& local, const Target& target) {
  return RowTransform(local, target).build();
}

}  // namespace frit::schedule::gpu
