#include "runtime/segments.hpp"

#include <algorithm>

#include "ir/polynomial.hpp"
#include "ops/shape.hpp"
#include "runtime/cutter.hpp"
#include "runtime/stream.hpp"
#include "support/error.hpp"

namespace frit::runtime {
namespace {

/// Every path keeps compiled code, so the tree starts afresh beyond this many.
constexpr int most_paths = 16;

/// Runs a segment that has a question, and reads the answer from the device.
ir::Array ask(const Segment& segment, SegmentCall& call) {
  call.arguments.release();
  call.run(segment);
  call.registers.insert(call.registers.end(), call.arguments.results.begin(),
                        call.arguments.results.end());
  call.arguments.release();
  return download(*call.stream->device, *call.registers.at(segment.question)->share());
}

std::string key_of(const ir::Array& answer) {
  return ir::to_string(ir::to_shape(answer.shape))
      .append(reinterpret_cast<const char*>(answer.data.get()), answer.bytes());
}

/// Adds to `sizes` each open symbol that an assumed equality gives in terms of the others. The
/// graph can then see that they are equal, and needs no views between them.
bool solve(const ir::Exprs& assumptions, ir::Bindings& sizes) {
  const std::size_t before = sizes.size();
  for (const ir::Expr& test : assumptions) {
    if (test->op != ir::Op::equal || test->args[0]->dtype != i64) continue;
    const ir::Expr zero = ir::substitute(test->args[0] - test->args[1], sizes);
    for (const auto& [symbol, coefficient] : ir::Polynomial(zero).terms) {
      if (symbol->op != ir::Op::symbol || symbol->ceiling == 0 || std::abs(coefficient) != 1)
        continue;
      const ir::Expr size = symbol - zero * coefficient;
      if (size->low < 0 || ir::depends_on(size, symbol)) continue;
      for (auto& entry : sizes) entry.second = ir::substitute(entry.second, {{symbol, size}});
      sizes[symbol] = size;
      break;
    }
  }
  return sizes.size() > before;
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
                         bool is_exact)
    : Specialization(std::move(key)),
      function_(function),
      inputs_(std::move(inputs)),
      tracer_(std::move(tracer)),
      is_exact_(is_exact) {
  ir::Exprs sizes;
  for (const ir::Value& input : inputs_) sizes = ops::joined(sizes, input->shape);
  input_symbols_ = ir::collect(sizes, ir::Op::symbol);
}

SegmentTree::SegmentTree(Function& function, Segment only)
    : Specialization(""), function_(function) {
  paths_->roots = {&paths_->segments.emplace_back(std::move(only))};
}

std::shared_ptr<const Segment> SegmentTree::advance(SegmentCall& call) {
  if (std::shared_ptr<const Segment> last = follow(call)) return last;
  return trace(call);
}

std::shared_ptr<const Segment> SegmentTree::follow(SegmentCall& call) {
  const auto applies = [&](const Segment* segment) {
    return std::ranges::all_of(segment->assumptions, [&](const ir::Expr& test) {
      return ir::evaluate_size(test, call.arguments.symbols) != 0;
    });
  };
  std::unique_lock lock(mutex_);
  std::shared_ptr<const Paths> paths = paths_;
  for (const std::vector<Segment*>* choices = &paths->roots;;) {
    // The latest first: a trace with exact sizes follows one that has failed half-way.
    const auto found = std::find_if(choices->rbegin(), choices->rend(), applies);
    if (found == choices->rend()) return nullptr;
    const Segment* segment = *found;
    lock.unlock();
    if (segment->question < 0) return {std::move(paths), segment};
    const std::string answer = key_of(ask(*segment, call));
    lock.lock();
    const auto next = segment->next.find(answer);
    if (next == segment->next.end()) return nullptr;
    choices = &next->second;
  }
}

std::shared_ptr<const Segment> SegmentTree::trace(SegmentCall& call) {
  const std::scoped_lock one_at_a_time(tracing_);
  std::shared_ptr<Paths> retired;  // lasts to the end of the trace, which may use its routines
  if (paths_->count >= most_paths) {
    const std::scoped_lock lock(mutex_);
    retired = std::exchange(paths_, std::make_shared<Paths>());
  }
  if (input_symbols_.empty()) return {paths_, trace_with(call, {}, {})};
  try {
    if (!is_exact_) return {paths_, trace_with(call, {}, {})};
  } catch (const InputError&) {
    // With numbers for sizes, either the message is clearer or the operator can do more.
  }
  ir::Bindings sizes;
  ir::Exprs assumptions;
  for (const ir::Expr& symbol : input_symbols_) {
    sizes[symbol] = call.arguments.symbols.at(symbol->name);
    assumptions.push_back(ir::equal(symbol, sizes[symbol]));
  }
  return {paths_, trace_with(call, std::move(sizes), std::move(assumptions))};
}

const Segment* SegmentTree::trace_with(SegmentCall& call, ir::Bindings sizes,
                                       ir::Exprs assumptions) {
  call.registers.resize(inputs_.size());
  if (call.log != nullptr) call.log->runs.clear();
  ir::Values inputs;
  for (const ir::Value& input : inputs_) {
    inputs.push_back(ir::input(input->dtype, ir::substitute(input->shape, sizes)));
    ops::check_shape("an input", inputs.back()->shape);
  }
  Cutter cutter(inputs);
  std::optional<ops::Tracing> tracing;
  Segment* previous = nullptr;
  std::string answer;
  bool is_new_path = false;
  ir::Exprs relied_on;  // by this segment and those before it
  const auto take_assumptions = [&] {
    assumptions = ops::joined(assumptions, tracing->take_assumptions());
  };
  // The trace passes through the known segments first, and then extends the tree.
  const auto enter = [&](Segment fresh, std::optional<Piece> piece) {
    take_assumptions();
    fresh.assumptions = std::exchange(assumptions, {});
    relied_on = ops::joined(relied_on, fresh.assumptions);
    const auto choices = [&]() -> std::vector<Segment*>& {
      return previous == nullptr ? paths_->roots : previous->next[answer];
    };
    std::unique_lock lock(mutex_);
    for (Segment* known : choices()) {
      if (known->assumptions == fresh.assumptions && known->question == fresh.question)
        return previous = known;
    }
    lock.unlock();
    if (!std::exchange(is_new_path, true)) ++paths_->count;
    if (piece) {
      // Paths and trips of a loop often repeat a graph, which a model of one segment cannot.
      const bool is_whole = previous == nullptr && fresh.question < 0;
      fresh.routine =
          is_whole ? function_.make_routine(
                         call.stream->device, piece->graph,
                         {.shares_weights = !input_symbols_.empty(), .assumptions = relied_on})
                   : function_.shared_routine(call.stream->device, piece->graph,
                                              {.shares_weights = true, .assumptions = relied_on});
      fresh.reads = piece->reads;
    }
    Segment* segment = &paths_->segments.emplace_back(std::move(fresh));
    lock.lock();
    return previous = choices().emplace_back(segment);
  };
  const ops::Oracle oracle{[&](const ir::Value& value) {
    std::optional<Piece> piece;
    if (cutter.register_of(value) < 0) piece = cutter.cut(value, tracing->take_effects());
    ir::Array contents = ask(*enter({.question = cutter.register_of(value)}, piece), call);
    answer = key_of(contents);
    return contents;
  }};
  ir::SymbolValues given;
  for (const ir::Expr& symbol : input_symbols_)
    given[symbol->name] = call.arguments.symbols.at(symbol->name);
  tracing.emplace(std::move(given), oracle);
  Segment last;
  ir::Values outputs;
  for (const auto& [name, value] : tracer_(inputs)) {
    last.names.push_back(name);
    outputs.push_back(value);
  }
  take_assumptions();
  if (previous == nullptr && solve(assumptions, sizes)) {
    tracing.reset();
    return trace_with(call, std::move(sizes), std::move(assumptions));
  }
  return enter(std::move(last),
               outputs.empty() ? std::nullopt
                               : std::optional(cutter.finish(outputs, tracing->take_effects())));
}

}  // namespace frit::runtime
