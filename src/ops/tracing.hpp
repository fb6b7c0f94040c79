#pragma once

#include "ir/node.hpp"
#include "ir/traverse.hpp"

namespace frit::ops {

/// Computes a value from the inputs of the call during which a graph is built. The graph then
/// serves only the calls that give the same answer, so this is the last resort.
struct Oracle {
  std::function<ir::Array(const ir::Value&)> contents;

  /// For a graph that must serve every call.
  static Oracle refusing(const std::string& message);
};

/// What operators on its thread do about sizes that they cannot prove anything of.
///
/// A test of the inputs' sizes is decided by the call that is being traced, and becomes an
/// assumption: other calls use the graph only if it holds. An example is a mask as long as a cache
/// plus the new tokens. Any other test that an operator needs becomes a requirement in the graph.
class Tracing {
 public:
  /// `sizes` are the call's, or none for a graph that must serve every call.
  Tracing(ir::SymbolValues sizes, Oracle oracle);
  ~Tracing();
  Tracing(const Tracing&) = delete;
  Tracing& operator=(const Tracing&) = delete;

  /// Those that were recorded since the last time.
  ir::Exprs take_assumptions();
  ir::Values take_effects();

  /// The part of a trace that makes the body of a loop or branch. Bodies can be made with no
  /// Tracing too, but then have no effects.
  class Body {
   public:
    Body();
    ~Body();
    Body(const Body&) = delete;
    Body& operator=(const Body&) = delete;

    /// Whether a node was made before the body began.
    [[nodiscard]] bool precedes(const ir::Node& node) const { return node.serial < start_; }
    /// Whether `size` has a symbol that is bound inside the body.
    [[nodiscard]] bool binds(const ir::Expr& size) const;
    /// The symbol for the trips of a loop with this body, which no enclosing loop has.
    [[nodiscard]] ir::Expr trip() const;
    [[nodiscard]] const ir::Values& effects() const { return effects_; }

   private:
    friend class Tracing;
    Body* outer_;
    int depth_;
    std::uint64_t start_ = ir::Node::next_serial();
    ir::Values effects_;
    std::map<Digest, ir::Expr> measured_;
  };

  static bool is_active();
  /// Sets what the messages of requirements and measures begin with.
  static void set_subject(std::string subject);

  /// Whether a size depends on data or on the trip of a loop.
  static bool is_measured(const ir::Expr& size);
  /// The outcome of a test, if it is proved or the call's sizes decide it.
  static std::optional<bool> decide(const ir::Expr& test);
  /// Whether the graph may rely on a test. Where nothing decides it, each run must pass it.
  static bool expect(const ir::Expr& test);
  /// A size's only value, or else its value in this call.
  static std::optional<int64_t> pin(const ir::Expr& size);

  enum class Sign : std::uint8_t { any, natural };
  /// A new symbol for a size that a loop or branch binds.
  static ir::Expr new_size(Sign sign = Sign::natural);
  /// A symbol for the i64 scalar that `make` gives. Equal keys give the same one. Values past
  /// max_elements count as that, and a negative one is an error unless `sign` allows it.
  static ir::Expr measure(Digest key, const std::function<ir::Value()>& make, Sign sign);
  /// The same for an integer expression of symbols that has no useful bounds.
  static ir::Expr define(const ir::Expr& size, Sign sign);
  /// Lists a loop or branch that binds symbols, if there is a list.
  static void add_effect(const ir::Value& node);
  static ir::Array contents(const ir::Value& value);

 private:
  [[nodiscard]] bool knows(const ir::Expr& expr) const;

  ir::SymbolValues sizes_;
  Oracle oracle_;
  Tracing* outer_;
  Body* outer_body_;
  std::unique_ptr<Body> whole_;
  std::string subject_;
  ir::Exprs assumptions_;
  ir::Bindings definitions_;  ///< of the symbols that follow from the call's sizes
  int symbols_ = 0;
};

}  // namespace frit::ops
