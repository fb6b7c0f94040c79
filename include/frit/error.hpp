#pragma once

#include <stdexcept>

namespace frit {

/// The base of every exception that frit throws.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The caller's mistake: a bad file, shape, dtype or option, or a device or compiler that is
/// absent.
class InputError : public Error {
 public:
  using Error::Error;
};

/// An index, a label or a length is out of range. The device remains usable.
class IndexError : public InputError {
 public:
  using InputError::InputError;
};

/// An allocation failed. The device and all existing tensors remain usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace frit
