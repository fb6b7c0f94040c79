#pragma once

#include "schedule/common/builder.hpp"

/// The arithmetic of a fast Fourier transform.
namespace frit::schedule {

struct Complex {
  ir::Expr real, imaginary;
};

Complex operator+(const Complex& a, const Complex& b);
Complex operator-(const Complex& a, const Complex& b);
Complex operator*(const Complex& a, const Complex& b);

/// `x` times a root of unity.
Complex turned(const Complex& x, int steps, int of);

/// The transform of a few numbers in registers.
std::vector<Complex> butterfly(Builder& builder, const std::vector<Complex>& samples);

/// Factors of `length`: as few as possible, and about equal. Only a prime exceeds `largest`.
std::vector<int> choose_radices(int length, int largest);

}  // namespace frit::schedule
