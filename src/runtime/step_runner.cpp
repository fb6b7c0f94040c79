#include "runtime/step_runner.hpp"

#include <algorithm>

#include "runtime/block.hpp"
#include "runtime/pool.hpp"
#include "support/error.hpp"
#include "support/interrupt.hpp"

namespace frit::runtime {
namespace {

using plan::Step;

class StepRunner final : public plan::Executable {
 public:
  StepRunner(const plan::Plan& plan, std::vector<std::shared_ptr<plan::Executable>> parts,
             std::shared_ptr<device::Device> device)
      : Executable(plan.checks),
        device_(std::move(device)),
        parts_(std::move(parts)),
        steps_(plan.steps),
        first_output_(plan.inputs),
        first_register_(plan.inputs + plan.outputs - (plan.checks.empty() ? 0 : 1)),
        places_(first_register_ + plan.registers) {
    for (const auto& part : parts_) {
      first_kernels_.push_back(count(kernels_));
      kernels_.insert(kernels_.end(), part->kernels().begin(), part->kernels().end());
      for (int k = first_kernels_.back(); k < count(kernels_); ++k) {
        for (int& producer : kernels_[k].producers) producer += first_kernels_.back();
      }
    }
    survey(steps_);
  }

  void run(std::span<std::byte* const> addresses, const ir::SymbolValues& symbols) override {
    const auto frame = frames_.borrow();
    for (const auto& [name, value] : symbols) frame->symbols[name] = value;
    Run{*this, *frame, addresses, frame->symbols}.take_all();
  }

  void run_and_bind(std::span<std::byte* const> addresses, ir::SymbolValues& symbols,
                    const std::function<void()>& allocate) override {
    Run{*this, *frames_.borrow(), addresses, symbols, &allocate}.take_all();
  }

  plan::Profile profile(std::span<std::byte* const> addresses,
                        const ir::SymbolValues& symbols) override {
    ir::SymbolValues all = symbols;
    plan::Profile runs(kernels_.size());
    Run{*this, *frames_.borrow(), addresses, all, nullptr, &runs}.take_all();
    return runs;
  }

  [[nodiscard]] const std::vector<plan::KernelInfo>& kernels() const override { return kernels_; }
  [[nodiscard]] bool waits() const override { return waits_; }

 private:
  /// What a call borrows, so that a steady loop of calls allocates nothing.
  struct Frame {
    std::vector<Block> blocks;  ///< by place
    Block status;
    std::vector<std::byte*> arguments;
    std::vector<int64_t> values;
    ir::SymbolValues symbols;
  };

  struct Run {
    const StepRunner& plan;
    Frame& frame;
    std::span<std::byte* const> addresses;
    ir::SymbolValues& symbols;
    const std::function<void()>* allocate = nullptr;
    plan::Profile* runs = nullptr;
    device::Device& device = *plan.device_;
    bool continues = false;  ///< whether the next run adds to the rows that its last one stacked

    void take_all() {
      frame.blocks.resize(plan.places_);
      take(plan.steps_);
    }

    [[nodiscard]] int64_t value_of(const ir::Expr& size) const {
      return ir::evaluate_size(size, symbols);
    }

    [[nodiscard]] std::byte* address_of(int place) const {
      if (place < plan.first_register_) return addresses[place];
      // A loop without trips has stacked nothing.
      Block& block = frame.blocks.at(place);
      return block.address() != nullptr ? block.address() : block.reserve(device, 0);
    }

    template <class Number>
    [[nodiscard]] Number read(const std::byte* address) const {
      Number number{};
      device.download(&number, address, sizeof(number));
      return number;
    }

    [[nodiscard]] bool holds(const Step& step) const {
      return read<std::uint8_t>(address_of(step.places[0])) != 0;
    }

    void take(const plan::Steps& steps) {
      for (const Step& step : steps) {
        switch (step.kind) {
          case Step::Kind::run: run_part(step); break;
          case Step::Kind::read:
            ir::bind_measured(step.symbols.at(0), read<int64_t>(address_of(step.places.at(0))),
                              symbols, step.subject);
            break;
          case Step::Kind::assign: assign(step); break;
          case Step::Kind::require:
            ir::require_sizes(step.sizes.at(0), symbols, step.subject);
            break;
          case Step::Kind::branch:
            take((step.places.empty() ? value_of(step.sizes.at(0)) != 0 : holds(step))
                     ? step.body
                     : step.otherwise);
            break;
          case Step::Kind::loop: loop(step); break;
          case Step::Kind::swap:
            std::swap(frame.blocks.at(step.places.at(0)), frame.blocks.at(step.places.at(1)));
            break;
          case Step::Kind::stack: stack(step); break;
        }
      }
    }

    void run_part(const Step& step) {
      if (step.is_last && allocate != nullptr) (*allocate)();
      const int inputs = count(step.places) - count(step.sizes);
      frame.arguments.clear();
      for (int p = 0; p < count(step.places); ++p) {
        const int place = step.places[p];
        const bool is_dropped = allocate == nullptr && place >= plan.first_output_ &&
                                place < plan.first_register_ &&
                                plan.late_[place - plan.first_output_];
        // A carried value that is updated in place keeps its size, and its memory.
        const bool is_new =
            p >= inputs && (place >= plan.first_register_ || is_dropped) &&
            std::count(step.places.begin(), step.places.begin() + inputs, place) == 0;
        frame.arguments.push_back(
            is_new && !continues
                ? frame.blocks.at(place).reserve(device, value_of(step.sizes[p - inputs]))
                : address_of(place));
      }
      plan::Executable& part = *plan.parts_.at(step.part);
      const bool waits = part.checks() && !step.is_last;
      if (waits) frame.arguments.push_back(frame.status.reserve(device, sizeof(int64_t)));
      if (step.is_last && count(addresses) > plan.first_register_)
        frame.arguments.push_back(addresses.back());
      if (runs == nullptr) {
        part.run(frame.arguments, symbols);
      } else {
        auto total = runs->begin() + plan.first_kernels_[step.part];
        for (const plan::KernelRun& run : part.profile(frame.arguments, symbols)) {
          *total = {total->launches + 1, total->seconds + run.seconds, total->flops + run.flops,
                    total->bytes + run.bytes};
          ++total;
        }
      }
      if (const int64_t status = waits ? read<int64_t>(frame.status.address()) : 0; status != 0)
        throw IndexError(ir::explain_status(status, *part.checks(), symbols));
    }

    void assign(const Step& step) {
      frame.values.clear();
      for (const ir::Expr& size : step.sizes) frame.values.push_back(value_of(size));
      for (int s = 0; s < count(step.sizes); ++s)
        ir::bind_measured(step.symbols.at(s), frame.values[s], symbols, step.subject);
    }

    void loop(const Step& step) {
      // So that a GPU's queue stays short enough for an interrupt to take effect.
      constexpr int64_t trips_between_waits = 4096;
      const int64_t trips = value_of(step.sizes.at(0));
      const int64_t stride =
          step.sizes.size() > 1 ? std::max<int64_t>(value_of(step.sizes[1]), 1) : 1;
      int64_t& trip = symbols[step.symbols.at(0)->name];
      int64_t made = 0;
      for (; made < trips && (step.places.empty() || holds(step)); made += stride) {
        if (made > 0 && made % trips_between_waits == 0) device.wait();
        poll_interrupt();
        trip = step.reverse ? trips - 1 - made : made;
        continues = stride > 1 && made > 0;
        take(step.body);
        continues = false;
      }
      if (step.symbols.size() > 1) symbols[step.symbols[1]->name] = made;
    }

    void stack(const Step& step) {
      const int64_t bytes = value_of(step.sizes.at(0)), row = value_of(step.sizes.at(1));
      const int64_t rows = value_of(step.sizes.at(2));
      int64_t total = 0;
      if (__builtin_mul_overflow(bytes, std::max(rows, row + 1), &total) ||
          total > ir::wide_ceiling)
        throw OutOfMemory("out of memory: the results of a loop are too large");
      std::byte* first =
          frame.blocks.at(step.places.at(1)).extend(device, total, rows == 0 ? row * bytes : 0);
      if (bytes > 0) device.copy(first + row * bytes, address_of(step.places[0]), bytes);
    }
  };

  /// Finds the outputs whose sizes the steps determine, and whether a step waits.
  void survey(const plan::Steps& steps) {
    for (const Step& step : steps) {
      bound_.insert(bound_.end(), step.symbols.begin(), step.symbols.end());
      survey(step.body);
      survey(step.otherwise);
      const bool decides = step.kind == Step::Kind::read || step.kind == Step::Kind::branch ||
                           step.kind == Step::Kind::loop;
      waits_ = waits_ || (decides && !step.places.empty());
      if (!step.is_last) continue;
      late_.clear();
      for (const ir::Expr& bytes : step.sizes) {
        late_.push_back(std::ranges::any_of(
            bound_, [&](const ir::Expr& symbol) { return ir::depends_on(bytes, symbol); }));
      }
    }
  }

  std::shared_ptr<device::Device> device_;
  std::vector<std::shared_ptr<plan::Executable>> parts_;
  plan::Steps steps_;
  int first_output_, first_register_, places_;
  ir::Exprs bound_;  ///< the symbols that the steps bind
  bool waits_ = false;
  std::vector<bool> late_;  ///< by output
  std::vector<plan::KernelInfo> kernels_;
  std::vector<int> first_kernels_;  ///< by part
  Pool<Frame> frames_;
};

}  // namespace

std::shared_ptr<plan::Executable> make_step_runner(
    const plan::Plan& plan, std::vector<std::shared_ptr<plan::Executable>> parts,
    std::shared_ptr<device::Device> device) {
  return std::make_shared<StepRunner>(plan, std::move(parts), std::move(device));
}

}  // namespace frit::runtime
