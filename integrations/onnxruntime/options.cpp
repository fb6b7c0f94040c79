#include "options.hpp"

#include <charconv>

namespace frit::plugin {
namespace {

struct Option {
  std::string key, value;

  [[noreturn]] void refuse(const std::string& wanted) const {
    throw InputError(std::string(provider_name) + ": the option " + key + " must be " + wanted +
                     ", not '" + value + "'");
  }

  [[nodiscard]] bool flag() const {
    if (value == "1" || value == "true" || value == "True") return true;
    if (value == "0" || value == "false" || value == "False") return false;
    refuse("0 or 1");
  }

  [[nodiscard]] int number() const {
    int result = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), result);
    if (error != std::errc() || end != value.data() + value.size() || result < 0) refuse("a count");
    return result;
  }

  [[nodiscard]] DType precision() const {
    for (const DType dtype : {f64, f32, f16, bf16}) {
      if (value == frit::name_of(dtype)) return dtype;
    }
    refuse("f64, f32, tf32, f16 or bf16");
  }
};

/// ONNX Runtime keeps them among the session's entries, behind the provider's name.
std::vector<Option> options_in(const OrtSessionOptions* session) {
  constexpr std::string_view prefix = "ep.fritexecutionprovider.";
  const Owned<OrtKeyValuePairs> entries(get(ort().GetSessionOptionsConfigEntries, session),
                                        ort().ReleaseKeyValuePairs);
  const char *const *keys = nullptr, *const *values = nullptr;
  std::size_t total = 0;
  ort().GetKeyValuePairs(entries.get(), &keys, &values, &total);
  std::vector<Option> options;
  for (std::size_t i = 0; i < total; ++i) {
    if (std::string_view(keys[i]).starts_with(prefix))
      options.push_back({keys[i] + prefix.size(), values[i]});
  }
  return options;
}

}  // namespace

ModelOptions read_options(const OrtSessionOptions* session, const std::string& device) {
  ModelOptions options{.device = Device(device)};
  for (const Option& option : options_in(session)) {
    if (option.key == "threads") {
      options.device = Device(device, option.number());
    } else if (option.key == "precision") {
      options.tf32 = option.value == "tf32";
      if (!options.tf32) options.precision = option.precision();
    } else if (option.key == "weights") {
      if (option.value != "int8" && option.value != "int4") option.refuse("int8 or int4");
      options.weights = option.value;
    } else if (option.key == "fast_math") {
      options.fast_math = option.flag();
    } else if (option.key == "tune") {
      options.tune = option.flag();
    } else if (option.key == "winograd") {
      options.winograd = option.flag();
    } else {
      throw InputError(std::string(provider_name) + " has no option '" + option.key +
                       "'; it has threads, precision, weights, fast_math, tune and winograd");
    }
  }
  return options;
}

}  // namespace frit::plugin
