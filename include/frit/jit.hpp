#pragma once

#include <array>
#include <concepts>
#include <frit/model.hpp>
#include <functional>
#include <tuple>
#include <utility>

namespace frit {

/// An axis whose size may change from call to call, with no new trace. Axes of one name must have
/// the same size.
struct OpenAxis {
  int parameter = 0;  ///< its position. The axis is open in every tensor that it holds
  int axis = 0;
  std::string name;  ///< may be empty
  /// The sizes that calls may give it, which makes for less and quicker code. Among axes of one
  /// name, one range serves for all.
  std::optional<Range> range;
};

struct JitOptions {
  std::optional<DType> precision;  ///< of intermediate floats; by default their own
  bool fast_math = false;
  bool tune = false;
  bool winograd = true;  ///< as in ModelOptions; it applies to `constant` weights
  bool images = false;   ///< as in ModelOptions
  std::vector<OpenAxis> open_axes;
  /// Lets a CPU multiply quantised weights in integers, by rounding each 32 activations to 16 bits
  /// of their largest.
  bool round_activations = false;
  /// The parameters that are given `constant` tensors, as a layer is its weights. One trace serves
  /// all constants of the same shapes, and each set of them is packed once.
  std::vector<int> weights;
  bool tf32 = false;  ///< as in ModelOptions
};

/// Whether this thread is inside a function that jit or grad is tracing. Code with an effect that a
/// replay would not repeat can refuse to run there.
bool is_tracing();

/// Nothing in here is part of the interface.
namespace detail {

class JitState;
struct JitFrame;
std::shared_ptr<JitState> make_jit_state(const JitOptions& options, int parameters);
void share_code_with_evaluation(JitState& state);
void save_jit(JitState& state, const std::string& path, const PlanOptions& options);
std::string jit_to_bytes(JitState& state, const PlanOptions& options);

/// Whether this is the only handle of a view of another tensor, but for so many copies.
bool is_lone_view(const Tensor& tensor, int copies = 0);

/// What a Tensor parameter accepts: a tensor, or numbers that reach the kernels as arguments.
struct TensorArgument {
  TensorArgument(const Tensor& given) : tensor(&given) {}
  TensorArgument(const Tensor&& given) : tensor(&given), loses_writes(is_lone_view(given)) {}
  template <class Number>
  requires std::is_arithmetic_v<Number> TensorArgument(const Number& number)
      : numbers(&number), dtype(dtype_of<Number>()) {}
  template <class Number, std::size_t size>
  requires std::is_arithmetic_v<Number> TensorArgument(const std::array<Number, size>& array)
      : numbers(array.data()), dtype(dtype_of<Number>()), length(size) {}

  const Tensor* tensor = nullptr;
  bool loses_writes = false;
  const void* numbers = nullptr;
  DType dtype = f32;
  std::int64_t length = -1;  ///< of a vector
};

/// One call, from its arguments to its results.
class JitCall {
 public:
  explicit JitCall(JitState& state);
  ~JitCall();
  JitCall(const JitCall&) = delete;
  JitCall& operator=(const JitCall&) = delete;

  /// `parameter` is the position of the one that holds it.
  void add(const TensorArgument& argument, int parameter);
  void add_key(const void* bytes, std::size_t size);
  /// Whether another function is being traced, which this one becomes a part of.
  [[nodiscard]] bool is_nested() const { return is_nested_; }
  /// Whether the function must run now: the signature is new, or the call is nested.
  bool begin_trace();
  Tensor next_parameter();
  void add_result(const Tensor& result);
  /// `structure` is the result without its tensors.
  void end_trace(std::shared_ptr<const void> structure);
  /// What `end_trace` was given for the trace that `run` will replay.
  [[nodiscard]] const void* structure() const;
  void run();
  Tensor next_result();

 private:
  JitState& state_;
  JitFrame& frame_;
  bool is_nested_;
};

/// Calls `tensor` on each tensor in a value, and `key` on all else that tells it from other values.
/// `lists` counts the containers around it that a list in braces would have been copied into.
template <class Value, class OnTensor, class OnKey>
void walk(Value& value, const OnTensor& tensor, const OnKey& key, int lists = 0) {
  using Plain = std::remove_const_t<Value>;
  if constexpr (std::is_same_v<Plain, Tensor> || std::is_same_v<Plain, TensorArgument>) {
    tensor(value, lists);
  } else if constexpr (std::is_arithmetic_v<Plain> || std::is_enum_v<Plain>) {
    key(value);
  } else if constexpr (requires { value.has_value(); }) {
    key(value.has_value());
    if (value) walk(*value, tensor, key, lists);
  } else if constexpr (requires { value.begin(); }) {
    static_assert(
        !requires { typename Plain::element_type; },
        "jit takes containers that own their elements, not spans");
    key(value.size());
    constexpr bool takes_list = requires { typename Plain::allocator_type; };
    for (auto& item : value) walk(item, tensor, key, takes_list ? lists + 1 : lists);
  } else {
    static_assert(
        requires { std::tuple_size<Plain>::value; },
        "jit takes and returns tensors, numbers, and standard containers of them");
    std::apply([&](auto&... items) { (walk(items, tensor, key, lists), ...); }, value);
  }
}

template <class Value, class OnTensor>
void walk(Value& value, const OnTensor& tensor) {
  walk(
      value, [&](auto& one, int /*lists*/) { tensor(one); }, [](const auto& /*key*/) {});
}

template <class Value>
constexpr bool holds_tensors() {
  if constexpr (requires { typename Value::value_type; }) {
    return holds_tensors<std::remove_const_t<typename Value::value_type>>();
  } else if constexpr (requires { std::tuple_size<Value>::value; }) {
    return []<std::size_t... item>(std::index_sequence<item...>) {
      return (holds_tensors<std::decay_t<std::tuple_element_t<item, Value>>>() || ...);
    }
    (std::make_index_sequence<std::tuple_size_v<Value>>());
  } else {
    return std::is_same_v<Value, Tensor>;
  }
}

template <class Value, class Places = std::make_index_sequence<std::tuple_size_v<Value>>>
struct BracedTuple;
/// Moves its items in, where a tuple's own constructors would leave a copy of a temporary behind.
template <class Value, std::size_t... place>
struct BracedTuple<Value, std::index_sequence<place...>> : Value {
  BracedTuple() = default;
  BracedTuple(std::tuple_element_t<place, Value>... items) : Value{std::move(items)...} {}
  template <std::convertible_to<Value> Other>
  BracedTuple(Other&& other) : Value(std::forward<Other>(other)) {}
};

/// A base with the constructors that make a `Value` from braces, or by a conversion.
template <class Value>
struct Constructors {
  using Base = Value;
};
template <class Value>
requires(std::tuple_size<Value>::value > 0) struct Constructors<Value> {
  using Base = BracedTuple<Value>;
};

/// What a parameter accepts that is a container of tensors. It knows whether it got a temporary.
template <class Value>
struct ContainerArgument : Constructors<Value>::Base {
  using Base = typename Constructors<Value>::Base;
  using Base::Base;
  ContainerArgument() = default;
  ContainerArgument(const Value& container) : given(&container), is_temporary(false) {}
  ContainerArgument(Value&& container) : given(&container) {}
  ContainerArgument(const Value&& container) : given(&container) {}

  const Value* given = nullptr;  ///< or else it is the container itself
  bool is_temporary = true;
};

template <class Value>
const Value& contents_of(const Value& argument) {
  return argument;
}
template <class Value>
const Value& contents_of(const ContainerArgument<Value>& argument) {
  return argument.given != nullptr ? *argument.given : static_cast<const Value&>(argument);
}

template <class Value>
void add_argument(JitCall& call, const Value& argument, int parameter) {
  walk(
      contents_of(argument),
      [&](const auto& tensor, [[maybe_unused]] int lists) {
        TensorArgument one(tensor);
        if constexpr (requires { argument.is_temporary; })
          one.loses_writes = argument.is_temporary && is_lone_view(tensor, lists);
        call.add(one, parameter);
      },
      [&](const auto& key) { call.add_key(&key, sizeof(key)); });
}

template <class Parameter, class Value = std::decay_t<Parameter>>
using ArgumentFor =
    std::conditional_t<std::is_same_v<Value, Tensor>, TensorArgument,
                       std::conditional_t<holds_tensors<Value>(), ContainerArgument<Value>, Value>>;

}  // namespace detail

template <class Signature>
class Jit;

/// A function that is traced once per signature and then replayed with one submission per call.
/// Copies share their traces. Calls from several threads run side by side, or take turns once the
/// function has assigned to a tensor.
template <class Result, class... Parameters>
class Jit<Result(Parameters...)> {
  static_assert(!std::is_reference_v<Result>, "a jit function must return by value");
  static_assert(((!std::is_lvalue_reference_v<Parameters> ||
                  std::is_const_v<std::remove_reference_t<Parameters>>)&&...),
                "a jit function must take values or const references; change a tensor with assign");

 public:
  explicit Jit(std::function<Result(Parameters...)> function, const JitOptions& options = {})
      : function_(std::move(function)),
        state_(detail::make_jit_state(options, sizeof...(Parameters))) {}

  Result operator()(const detail::ArgumentFor<Parameters>&... arguments) const {
    detail::JitCall call(*state_);
    [[maybe_unused]] int parameter = 0;
    (detail::add_argument(call, arguments, parameter++), ...);
    if (call.begin_trace()) {
      if (call.is_nested()) return invoke(call, arguments...);
      trace(call, arguments...);
    }
    call.run();
    if constexpr (!std::is_void_v<Result>) {
      Result result = *static_cast<const Result*>(call.structure());
      detail::walk(result, [&](Tensor& tensor) { tensor = call.next_result(); });
      return result;
    }
  }

  /// Saves the function as it was last called, with its state as it is now. frit::load opens it.
  void save(const std::string& path, const PlanOptions& options = {}) const {
    detail::save_jit(*state_, path, options);
  }
  [[nodiscard]] std::string to_bytes(const PlanOptions& options = {}) const {
    return detail::jit_to_bytes(*state_, options);
  }

 private:
  static Tensor copy_of(const detail::TensorArgument& /*argument*/) { return {}; }
  template <class Value>
  static Value copy_of(const Value& value) {
    return value;
  }

  Result invoke(detail::JitCall& call, const detail::ArgumentFor<Parameters>&... arguments) const {
    std::tuple<std::decay_t<Parameters>...> parameters{copy_of(detail::contents_of(arguments))...};
    detail::walk(parameters, [&](Tensor& tensor) { tensor = call.next_parameter(); });
    return std::apply(function_, std::move(parameters));
  }

  void trace(detail::JitCall& call, const detail::ArgumentFor<Parameters>&... arguments) const {
    if constexpr (std::is_void_v<Result>) {
      invoke(call, arguments...);
      call.end_trace(nullptr);
    } else {
      const auto result = std::make_shared<Result>(invoke(call, arguments...));
      detail::walk(*result, [&](Tensor& tensor) {
        call.add_result(tensor);
        tensor = {};
      });
      call.end_trace(result);
    }
  }

  std::function<Result(Parameters...)> function_;
  std::shared_ptr<detail::JitState> state_;
};

template <class Signature>
Jit(std::function<Signature>, const JitOptions&) -> Jit<Signature>;

/// `function` must have declared parameter types, not `auto`.
template <class Function>
auto jit(Function function, const JitOptions& options = {}) {
  return Jit(std::function(std::move(function)), options);
}

}  // namespace frit
