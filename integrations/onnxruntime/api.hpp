#pragma once

#include <onnxruntime_c_api.h>

#include <frit/error.hpp>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

/// frit as a plugin execution provider of ONNX Runtime.
namespace frit::plugin {

constexpr const char* provider_name = "FritExecutionProvider";
/// The release 1.N whose interface the plugin implements. Later releases keep serving it.
constexpr std::uint32_t oldest_release = 23;

/// The ONNX Runtime that loaded the plugin.
struct Host {
  const OrtApi* api = nullptr;
  const OrtEpApi* providers = nullptr;
  std::uint32_t release = 0, patch = 0;  ///< of its version, 1.RELEASE.PATCH

  [[nodiscard]] bool is_at_least(std::uint32_t wanted, std::uint32_t wanted_patch = 0) const {
    return release > wanted || (release == wanted && patch >= wanted_patch);
  }
};
inline Host host;

inline const OrtApi& ort() { return *host.api; }

/// Throws the failure of a call of ONNX Runtime.
inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = ort().GetErrorMessage(status);
  ort().ReleaseStatus(status);
  throw Error(message);
}

/// Runs the body of a function that ONNX Runtime calls, and gives what it throws as a status.
template <class Body>
OrtStatus* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const InputError& error) {
    return ort().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    // Not ORT_EP_FAIL, after which ONNX Runtime's Python package runs again without the provider.
    return ort().CreateStatus(ORT_FAIL, error.what());
  }
}

/// What a function gives through its second parameter.
template <class Subject, class Result>
Result get(OrtStatus* (*function)(Subject*, Result*), std::type_identity_t<Subject>* subject) {
  Result result{};
  check(function(subject, &result));
  return result;
}

/// What a pair of functions counts and lists.
template <class Subject, class Entry>
std::vector<Entry> list(OrtStatus* (*count)(const Subject*, std::size_t*),
                        OrtStatus* (*fill)(const Subject*, Entry*, std::size_t),
                        const Subject* subject) {
  std::vector<Entry> entries(get(count, subject));
  if (!entries.empty()) check(fill(subject, entries.data(), entries.size()));
  return entries;
}

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace frit::plugin
