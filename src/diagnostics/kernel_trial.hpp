#pragma once

#include <frit/frit.hpp>

/// Launches of a user's OpenCL kernel on arguments that are made for the purpose.
namespace frit::diagnostics {

/// One argument of the kernel, and how to make it.
struct TrialArgument {
  enum class Kind : std::uint8_t { number, buffer, image, local };

  std::string name;
  Kind kind = Kind::buffer;
  DType dtype = f32;
  /// A buffer's shape, which is empty for a null pointer, or an image's as [height, width, 4].
  Shape shape;
  /// The bits of a number, the bytes of local memory, or the least pitch of an image.
  std::int64_t number = 0;
};

class KernelTrial {
 public:
  /// Builds the file, which holds source or the driver's binary. With no `name`, it must have one
  /// kernel. Buffers and images start with `contents`, by name, or else with seeded random values.
  KernelTrial(const Device& device, const std::string& path, const std::string& name,
              const std::string& options, const std::vector<TrialArgument>& arguments,
              const NamedTensors& contents);
  ~KernelTrial();
  KernelTrial(const KernelTrial&) = delete;
  KernelTrial& operator=(const KernelTrial&) = delete;

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] double compile_seconds() const;
  [[nodiscard]] std::string binary() const;
  /// The bytes between the rows of each image, which may be more than was asked for.
  [[nodiscard]] std::vector<std::pair<std::string, std::int64_t>> pitches() const;

  /// Fills the arguments afresh, launches once, and gives the buffers and images on the host. With
  /// no `local` the driver chooses.
  NamedTensors run(const Shape& global, const Shape& local);
  /// Repeats that launch, and gives the time between its device events.
  double time();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace frit::diagnostics
