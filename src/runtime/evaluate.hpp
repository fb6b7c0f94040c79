#pragma once

#include "runtime/tensor_state.hpp"

/// Plain evaluation: the expression of a lazy tensor is compiled when its elements are first
/// needed.
namespace frit::runtime {

class Routine;

/// The stream's routine for a graph, which equal graphs share. The inputs may have bindings.
std::shared_ptr<Routine> evaluation_of(const ir::Graph& graph, Stream& stream);

/// Evaluates the lazy ones of these tensors, as one program for each stream.
void evaluate(const std::vector<Handle>& tensors);
/// A tensor's elements, evaluating it if need be. They may be wrapped and strided.
Share evaluated(const Handle& tensor);

/// An evaluated tensor to use in the place of this one. That is the tensor itself, unless it is
/// computed from wrapped memory: such a one stays lazy, so that each use reads that memory afresh.
Handle operand(const Handle& tensor);
/// Evaluates, as one program, those of the tensors that `operand` would.
void evaluate_operands(std::vector<Handle> tensors);
/// The elements of `operand` in row-major order and at an aligned address, copied there if need be.
Share dense(const Handle& tensor);

/// The tensor as an operand of plain evaluation, which may read it much later. For memory that must
/// be read at once, that is a copy.
ir::Value present_value(const Handle& tensor);
[[nodiscard]] bool is_read_at_once(const Handle& tensor);

/// Gives a tensor the value of an expression of the same dtype and shape.
void assign(const Handle& tensor, const ir::Value& value);

/// Gives a tensor's memory to that tensor alone, as wrapped memory. Everything else that had a
/// claim on the elements moves to a copy, and so is safe from later writes.
void detach_readers(const Handle& tensor);

}  // namespace frit::runtime
