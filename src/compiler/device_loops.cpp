#include "compiler/device_loops.hpp"

#include <algorithm>
#include <span>
#include <utility>

namespace frit {
namespace {

using ir::Expr;
using plan::Step;
using Kind = Step::Kind;
using schedule::gpu::RolledLoop;

bool has_simple_body(const Step& step, const plan::Staged& staged) {
  if (step.kind != Kind::loop || !step.places.empty() || step.symbols.size() != 1 ||
      step.sizes[0]->high < 2 || step.body.empty() || step.body[0].kind != Kind::run)
    return false;
  const auto moves_result = [](const Step& later) {
    return later.kind == Kind::swap || later.kind == Kind::stack;
  };
  const plan::Staged::Part& part = staged.parts[step.body[0].part];
  // With as many moves as results, none is an update in place.
  return std::all_of(step.body.begin() + 1, step.body.end(), moves_result) &&
         step.body.size() == step.body[0].sizes.size() + 1 && !part.loop &&
         part.graph.effects.empty();
}

/// Whether `later` can run beside `loops`.
bool is_sibling(std::span<const Step> loops, const Step& later) {
  const auto feeds = [&](const Step& move) {
    return std::ranges::find_first_of(later.body[0].places, move.places) !=
           later.body[0].places.end();
  };
  return later.sizes == loops[0].sizes && std::ranges::none_of(loops, [&](const Step& loop) {
           return std::any_of(loop.body.begin() + 1, loop.body.end(), feeds);
         });
}

/// The one part and the one step that do the work of `loops`.
std::pair<plan::Staged::Part, Step> rolled(std::span<const Step> loops,
                                           const plan::Staged& staged) {
  const Expr &trip = loops[0].symbols[0], &trips = loops[0].sizes[0];
  RolledLoop loop{trip, trips};
  plan::Staged::Part part;
  Step run{.part = count(staged.parts)};
  plan::Steps swaps;
  std::vector<int> outputs;
  for (const Step& step : loops) {
    const Step& body = step.body[0];
    const plan::Staged::Part& own = staged.parts[body.part];
    const Expr row = step.reverse ? ir::maximum(trips - 1 - trip, 0) : trip;
    const ir::Graph graph = ir::with_symbols(
        own.graph, [&](const Expr& symbol) { return symbol == step.symbols[0] ? row : symbol; });
    const int inputs = count(graph.inputs), earlier = count(run.places);
    for (int i = 0; i < inputs; ++i) {
      part.graph.inputs.push_back(graph.inputs[i]);
      part.layouts.push_back(own.layouts[i]);
      run.places.push_back(body.places[i]);
    }
    for (const Step& move : std::span(step.body).subspan(1)) {
      const bool stacks = move.kind == Kind::stack;
      const auto position = [&](int place) {
        return static_cast<int>(std::ranges::find(body.places, place) - body.places.begin());
      };
      const int output = position(move.places[stacks ? 0 : 1]) - inputs;
      if (stacks) loop.stacked.push_back({count(outputs), row});
      if (!stacks && position(move.places[0]) < inputs)
        loop.carried.push_back({earlier + position(move.places[0]), count(outputs)});
      if (!stacks) swaps.push_back(move);
      part.graph.outputs.push_back(graph.outputs[output]);
      outputs.push_back(move.places[1]);
      run.sizes.push_back(body.sizes[output] * (stacks ? trips : 1));
    }
  }
  part.layouts.resize(run.places.size() + outputs.size());
  part.loop = loop;
  run.places.insert(run.places.end(), outputs.begin(), outputs.end());
  swaps.insert(swaps.begin(), run);
  return {part,
          {.kind = Kind::loop,
           .symbols = {trip},
           .sizes = {trips, RolledLoop::trips_per_run},
           .body = swaps}};
}

void roll_loops(plan::Staged& staged, plan::Steps& steps, const LoopTest& pays) {
  for (Step& step : steps) {
    roll_loops(staged, step.body, pays);
    roll_loops(staged, step.otherwise, pays);
  }
  for (auto first = steps.begin(); first != steps.end(); ++first) {
    if (!has_simple_body(*first, staged)) continue;
    auto end = first + 1;
    while (end != steps.end() && has_simple_body(*end, staged) && is_sibling({first, end}, *end))
      ++end;
    auto both = rolled({first, end}, staged);
    Expr test = pays(both.first);
    if (test.is_false() && end > first + 1) {
      both = rolled({first, end = first + 1}, staged);
      test = pays(both.first);
    }
    if (test.is_false()) continue;
    staged.parts.push_back(std::move(both.first));
    *first = test.is_true() ? both.second
                            : Step{.kind = Kind::branch,
                                   .sizes = {test},
                                   .body = {both.second},
                                   .otherwise = {first, end}};
    steps.erase(first + 1, end);
  }
}

void keep_used_parts(plan::Steps& steps, std::vector<plan::Staged::Part>& all,
                     std::vector<plan::Staged::Part>& used) {
  for (Step& step : steps) {
    if (step.kind == Kind::run)
      used.push_back(std::move(all[std::exchange(step.part, count(used))]));
    keep_used_parts(step.body, all, used);
    keep_used_parts(step.otherwise, all, used);
  }
}

}  // namespace

void add_device_loops(plan::Staged& staged, const LoopTest& pays) {
  roll_loops(staged, staged.steps, pays);
  std::vector<plan::Staged::Part> all = std::exchange(staged.parts, {});
  keep_used_parts(staged.steps, all, staged.parts);
}

}  // namespace frit
