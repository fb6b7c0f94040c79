#pragma once

#include "amd/port.hpp"

namespace simulator::amd {

/// What registers and shared memory hold before they are written: a NaN, and no valid address.
constexpr u32 poison = 0xfffdfffd;

/// Thrown on a queue's thread when the queue is destroyed.
struct Stopped {};

/// The registers of one dispatch.
struct Launch {
  u64 entry = 0;
  u32 rsrc1 = 0, rsrc2 = 0;
  bool wave32 = false;
  std::array<u32, 3> block{};
  std::array<u64, 3> threads{};
  std::array<u32, 16> user_data{};
  u64 scratch = 0;
  u32 tmpring_size = 0;
};

/// Interprets RDNA3 machine code, one group after another.
class Shader {
 public:
  Shader(Port& port, const std::atomic<bool>& is_stopping);
  ~Shader();
  Shader(const Shader&) = delete;
  Shader& operator=(const Shader&) = delete;

  void run(const Launch& launch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace simulator::amd
