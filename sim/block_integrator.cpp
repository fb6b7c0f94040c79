// A block is kept in five pieces, an interior and a frame, which are joined only where they are
// read. So the interior can be computed before the ghost cells arrive, and nothing is copied.
#include <frit/jit.hpp>

#include "halo.hpp"
#include "integrator.hpp"

namespace frit::sim {
namespace {

constexpr std::int64_t frame_width = 8;

/// The fields of each piece: the interior, then west, east, south and north.
using Pieces = std::vector<Fields>;

/// Divides a block into its interior and the four sides of its frame. A small block is one piece.
std::vector<Block> pieces_of(const Block& block) {
  const auto [height, width] = block.extent;
  constexpr std::int64_t f = frame_width;
  if (std::min(height, width) < 3 * f) return {{{}, block.extent}};
  return {{{f, f}, {height - 2 * f, width - 2 * f}},
          {{f, 0}, {height - 2 * f, f}},
          {{f, width - f}, {height - 2 * f, f}},
          {{0, 0}, {f, width}},
          {{height - f, 0}, {f, width}}};
}

Fields joined(const Pieces& pieces) {
  if (pieces.size() == 1) return pieces[0];
  const auto join = [](const Tensor& interior, const Tensor& west, const Tensor& east,
                       const Tensor& south, const Tensor& north) {
    return concatenate({south, concatenate({west, interior, east}, x_axis), north}, y_axis);
  };
  return each(join, pieces[0], pieces[1], pieces[2], pieces[3], pieces[4]);
}

class BlockIntegrator final : public Integrator {
 public:
  BlockIntegrator(const Setup& setup, const Ledger& ledger, Network& network)
      : setup_(setup),
        ledger_(ledger),
        method_(method_of(setup.problem.scheme)),
        network_(network),
        places_(pieces_of(network.block)),
        options_{.fast_math = setup.options.fast_math, .tune = setup.options.tune},
        advance_([this](const auto&... arguments) { return trace_stage(arguments...); }, options_),
        count_([this](const Fields& clock) { return Step(setup_, clock).next_counts(); }, options_),
        record_([this](const auto&... arguments) { return record(arguments...); }, options_),
        discharges_([this](const auto&... arguments) { return trace_discharges(arguments...); }) {}

  void hold(const Fields& fields) override {
    pieces_.clear();
    for (const Block& place : places_) eval(pieces_.emplace_back(Region(place).of(fields)));
  }

  void step(int first_axis) override {
    const Fields clock = this->clock();
    Pieces cells = pieces_;
    std::vector<Pieces> crossed;
    double fastest = 0;
    for (int stage = 0; stage < method_.stages; ++stage) {
      const Results next = advance_(stage, first_axis, cells, pieces_, clock);
      cells.clear();
      crossed.emplace_back();
      for (const auto& [fields, planes] : next) {
        cells.push_back(fields);
        crossed.back().push_back(planes);
      }
    }
    if (!accounts.empty()) accounts = record_(accounts, crossed);
    for (Fields& piece : cells) {
      fastest = std::max(fastest, piece.back().item<double>());
      piece.pop_back();
    }
    pieces_ = std::move(cells);
    counts = count_(clock);
    rate = upload({network_.largest(fastest)}, {}, setup_.options);
  }

  [[nodiscard]] Fields fields() const override { return joined(pieces_); }

  [[nodiscard]] Fields discharges() override { return discharges_(pieces_, clock()); }

 private:
  /// Step::Result of each piece, in a form that jit can return.
  using Results = std::vector<std::pair<Fields, Fields>>;

  /// The block's operands, with ghost cells unless `strips` is empty.
  [[nodiscard]] Fields surrounded(const Pieces& cells, const Strips& strips,
                                  const Step& step) const {
    const Fields whole = setup_.operands(joined(cells));
    return strips.empty() ? whole : with_ghosts(setup_, whole, unstacked(strips), step);
  }

  [[nodiscard]] Fields trace_discharges(const Pieces& cells, const Fields& clock) const {
    const Step step(setup_, clock);
    return step.discharges(surrounded(cells, strips_for(cells), step));
  }

  [[nodiscard]] Strips strips_for(const Pieces& cells) const {
    return exchange_strips(setup_, network_, setup_.operands(joined(cells)));
  }

  /// The interior needs no strips, so the plan computes it while they travel.
  [[nodiscard]] Results trace_stage(int stage, int first_axis, const Pieces& cells,
                                    const Pieces& start, const Fields& clock) const {
    const Strips strips = strips_for(cells);
    Results results = advance(stage, first_axis, cells, start, {}, clock);
    for (const auto& piece : advance(stage, first_axis, cells, start, strips, clock))
      results.push_back(piece);
    return results;
  }

  [[nodiscard]] Fields record(const Fields& earlier, const std::vector<Pieces>& crossed) const {
    std::vector<Fields> planes;
    for (const Pieces& pieces : crossed) planes.push_back(joined(pieces));
    return ledger_.add(earlier, planes);
  }

  /// Computes a stage for the interior if `strips` is empty, and else for the frame. In the last
  /// stage, each piece's fastest wave is appended to its fields.
  [[nodiscard]] Results advance(int stage, int first_axis, const Pieces& cells, const Pieces& start,
                                const Strips& strips, const Fields& clock) const {
    const Step step(setup_, clock);
    const Fields whole = surrounded(cells, strips, step);
    Results results;
    for (int piece = 0; piece < std::ssize(places_); ++piece) {
      if (strips.empty() != (piece == 0 && places_.size() > 1)) continue;
      const Fields around =
          Region(places_[piece]).of(whole, strips.empty() ? 0 : method_.ghosts, method_.ghosts);
      auto [next, crossed] =
          step.stage(stage, first_axis, places_[piece], around, cells[piece], start[piece]);
      if (stage + 1 == method_.stages)
        next.push_back(max(wave_rates(setup_.problem, setup_.spacing, next)));
      results.emplace_back(next, crossed);
    }
    return results;
  }

  const Setup& setup_;
  const Ledger& ledger_;
  const Method& method_;
  Network& network_;
  std::vector<Block> places_;
  Pieces pieces_;
  JitOptions options_;
  Jit<Results(int, int, const Pieces&, const Pieces&, const Fields&)> advance_;
  Jit<Tensor(const Fields&)> count_;
  Jit<Fields(const Fields&, const std::vector<Pieces>&)> record_;
  Jit<Fields(const Pieces&, const Fields&)> discharges_;
};

}  // namespace

std::unique_ptr<Integrator> block_integrator(const Setup& setup, const Ledger& ledger,
                                             Network& network) {
  return std::make_unique<BlockIntegrator>(setup, ledger, network);
}

}  // namespace frit::sim
