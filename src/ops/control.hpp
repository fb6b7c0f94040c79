#pragma once

#include "ir/traverse.hpp"
#include "ops/shape.hpp"

/// Loops and branches. Their bodies are traced, and may read any value that exists by then.
namespace frit::ops {

struct Trips {
  Expr count = max_elements;
  bool reverse = false;
  /// Whether the first carried value is a bool scalar that ends the loop once it is false.
  bool conditional = false;
};

/// Gives the carried values for the next trip, and then any rows to stack. It may be called twice.
using LoopBody = std::function<Values(const Expr& trip, const Values& carried)>;

/// The last carried values, and then the stacked rows. With a Tracing, a carried value may change
/// its sizes from trip to trip.
Values loop(const Trips& trips, const Values& initial, const LoopBody& body);

/// The outputs of one of two bodies, of which only that one runs. With a Tracing, their sizes may
/// differ.
Values branch(const Value& condition, const std::function<Values()>& if_true,
              const std::function<Values()>& if_false);

/// A body's outputs for these inputs, as a part of the graph that is being built. `trip` maps the
/// symbol of the body's own loop to that of the loop which it joins, and `given` some of its nodes
/// to values that take their place.
Values inlined(const ir::Graph& body, const Values& inputs, ir::Bindings trip = {},
               std::map<Value, Value> given = {});

}  // namespace frit::ops
