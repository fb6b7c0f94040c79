#include <algorithm>
#include <utility>

#include "ir/collective.hpp"
#include "passes/collectives.hpp"
#include "support/error.hpp"

namespace frit::passes {
namespace {

/// For each kernel, the earlier ones that it must follow. An output in the memory of an input is
/// written after that has been read, and the collectives keep their order.
std::vector<std::vector<int>> predecessors_in(const ir::Program& program,
                                              const ir::Layouts& layouts) {
  std::vector<int> inputs;
  for (int b = 0; b < count(program.buffers); ++b) {
    if (program.buffers[b].role == ir::Role::input) inputs.push_back(b);
  }
  std::vector<std::vector<int>> all, readers(program.buffers.size());
  std::vector<int> writer(program.buffers.size(), -1);
  int last_collective = -1;
  for (int k = 0; k < count(program.kernels); ++k) {
    const ir::Kernel& kernel = program.kernels[k];
    std::vector<int>& before = all.emplace_back();
    const auto follow_readers = [&](int b) {
      before.insert(before.end(), readers[b].begin(), readers[b].end());
    };
    for (const int b : kernel.writes()) {
      before.push_back(writer[b]);
      follow_readers(b);
      if (!program.buffers[b].aliased) continue;
      const ir::Layout& layout = layouts.at(inputs.size() + program.buffers[b].position);
      for (const int input : inputs) {
        if (layout.overlaps || program.buffers[input].position == layout.replaces)
          follow_readers(input);
      }
    }
    for (const int b : kernel.reads()) {
      before.push_back(writer[b]);
      readers[b].push_back(k);
    }
    for (const int b : kernel.writes()) writer[b] = k;
    if (ir::is_collective(kernel.foreign)) before.push_back(std::exchange(last_collective, k));
    std::erase(before, -1);
  }
  return all;
}

/// A collective starts once its inputs are there. A kernel that needs the result of one is put off
/// until something else has awaited that, or to the end.
std::vector<int> overlapping_order(const ir::Program& program, const ir::Layouts& layouts) {
  const int kernels = count(program.kernels);
  const std::vector<std::vector<int>> before = predecessors_in(program, layouts);
  const auto is_start = [&](int k) { return ir::is_collective(program.kernels[k].foreign); };
  // For each kernel, the first collective that follows it and the last that it follows.
  std::vector<int> deadline(kernels, kernels), needs(kernels, -1);
  for (int k = kernels - 1; k >= 0; --k) {
    if (is_start(k)) deadline[k] = k;
    for (const int earlier : before[k])
      deadline[earlier] = std::min(deadline[earlier], deadline[k]);
  }
  std::vector<int> order, pending;
  int awaited = -1;
  const auto take = [&](const auto& is_due) {
    for (const int k : std::exchange(pending, {})) {
      (is_due(k) ? order : pending).push_back(k);
      if (is_due(k)) awaited = std::max(awaited, needs[k]);
    }
  };
  for (int k = 0; k < kernels; ++k) {
    if (is_start(k)) {
      take([&](int other) { return deadline[other] == k; });
      order.push_back(needs[k] = k);
      take([&](int other) { return needs[other] <= awaited; });
    } else {
      for (const int earlier : before[k]) needs[k] = std::max(needs[k], needs[earlier]);
      pending.push_back(k);
    }
  }
  std::ranges::stable_sort(pending, {}, [&](int k) { return std::max(needs[k], awaited); });
  order.insert(order.end(), pending.begin(), pending.end());
  return order;
}

ir::Kernel awaiting(ir::Kernel start) {
  ir::ForeignCall call = *start.foreign;
  call.name = "await_" + call.name;
  call.entry = "await";
  call.arguments.clear();
  start.foreign = std::make_shared<const ir::ForeignCall>(std::move(call));
  return start;
}

}  // namespace

void overlap_collectives(ir::Program& program, const ir::Layouts& layouts) {
  const std::vector<int> order = overlapping_order(program, layouts);
  std::vector<ir::Kernel> old = std::exchange(program.kernels, {});
  // They are awaited in the order in which they started.
  std::vector<int> starts, started_by(program.buffers.size(), -1);
  int awaited = 0;
  const auto await_up_to = [&](int number) {
    while (awaited <= number)
      program.kernels.push_back(awaiting(program.kernels[starts[awaited++]]));
  };
  for (const int k : order) {
    for (const std::vector<int>& used : {old[k].reads(), old[k].writes()}) {
      for (const int b : used) await_up_to(started_by[b]);
    }
    if (ir::is_collective(old[k].foreign)) {
      for (const int b : old[k].foreign_buffers) {
        if (program.buffers[b].image_width > 0)
          refuse("the result of a collective cannot be an image");
        started_by[b] = count(starts);
      }
      starts.push_back(count(program.kernels));
    }
    program.kernels.push_back(std::move(old[k]));
  }
  await_up_to(count(starts) - 1);
}

}  // namespace frit::passes
