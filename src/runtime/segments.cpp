#include "runtime/segments.hpp"

#include <algorithm>

#include "ops/shape.hpp"
#include "runtime/cutter.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

/// Every path keeps compiled code, so the tree starts afresh beyond this many.
constexpr int most_paths = 16;

struct Answer {
  std::string key;  ///< equal for answers that lead to the same graph
  ir::Array contents;
  ir::Expr size;
};

/// A symbol for the sizes that round up to the same power of 4. Memory is planned for the largest.
ir::Expr bucket_of(const std::string& name, int64_t size) {
  constexpr int64_t first_bucket = 16;
  int64_t high = first_bucket;
  while (high < size) high *= 4;
  return ir::symbol(name, high == first_bucket ? 2 : high / 4 + 1, high);
}

/// Runs a segment that has a question, and reads the answer from the device.
Answer ask(const Segment& segment, SegmentCall& call) {
  call.arguments.release();
  call.run(segment);
  call.registers.insert(call.registers.end(), call.arguments.results.begin(),
                        call.arguments.results.end());
  call.arguments.release();
  const ir::Array contents =
      download(*call.stream->device, *call.registers.at(segment.question)->share());
  if (!segment.asks_size) {
    std::string key = ir::to_string(ir::to_shape(contents.shape));
    return {key.append(reinterpret_cast<const char*>(contents.data.get()), contents.bytes()),
            contents};
  }
  const int64_t size = contents.integer(0);
  // Sizes of 0 and 1 change what operators mean, and one past the limit is about to be refused.
  if (size < 2 || size > ops::max_elements) return {std::to_string(size), contents, size};
  // A size that equals an earlier one is most likely the same count, and must match its shapes.
  ir::SymbolValues& symbols = call.arguments.symbols;
  for (const ir::Expr& known : call.sizes) {
    if (symbols.at(known->name) == size) return {"=" + known->name, contents, known};
  }
  // A model's own dimension could have any name.
  std::string name = fmt::format("count#{}", call.sizes.size());
  while (
      std::ranges::any_of(call.sizes, [&](const ir::Expr& known) { return known->name == name; }))
    name += '#';
  symbols[name] = size;
  const ir::Expr& symbol = call.sizes.emplace_back(bucket_of(name, size));
  return {fmt::format("<={}", symbol->high), contents, symbol};
}

}  // namespace

void SegmentCall::run(const Segment& segment) {
  if (!segment.routine) return;
  Routine& routine = *segment.routine;
  for (const int source : segment.reads) arguments.inputs.push_back(registers.at(source));
  arguments.targets.resize(routine.graph().outputs.size());
  if (log == nullptr) return routine.run(stream, arguments);
  RunRecord& record = log->runs.emplace_back(
      RunRecord{.graph = log->needs_weights ? routine.complete_graph() : routine.graph(),
                .request = routine.request({}),
                .symbols = arguments.symbols,
                .names = segment.names});
  if (segment.question >= 0 || log->runs_last) routine.run(stream, arguments, &record);
}

SegmentTree::SegmentTree(std::string key, Function& function, ir::Values inputs, Tracer tracer,
                         bool shares_weights)
    : Specialization(std::move(key)),
      function_(function),
      inputs_(std::move(inputs)),
      tracer_(std::move(tracer)),
      shares_weights_(shares_weights) {
  ir::Exprs sizes;
  for (const ir::Value& input : inputs_) sizes = ops::joined(sizes, input->shape);
  input_symbols_ = ir::collect(sizes, ir::Op::symbol);
}

SegmentTree::SegmentTree(Function& function, Segment only)
    : Specialization(""), function_(function) {
  paths_->root = &paths_->segments.emplace_back(std::move(only));
}

std::shared_ptr<const Segment> SegmentTree::advance(SegmentCall& call) {
  const std::size_t inputs = call.registers.size();
  call.sizes = input_symbols_;
  if (std::shared_ptr<const Segment> last = follow(call)) return last;
  call.registers.resize(inputs);
  call.sizes = input_symbols_;
  if (call.log != nullptr) call.log->runs.clear();
  return trace(call);
}

std::shared_ptr<const Segment> SegmentTree::follow(SegmentCall& call) {
  const auto holds = [&](const ir::Expr& condition) {
    return ir::evaluate_size(condition, call.arguments.symbols) != 0;
  };
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Paths> paths = paths_;
  const Segment* segment = paths->root;
  while (segment != nullptr && std::ranges::all_of(segment->assumptions, holds)) {
    lock.unlock();
    if (segment->question < 0) return {std::move(paths), segment};
    const std::string answer = ask(*segment, call).key;
    lock.lock();
    const auto next = segment->next.find(answer);
    segment = next == segment->next.end() ? nullptr : next->second;
  }
  return nullptr;
}

std::shared_ptr<const Segment> SegmentTree::trace(SegmentCall& call) {
  const std::scoped_lock one_at_a_time(tracing_);
  std::shared_ptr<Paths> retired;  // lasts to the end of the trace, which may use its routines
  if (paths_->count == most_paths) {
    const std::scoped_lock lock(mutex_);
    retired = std::exchange(paths_, std::make_shared<Paths>());
  }
  Cutter cutter(inputs_);
  ops::Assumptions assumptions(call.arguments.symbols);
  Segment* previous = nullptr;
  std::string answer;
  bool is_new_path = false;
  // The trace passes through the known segments first, and then extends the tree.
  const auto enter = [&](Segment fresh, std::optional<Piece> piece) {
    fresh.assumptions = assumptions.take();
    // Only this thread changes the links, so it reads them with no lock.
    Segment* known = paths_->root;
    if (previous != nullptr)
      known = previous->next.contains(answer) ? previous->next.at(answer) : nullptr;
    if (known != nullptr && known->assumptions == fresh.assumptions) {
      FRIT_ASSERT(known->question == fresh.question);
      return previous = known;
    }
    if (!std::exchange(is_new_path, true)) ++paths_->count;
    if (piece) {
      // Paths and trips of a loop often repeat a graph, which a model of one segment cannot.
      const bool is_whole = previous == nullptr && fresh.question < 0;
      fresh.routine =
          is_whole ? function_.make_routine(call.stream->device, piece->graph, {shares_weights_})
                   : function_.shared_routine(call.stream->device, piece->graph, {true});
      fresh.reads = piece->reads;
    }
    Segment* segment = &paths_->segments.emplace_back(std::move(fresh));
    const std::scoped_lock lock(mutex_);
    (previous == nullptr ? paths_->root : previous->next[answer]) = segment;
    return previous = segment;
  };
  const auto question = [&](const ir::Value& value, bool asks_size) {
    std::optional<Piece> piece;
    if (cutter.register_of(value) < 0) piece = cutter.cut(value);
    Answer reply =
        ask(*enter({.question = cutter.register_of(value), .asks_size = asks_size}, piece), call);
    answer = reply.key;
    return reply;
  };
  const ops::Oracle oracle{[&](const ir::Value& value) { return question(value, false).contents; },
                           [&](const ir::Value& value) { return question(value, true).size; }};
  Segment last;
  ir::Values outputs;
  for (const auto& [name, value] : tracer_(inputs_, oracle)) {
    last.names.push_back(name);
    outputs.push_back(value);
  }
  return {paths_, enter(std::move(last),
                        outputs.empty() ? std::nullopt : std::optional(cutter.finish(outputs)))};
}

}  // namespace frit::runtime
