"""Prints the polynomials of src/passes/loop/fused_*.cpp, and the error of each. It needs mpmath.

Each is a weighted least-squares fit at Chebyshev's nodes. Its coefficients are rounded one at a
time, from the constant term up, so that the later ones make up for the rounding of the earlier.
"""

from collections.abc import Callable
from typing import Any

import mpmath as mp

Curve = Callable[[Any], Any]
NODES = 200


def fit(
    name: str, curve: Curve, weight: Curve, low: float, high: float, terms: int, bits: int = 53
) -> None:
    """`weight` turns an error of the polynomial into the relative error of the function."""
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    points = [low + (mp.mpf(high) - low) * (1 + mp.cos(angle)) / 2 for angle in angles]
    columns = [[weight(x) * x**n for x in points] for n in range(terms)]
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    rest = [weight(x) * curve(x) for x in points]
    coefficients = []
    for n in range(terms):
        best = mp.lu_solve(gram[n:, n:], [mp.fdot(column, rest) for column in columns[n:]])[0]
        with mp.workprec(bits):
            coefficients.append(+best)
        rest = [left - coefficients[n] * term for left, term in zip(rest, columns[n], strict=True)]
    print(f"{name}: 2^{float(mp.log(max(map(abs, rest)), 2)):.1f}")
    digits = [repr(float(c)) if bits == 53 else f"{float(c):.9g}" for c in coefficients]
    print("  {" + ", ".join(digits) + "}")


def of_root(curve: Curve) -> Curve:
    return lambda z: curve(mp.sqrt(z))


def main() -> None:
    mp.mp.prec = 400
    for bits, exp_terms, log_terms in ((53, 11, 7), (24, 6, 3)):
        fit("exp", lambda r: (mp.expm1(r) - r) / r**2, abs, -0.348, 0.348, exp_terms, bits)
        log = of_root(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5)
        fit("log for powers", log, lambda z: z**2, 0, 0.1178, log_terms, bits)
    fit("log", of_root(lambda s: (2 * mp.atanh(s) - 2 * s) / s**3), abs, 0, 0.02945, 7)
    fit("erf below 1", of_root(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, 1, 13)
    fit("erf above 1", lambda t: mp.log(mp.erfc(t + 1)), lambda t: mp.erfc(t + 1) + 1e-13, 0, 5, 19)
    sine = of_root(lambda r: (mp.sin(r) - r) / r**3)
    cosine = of_root(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4)
    for bits, end, sine_terms, cosine_terms in ((53, 0.6175, 7, 6), (24, 0.72, 3, 3)):
        fit("sin", sine, abs, 0, end, sine_terms, bits)
        fit("cos", cosine, lambda z: z**2, 0, end, cosine_terms, bits)
    fit("atan", of_root(lambda t: (mp.atan(t) - t) / t**3), abs, 0, 0.25, 13)


if __name__ == "__main__":
    main()
