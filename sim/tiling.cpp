#include "tiling.hpp"

#include <algorithm>

namespace frit::sim {

namespace {

/// On a GPU a thread takes a column, and a row with its ghost cells fits in two warps.
std::array<std::int64_t, 2> tile_extent(const Setup& setup) {
  constexpr std::array<std::int64_t, 2> for_cpus{32, 64}, for_gpus{16, 56};
  return setup.is_on_gpu() ? for_gpus : for_cpus;
}

}  // namespace

bool Tiling::suits(const Setup& setup) {
  const Block& block = setup.block;
  const auto extent = tile_extent(setup);
  constexpr std::int64_t fewest = 64;
  return (block.extent[y_axis] / extent[y_axis]) * (block.extent[x_axis] / extent[x_axis]) >=
         fewest;
}

Tiling::Tiling(const Setup& setup, const Network& network)
    : extent(tile_extent(setup)), setup_(setup) {
  for (const int axis : {y_axis, x_axis}) {
    counts_.at(axis) = (setup.block.extent.at(axis) - 1) / extent.at(axis) + 1;
    for (const int end : {0, 1}) find_gates(network, axis, end);
  }
  for (std::int64_t number = 0; number < size(); ++number) {
    const auto [y, x] = tile(number).first;
    bool is_inside = false;
    for (std::int64_t row = y; row < y + extent[y_axis] && !is_inside; ++row) {
      const auto first = setup.inside.begin() + row * setup.block.extent[x_axis] + x;
      is_inside = std::count(first, first + extent[x_axis], true) > 0;
    }
    if (is_inside) domain_.push_back(number);
  }
}

void Tiling::find_gates(const Network& network, int axis, int end) {
  Block side{{}, setup_.block.extent};
  side.first.at(axis) = end * (side.extent.at(axis) - 1);
  side.extent.at(axis) = 1;
  const bool has_neighbour = std::ranges::count(network.neighbours, towards(axis, end)) > 0;
  for (const Stretch& stretch : setup_.stretches) {
    const Boundary::Kind kind = stretch.boundary.kind;
    if (stretch.axis != axis || stretch.end != end) continue;
    if (has_neighbour || kind == Boundary::Kind::periodic) return gates_.push_back(side);
    if (kind != Boundary::Kind::inflow) continue;
    Block& gate = gates_.emplace_back(side);
    gate.first.at(1 - axis) = stretch.first - setup_.block.first.at(1 - axis);
    gate.extent.at(1 - axis) = stretch.stop - stretch.first;
  }
}

Block Tiling::tile(std::int64_t number) const {
  const auto first = [&](int axis, std::int64_t place) {
    return std::min(place * extent.at(axis), setup_.block.extent.at(axis) - extent.at(axis));
  };
  return {{first(y_axis, number / counts_[x_axis]), first(x_axis, number % counts_[x_axis])},
          extent};
}

Tensor Tiling::corners(const Tiles& tiles) const {
  std::vector<std::int64_t> cells;
  for (const std::int64_t number : tiles) {
    for (const std::int64_t first : tile(number).first) cells.push_back(first);
  }
  return tensor(cells, {std::ssize(tiles), 2}, setup_.options.device);
}

bool Tiling::read_ghosts(const Tiles& tiles) const {
  const int ghosts = method_of(setup_.problem.scheme).ghosts;
  return std::ranges::any_of(tiles, [&](std::int64_t number) {
    const auto is_near_side = [&](int axis) {
      const std::int64_t first = tile(number).first.at(axis);
      return first < ghosts || first + extent.at(axis) + ghosts > setup_.block.extent.at(axis);
    };
    return is_near_side(y_axis) || is_near_side(x_axis);
  });
}

Tensor Tiling::boxes(const Tensor& cells) const {
  // Along each axis, how far the true cells reach from its start, and from its end.
  Fields reaches;
  for (const int axis : {y_axis, x_axis}) {
    const Tensor lines = max(astype(cells, f32), {2 - axis});
    const Tensor steps = arange(extent.at(axis), f32, cells.device());
    reaches.push_back(max(lines * (steps + 1), {1}));
    reaches.push_back(max(lines * (extent.at(axis) - steps), {1}));
  }
  return stack(reaches, 1);
}

std::vector<Block> Tiling::rectangles(const Tiles& tiles, const Tensor& boxes) const {
  const std::vector<std::int64_t> reaches = boxes.to_vector<std::int64_t>();
  std::vector<Block> found;
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    if (reaches[4 * i] == 0) continue;
    Block& box = found.emplace_back(tile(tiles[i]));
    for (const int axis : {y_axis, x_axis}) {
      const std::int64_t stop = reaches[4 * i + 2 * axis];
      const std::int64_t start = extent.at(axis) - reaches[4 * i + 2 * axis + 1];
      box.first.at(axis) += start;
      box.extent.at(axis) = stop - start;
    }
  }
  return found;
}

Tiling::Tiles Tiling::near(const std::vector<Block>& wet, std::int64_t reach) const {
  std::vector<bool> is_near(size());
  for (const std::vector<Block>* boxes : {&wet, &gates_}) {
    for (const Block& box : *boxes) {
      // Where two tiles overlap, one is enough.
      const auto low = [&](int axis) {
        return std::max<std::int64_t>(box.first.at(axis) - reach, 0) / extent.at(axis);
      };
      const auto high = [&](int axis) {
        const std::int64_t last = box.first.at(axis) + box.extent.at(axis) - 1 + reach;
        return std::min(last / extent.at(axis), counts_.at(axis) - 1);
      };
      for (std::int64_t y = low(y_axis); y <= high(y_axis); ++y) {
        for (std::int64_t x = low(x_axis); x <= high(x_axis); ++x)
          is_near[y * counts_[x_axis] + x] = true;
      }
    }
  }
  Tiles tiles = domain_;
  std::erase_if(tiles, [&](std::int64_t number) { return !is_near[number]; });
  return tiles;
}

}  // namespace frit::sim
