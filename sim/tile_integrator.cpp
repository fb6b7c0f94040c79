// Most of a flood's grid is dry, and a dry cell among dry cells does not change. So a stage gathers
// the tiles near water into a stack, computes that, and puts the results back in place. The planes
// that a stage reads around a cell are kept with their ghost cells, which makes all tiles alike.
#include <frit/jit.hpp>

#include "halo.hpp"
#include "integrator.hpp"
#include "tiling.hpp"

namespace frit::sim {
namespace {

constexpr int moving_fields = 3;  ///< h, hu and hv

void put_into(const Tensor& plane, const Fields& places, const Tensor& values) {
  plane.assign(put_at(plane, places, values, Combine::replace_distinct, IndexMode::fill));
}

class TileIntegrator final : public Integrator {
 public:
  TileIntegrator(const Setup& setup, const Ledger& ledger, Network& network,
                 std::unique_ptr<Integrator> dense)
      : setup_(setup),
        ledger_(ledger),
        network_(network),
        dense_(std::move(dense)),
        tiling_(setup, network),
        ghosts_(method_of(setup.problem.scheme).ghosts),
        wet_(traced(&TileIntegrator::trace_wet, {0})),
        supplied_(traced(&TileIntegrator::trace_supplied, {0})),
        edges_(traced(&TileIntegrator::trace_edges, {})),
        rim_(traced(&TileIntegrator::trace_rim, {})),
        put_rim_(traced(&TileIntegrator::trace_put_rim, {})),
        stage_(traced(&TileIntegrator::trace_stage, {0, 1})),
        put_(traced(&TileIntegrator::trace_put, {0, 1})),
        clear_(traced(&TileIntegrator::trace_clear, {0})),
        finish_(traced(&TileIntegrator::trace_finish, {})) {}

  void step(int first_axis) override {
    if (steps_left_ == 0) survey();
    --steps_left_;
    if (!cells_.empty()) return step_tiles();
    lend();
    dense_->step(first_axis);
    std::tie(rate, counts, accounts) = std::tie(dense_->rate, dense_->counts, dense_->accounts);
  }

  [[nodiscard]] Fields fields() const override {
    if (cells_.empty()) return dense_->fields();
    Fields planes = cells_;
    for (int field = 0; field < moving_fields; ++field)
      planes[field] = trim(planes[field], ghosts_);
    return planes;
  }

  void hold(const Fields& fields) override {
    dense_->hold(fields);
    cells_ = halfway_ = ground_ = {};
  }

  void drive(Fields leg) override {
    forcing = std::move(leg);
    supplies_.reset();
    if (!cells_.empty()) steps_left_ = 0;
  }

  [[nodiscard]] Fields discharges() override {
    lend();
    if (!cells_.empty()) dense_->hold(fields());
    Fields planes = dense_->discharges();
    if (!cells_.empty()) dense_->hold({});
    return planes;
  }

 private:
  /// The fields of a stack, what crossed the sides as Ledger::add takes it, and the fastest wave.
  using Stacked = std::tuple<Fields, Fields, Tensor>;

  /// A member as a jit function. The parameters `stacks` have a first axis that runs over tiles.
  template <class Result, class... Parameters>
  Jit<Result(Parameters...)> traced(Result (TileIntegrator::*member)(Parameters...) const,
                                    const std::vector<int>& stacks) {
    JitOptions options{.fast_math = setup_.options.fast_math, .tune = setup_.options.tune};
    for (const int parameter : stacks)
      options.open_axes.push_back({parameter, 0, "tiles", Range{1, tiling_.size()}});
    return Jit<Result(Parameters...)>(std::bind_front(member, this), options);
  }

  void lend() {
    std::tie(dense_->rate, dense_->counts, dense_->tick, dense_->forcing, dense_->accounts) =
        std::tie(rate, counts, tick, forcing, accounts);
  }

  /// Chooses the tiles for the next steps, or else the dense integrator.
  void survey() {
    // A tile costs more than its share of a dense step. The gap spares changes back and forth.
    constexpr double few = 0.45, many = 0.55;
    constexpr std::int64_t dense_steps = 128;
    // A GPU idles during a survey for longer than a step takes.
    const std::int64_t tile_steps = setup_.is_on_gpu() ? 8 : 3;
    const bool was_dense = cells_.empty();
    if (!supplies_) supplies_ = find_supplies();
    if (was_dense) choose(tiling_.domain());
    std::vector<Block> wet =
        tiling_.rectangles(tiles_, wet_(corners_, was_dense ? dense_->fields() : cells_));
    wet.insert(wet.end(), supplies_->begin(), supplies_->end());
    // Water moves by one cell in a stage.
    const Tiling::Tiles next =
        tiling_.near(wet, tile_steps * method_of(setup_.problem.scheme).stages);
    if (static_cast<double>(next.size()) >
        (was_dense ? few : many) * static_cast<double>(tiling_.size())) {
      if (!was_dense) hold(owned(fields()));
      steps_left_ = dense_steps;
      return;
    }
    steps_left_ = tile_steps;
    if (was_dense) take_over();
    if (!was_dense && next == tiles_) return;
    clear_(corners_, halfway_);
    choose(next);
  }

  void choose(const Tiling::Tiles& tiles) {
    tiles_ = tiles.empty() ? Tiling::Tiles{0} : tiles;
    corners_ = tiling_.corners(tiles_);
    needs_ghosts_ = !network_.neighbours.empty() || tiling_.read_ghosts(tiles_);
  }

  /// Where rain or a source adds water in this leg.
  std::vector<Block> find_supplies() {
    const std::vector<double> table = forcing[0].to_vector<double>();
    const std::int64_t columns = forcing[0].shape()[1];
    if (table[Forcing::value * columns + Forcing::rain_column] != 0 ||
        table[Forcing::slope * columns + Forcing::rain_column] != 0)
      return {{{}, setup_.block.extent}};
    if (forcing.size() == 1 || tiling_.domain().empty()) return {};
    return tiling_.rectangles(tiling_.domain(),
                              supplied_(tiling_.corners(tiling_.domain()), forcing));
  }

  /// The planes with memory and handles of their own.
  static Fields owned(const Fields& planes) {
    Fields copies = each([](const Tensor& plane) { return reshape(plane, plane.shape()); }, planes);
    eval(copies);
    return copies;
  }

  void take_over() {
    const auto padded = [&](const Tensor& plane) {
      return pad(plane, {ghosts_, ghosts_}, {ghosts_, ghosts_});
    };
    cells_ = dense_->fields();
    dense_->hold({});
    for (int field = 0; field < moving_fields; ++field) cells_[field] = padded(cells_[field]);
    cells_ = owned(cells_);
    ground_ = owned(each(padded, setup_.fixed));
    for (int field = 0; field < moving_fields; ++field)
      halfway_.push_back(
          upload(std::vector<double>(cells_[0].size()), cells_[0].shape(), setup_.options));
  }

  void step_tiles() {
    const Fields clock = this->clock();
    const int stages = method_of(setup_.problem.scheme).stages;
    Fields latest;
    std::vector<Fields> crossed(stages);
    Tensor fastest;
    for (int stage = 0; stage < stages; ++stage) {
      Fields operands = stage == 0 ? cells_ : halfway_;
      operands.resize(moving_fields);
      operands.insert(operands.end(), ground_.begin(), ground_.end());
      if (needs_ghosts_) fill_ghosts(operands, clock);
      std::tie(latest, crossed[stage], fastest) =
          stage_(corners_, latest, stage, operands, cells_, clock);
      put_(corners_, latest, stage + 1 == stages ? cells_ : halfway_);
    }
    std::tie(accounts, counts) = finish_(accounts, crossed, clock);
    rate = network_.neighbours.empty()
               ? fastest
               : upload({network_.largest(fastest.item<double>())}, {}, setup_.options);
  }

  void fill_ghosts(const Fields& operands, const Fields& clock) {
    Strips strips;
    if (!network_.neighbours.empty()) strips = edges_(operands);
    put_rim_(operands, rim_(operands, strips, clock));
  }

  [[nodiscard]] int margin_of(const Tensor& plane) const {
    return plane.shape() == setup_.shape() ? 0 : ghosts_;
  }
  [[nodiscard]] Fields parts(const Region& tiles, const Fields& planes) const {
    return each([&](const Tensor& plane) { return tiles.of(plane, margin_of(plane)); }, planes);
  }

  [[nodiscard]] Tensor trace_wet(const Tensor& corners, const Fields& planes) const {
    const Fields cells = parts({corners, tiling_.extent}, planes);
    // A step may turn -0 into 0, so only 0 itself is at rest.
    const auto bits = [&](int field) {
      return bitcast(cells[field], cells[field].dtype() == f32 ? i32 : i64);
    };
    const Tensor moves = (bits(0) | bits(1) | bits(2)) != 0;
    return tiling_.boxes(setup_.keeps_remainder ? moves | (cells[moving_fields] > 0) : moves);
  }

  [[nodiscard]] Tensor trace_supplied(const Tensor& corners, const Fields& leg) const {
    const Region tiles(corners, tiling_.extent);
    return tiling_.boxes((tiles.of(leg[1]) != 0) | (tiles.of(leg[2]) != 0));
  }

  [[nodiscard]] Strips trace_edges(const Fields& operands) const {
    return exchange_strips(setup_, network_, trim(operands, ghosts_));
  }

  [[nodiscard]] Received trace_rim(const Fields& operands, const Strips& strips,
                                   const Fields& clock) const {
    return ghosts_alone(setup_, trim(operands, ghosts_), unstacked(strips), Step(setup_, clock));
  }

  void trace_put_rim(const Fields& operands, const Received& rims) const {
    // All sides at once, since a launch costs more than a side's few cells.
    Fields rows, columns;
    std::vector<Fields> values(operands.size());
    for (const auto& [side, planes] : rims) {
      for (const int axis : {y_axis, x_axis}) {
        const std::int64_t count = planes[0].shape()[axis];
        const std::int64_t first = (side.at(axis) + 1) * (operands[0].shape()[axis] - count) / 2;
        const Tensor places = expand_dims(arange(count, i64, planes[0].device()) + first, 1 - axis);
        (axis == y_axis ? rows : columns)
            .push_back(flatten(broadcast_to(places, planes[0].shape())));
      }
      for (std::size_t i = 0; i < operands.size(); ++i) values[i].push_back(flatten(planes[i]));
    }
    for (std::size_t i = 0; i < operands.size(); ++i)
      put_into(operands[i], {concatenate(rows), concatenate(columns)}, concatenate(values[i]));
  }

  [[nodiscard]] Stacked trace_stage(const Tensor& corners, const Fields& latest, int stage,
                                    const Fields& operands, const Fields& planes,
                                    const Fields& clock) const {
    const Region tiles(corners, tiling_.extent);
    const Fields start = parts(tiles, planes);
    const auto [next, crossed] =
        Step(setup_, clock)
            .stage(stage, x_axis, tiles, tiles.of(operands, ghosts_, ghosts_),
                   stage == 0 ? start : latest, start);
    Fields sides;
    for (const int axis : open_axes(setup_.problem))
      sides.push_back(at_sides(tiles, crossed[sides.size()], axis));
    // Only the last stage's waves set the next step.
    if (stage + 1 < method_of(setup_.problem.scheme).stages) return {next, sides, clock[0]};
    return {next, sides, max(max(wave_rates(setup_.problem, setup_.spacing, next), {1, 2}))};
  }

  /// The block's first and last cells along an axis, from a stack; 0 where that has no tile.
  [[nodiscard]] Tensor at_sides(const Region& tiles, const Tensor& values, int axis) const {
    const auto extent = setup_.block.extent;
    const std::int64_t length = extent.at(1 - axis);
    std::array box = tiling_.extent;
    box.at(axis) = 1;
    Fields lines;
    for (const int end : {0, 1}) {
      const Tensor touches = tiles.places(axis, extent.at(axis), box) ==
                             end * (extent.at(axis) - tiling_.extent.at(axis));
      const Tensor places = where(touches, tiles.places(1 - axis, length, box), length);
      lines.push_back(put_at(zeros({length}, values.dtype(), values.device()), {places},
                             edge(values, axis, end, 1), Combine::replace_distinct,
                             IndexMode::fill));
    }
    return stack(lines, axis);
  }

  void trace_put(const Tensor& corners, const Fields& stacks, const Fields& planes) const {
    const Region tiles(corners, tiling_.extent);
    for (std::size_t i = 0; i < planes.size(); ++i)
      put_into(planes[i], tiles.cells_in(planes[i].shape(), margin_of(planes[i]), 0), stacks[i]);
  }

  void trace_clear(const Tensor& corners, const Fields& planes) const {
    trace_put(corners, Fields(planes.size(), zeros({}, planes[0].dtype(), planes[0].device())),
              planes);
  }

  [[nodiscard]] std::pair<Fields, Tensor> trace_finish(const Fields& earlier,
                                                       const std::vector<Fields>& crossed,
                                                       const Fields& clock) const {
    return {ledger_.add(earlier, crossed), Step(setup_, clock).next_counts()};
  }

  const Setup& setup_;
  const Ledger& ledger_;
  Network& network_;
  std::unique_ptr<Integrator> dense_;
  Tiling tiling_;
  int ghosts_;

  // These three are empty while `dense_` has the fields.
  Fields cells_;    ///< the fields, of which the moving ones have ghost cells
  Fields halfway_;  ///< the moving ones after the first stage
  Fields ground_;   ///< Setup::fixed, with ghost cells
  Tiling::Tiles tiles_;
  Tensor corners_;
  bool needs_ghosts_ = false;
  std::optional<std::vector<Block>> supplies_;
  std::int64_t steps_left_ = 0;  ///< until the next survey

  Jit<Tensor(const Tensor&, const Fields&)> wet_, supplied_;
  Jit<Strips(const Fields&)> edges_;
  Jit<Received(const Fields&, const Strips&, const Fields&)> rim_;
  Jit<void(const Fields&, const Received&)> put_rim_;
  Jit<Stacked(const Tensor&, const Fields&, int, const Fields&, const Fields&, const Fields&)>
      stage_;
  Jit<void(const Tensor&, const Fields&, const Fields&)> put_;
  Jit<void(const Tensor&, const Fields&)> clear_;
  Jit<std::pair<Fields, Tensor>(const Fields&, const std::vector<Fields>&, const Fields&)> finish_;
};

}  // namespace

std::unique_ptr<Integrator> tile_integrator(const Setup& setup, const Ledger& ledger,
                                            Network& network, std::unique_ptr<Integrator> dense) {
  if (!Tiling::suits(setup)) return dense;
  return std::make_unique<TileIntegrator>(setup, ledger, network, std::move(dense));
}

}  // namespace frit::sim
