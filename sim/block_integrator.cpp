// A block is kept in five pieces, an interior and a frame, which are joined only where they are
// read. So the interior can be computed before the ghost cells arrive, and nothing is copied.
#include <frit/jit.hpp>

#include "integrator.hpp"

namespace frit::sim {
namespace {

constexpr std::int64_t frame_width = 8;

/// The fields of each piece: the interior, then west, east, south and north.
using Pieces = std::vector<Fields>;
/// For each neighbour, the edge cells of all fields, stacked into one tensor.
using Strips = std::map<Direction, Tensor>;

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

/// A piece with `ghosts` cells around it, from planes that have `margin` around the block.
Fields window(const Fields& planes, const Block& piece, int ghosts, int margin) {
  const auto part = [&](Tensor plane) {
    for (const int axis : {y_axis, x_axis}) {
      const std::int64_t first = piece.first.at(axis) + margin - ghosts;
      plane = slice(plane, axis, first, first + piece.extent.at(axis) + 2 * ghosts);
    }
    return plane;
  };
  return each(part, planes);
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
  BlockIntegrator(const Setup& setup, const Ledger& ledger, const Fields& fields, Network& network)
      : setup_(setup),
        ledger_(ledger),
        method_(method_of(setup.problem.scheme)),
        network_(network),
        places_(pieces_of(network.block)),
        options_{.fast_math = setup.options.fast_math, .tune = setup.options.tune},
        edges_([this](const Pieces& cells) { return edges(cells); }, options_),
        advance_([this](const auto&... arguments) { return advance(arguments...); }, options_),
        count_([this](const Fields& clock) { return Step(setup_, clock).next_counts(); }, options_),
        record_([this](const auto&... arguments) { return record(arguments...); }, options_) {
    for (const Block& place : places_) eval(pieces_.emplace_back(window(fields, place, 0, 0)));
  }

  void step(int first_axis) override {
    const Fields clock{rate, counts, tick};
    const Device& device = setup_.options.device;
    Pieces cells = pieces_;
    std::vector<Pieces> crossed;
    double fastest = 0;
    for (int stage = 0; stage < method_.stages; ++stage) {
      Strips strips = edges_(cells);
      Network::Messages messages;
      for (const auto& [direction, strip] : strips) {
        messages[direction].resize(strip.size() * size_of(strip.dtype()));
        strip.read(messages[direction].data(), strip.dtype());
      }
      network_.start_exchange(std::move(messages));
      Results next;
      if (places_.size() > 1) next = advance_(stage, first_axis, cells, pieces_, {}, clock);
      for (const auto& [direction, bytes] : network_.finish_exchange()) {
        Tensor& strip = strips.at(direction);
        strip = tensor(bytes.data(), strip.size(), strip.shape(), strip.dtype(), device);
      }
      for (const auto& piece : advance_(stage, first_axis, cells, pieces_, strips, clock))
        next.push_back(piece);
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

 private:
  /// Step::Result of each piece, in a form that jit can return.
  using Results = std::vector<std::pair<Fields, Fields>>;

  [[nodiscard]] Fields record(const Fields& earlier, const std::vector<Pieces>& crossed) const {
    std::vector<Fields> planes;
    for (const Pieces& pieces : crossed) planes.push_back(joined(pieces));
    return ledger_.add(earlier, planes);
  }

  [[nodiscard]] Strips edges(const Pieces& cells) const {
    Strips strips;
    for (const Direction& direction : network_.neighbours) {
      strips[direction] = stack(
          each([&](const Tensor& plane) { return edge_towards(plane, direction, method_.ghosts); },
               setup_.operands(joined(cells))));
    }
    return strips;
  }

  /// Computes a stage for the interior if `strips` is empty, and else for the frame. In the last
  /// stage, each piece's fastest wave is appended to its fields.
  [[nodiscard]] Results advance(int stage, int first_axis, const Pieces& cells, const Pieces& start,
                                const Strips& strips, const Fields& clock) const {
    Fields whole = setup_.operands(joined(cells));
    Received received;
    for (const auto& [direction, strip] : strips) {
      for (int field = 0; field < std::ssize(whole); ++field)
        received[direction].push_back(squeeze(slice(strip, 0, field, field + 1), 0));
    }
    if (!strips.empty()) whole = with_ghosts(setup_, whole, received, clock[0]);
    const Step step(setup_, clock);
    Results results;
    for (int piece = 0; piece < std::ssize(places_); ++piece) {
      if (strips.empty() != (piece == 0 && places_.size() > 1)) continue;
      const Fields around =
          window(whole, places_[piece], method_.ghosts, strips.empty() ? 0 : method_.ghosts);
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
  Jit<Strips(const Pieces&)> edges_;
  Jit<Results(int, int, const Pieces&, const Pieces&, const Strips&, const Fields&)> advance_;
  Jit<Tensor(const Fields&)> count_;
  Jit<Fields(const Fields&, const std::vector<Pieces>&)> record_;
};

}  // namespace

std::unique_ptr<Integrator> block_integrator(const Setup& setup, const Ledger& ledger,
                                             const Fields& fields, Network& network) {
  return std::make_unique<BlockIntegrator>(setup, ledger, fields, network);
}

}  // namespace frit::sim
