// Each lane transforms a row, in place in scratch memory. Sample and frequency are numbers of a few
// digits. Each stage takes one digit from sample to frequency, so the frequency ends with its
// digits in reverse order. The rows are transposed in registers on their way in and out.
#include "schedule/common/axis_lists.hpp"
#include "schedule/common/butterflies.hpp"
#include "schedule/cpu/cross_stores.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;

class FourierSkeleton {
 public:
  explicit FourierSkeleton(Context& context)
      : context_(context),
        builder_(context.builder),
        kernel_(context.kernel),
        fourier_(kernel_.fourier.value()),
        lanes_(context.lanes),
        samples_(static_cast<int>(fourier_.place->extent->low)),
        in_pairs_(!fourier_.imaginary && samples_ % 2 == 0),
        length_(in_pairs_ ? samples_ / 2 : samples_),
        radices_(choose_radices(length_, context.target.vector_registers / 4)) {
    // Odd strides keep the numbers of a butterfly out of each other's cache sets.
    for (auto radix = radices_.rbegin(); radix != radices_.rend(); ++radix)
      strides_.insert(strides_.begin(), strides_[0] * *radix | 1);
    memory_ = builder_.allocate(ir::Space::shared, f64, int64_t{2} * lanes_ * strides_[0]);
  }

  void emit() {
    constexpr int64_t cycles_per_number = 30;
    const Expr rows = size_of(kernel_.outer);
    context_.for_share(
        ir::ceil_div(rows, lanes_), cycles_per_number * length_, [&](const Expr& group) {
          // The last group repeats the last row.
          for (int lane = 0; lane < lanes_; ++lane) {
            rows_.push_back(context_.bind_position(
                kernel_.outer, builder_.let(minimum(group * lanes_ + lane, rows - 1))));
          }
          in_blocks(samples_, [&](const Expr& first, int size) { load(first, size); });
          int later = length_;
          for (int stage = 0; stage < count(radices_); ++stage) {
            later /= radices_[stage];
            builder_.loop(
                0, length_ / radices_[stage],
                [&](const Expr& item) { run_stage(stage, later, item); }, 1, 1);
          }
          in_blocks(2 * kernel_.inner[0]->extent->low,
                    [&](const Expr& first, int size) { store(first, size); });
        });
  }

 private:
  /// Covers [0, end) with runs of at most a vector's length.
  void in_blocks(int64_t end, const std::function<void(const Expr& first, int size)>& body) {
    const int64_t whole = end / lanes_ * lanes_;
    builder_.loop(
        0, whole, [&](const Expr& first) { body(first, lanes_); }, lanes_, 1);
    if (whole < end) body(whole, static_cast<int>(end - whole));
  }

  /// The digits are in the order of the stages.
  [[nodiscard]] Expr offset_of(const Exprs& digits) const {
    Expr offset = 0;
    for (int i = 0; i < count(digits); ++i) offset = offset + digits[i] * strides_[i + 1];
    return offset * (2 * lanes_);
  }

  Complex held(const Expr& offset) {
    return {builder_.let(builder_.load(memory_, offset, lanes_)),
            builder_.let(builder_.load(memory_, offset + lanes_, lanes_))};
  }

  Complex root(const Expr& steps) {
    const Point point{{{fourier_.place, steps}}};
    const auto part = [&](const Expr& expr) {
      return builder_.let(ir::splat(context_.access.value(expr, point), lanes_));
    };
    return {part(fourier_.root_real), part(fourier_.root_imaginary)};
  }

  void load(const Expr& first, int size) {
    for (int part = 0; part < (in_pairs_ ? 1 : 2); ++part) {
      const Expr& source = part == 0 ? fourier_.real : fourier_.imaginary;
      Exprs vectors;
      for (const ir::Bindings& row : rows_) {
        Point point{row, lanes_, less(context_.lane(), size)};
        point.bindings[fourier_.place] = first + context_.lane();
        vectors.push_back(
            builder_.let(context_.access.value(source ? source : ir::number(f64, 0), point)));
      }
      if (source) vectors = interleaved(builder_, std::move(vectors));
      for (int i = 0; i < size; ++i) {
        const Expr number = in_pairs_ ? (first + i) / 2 : first + i;
        const Expr offset = offset_of(ir::unflatten(number, {radices_.begin(), radices_.end()}));
        builder_.store(memory_, offset + (in_pairs_ ? i % 2 : part) * lanes_, vectors[i]);
      }
    }
  }

  /// `item` holds the other digits, and the later stages' make a number below `later`.
  void run_stage(int stage, int later, const Expr& item) {
    const int radix = radices_[stage];
    Exprs sizes(radices_.begin(), radices_.end());
    sizes[stage] = 1;
    const Expr first = builder_.let(offset_of(ir::unflatten(item, sizes)));
    const auto offset = [&](int digit) { return first + digit * strides_[stage + 1] * 2 * lanes_; };
    std::vector<Complex> numbers;
    numbers.reserve(radix);
    for (int digit = 0; digit < radix; ++digit) numbers.push_back(held(offset(digit)));
    numbers = butterfly(builder_, numbers);
    const Expr steps = builder_.let(item % later * (samples_ / (later * radix)));
    for (int k = 0; k < radix; ++k) {
      if (k > 0 && later > 1) numbers[k] = numbers[k] * root(steps * k);
      builder_.store(memory_, offset(k), numbers[k].real);
      builder_.store(memory_, offset(k) + lanes_, numbers[k].imaginary);
    }
  }

  Complex spectrum_at(const Expr& frequency) {
    const Exprs digits =
        ir::unflatten(builder_.let(frequency % length_), Exprs(radices_.rbegin(), radices_.rend()));
    return held(builder_.let(offset_of({digits.rbegin(), digits.rend()})));
  }

  Complex result_at(const Expr& frequency) {
    Complex result = spectrum_at(frequency);
    if (!in_pairs_) return result;
    // The spectra of the even and of the odd samples are the two symmetric parts of this one.
    Complex mirrored = spectrum_at(samples_ - frequency);
    mirrored.imaginary = -mirrored.imaginary;
    const Complex sum = result + mirrored + turned(result - mirrored, 1, 4) * root(frequency);
    const Expr half = ir::number(f64, 0.5);
    return {builder_.let(sum.real * half), builder_.let(sum.imaginary * half)};
  }

  /// `first` and `size` count real and imaginary parts.
  void store(const Expr& first, int size) {
    Exprs vectors;
    for (int i = 0; i < size; i += 2) {
      const Complex result = result_at((first + i) / 2);
      vectors.insert(vectors.end(), {result.real, result.imaginary});
    }
    vectors.resize(lanes_, Expr(vectors[0]));
    vectors = interleaved(builder_, std::move(vectors));
    const Expr place = first + context_.lane();
    for (int lane = 0; lane < lanes_; ++lane) {
      Point point{rows_[lane], lanes_, less(context_.lane(), size)};
      point.bindings.insert({{kernel_.inner[0], place / 2},
                             {kernel_.inner[1], place % 2},
                             {ir::Fourier::result(), vectors[lane]}});
      context_.access.store(kernel_.stores, point);
    }
  }

  Context& context_;
  Builder& builder_;
  const ir::Kernel& kernel_;
  const ir::Fourier& fourier_;
  int lanes_, samples_;
  bool in_pairs_;  ///< whether two real samples are taken as one complex number
  int length_;
  std::vector<int> radices_;
  std::vector<int> strides_{1};  ///< of the whole and of each digit, in complex vectors
  int memory_ = 0;
  std::vector<ir::Bindings> rows_;  ///< of each lane
};

}  // namespace

void fourier_skeleton(Context& context) { FourierSkeleton(context).emit(); }

}  // namespace frit::schedule::cpu
