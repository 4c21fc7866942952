"""Derives the constants of the elementary functions and writes crates/core/src/math/coefficients.rs.

Run `python scripts/coefficients.py`. It needs mpmath, numpy and rustfmt.
"""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from mpmath import mp
from numpy.typing import NDArray

Real: TypeAlias = Any  # mpmath has no type annotations.

OUTPUT = Path(__file__).resolve().parent.parent / "crates/core/src/math/coefficients.rs"
NODES = 400
LAWSON_STEPS = 200

mp.prec = 256


@dataclass(frozen=True)
class Format:
    """A float format: its width, and the bits of its significand and exponent."""

    width: int
    precision: int
    exponent: int


FORMATS = (Format(32, 24, 8), Format(64, 53, 11))


@dataclass(frozen=True)
class Polynomial:
    """An approximation of `target` whose error, times `weight`, is the error of the final result."""

    name: str
    doc: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    intervals: tuple[tuple[Real, Real], tuple[Real, Real]]
    terms: tuple[int, int]


def rounded(value: Real, bits: int, mode: str = "n") -> Real:
    """`value` with `bits` significant bits: the nearest for mode "n", toward zero for "d"."""
    return mp.mpf(value, prec=bits, rounding=mode)


def orthonormal(columns: list[NDArray[Any]]) -> tuple[list[NDArray[Any]], list[Real]]:
    """Gram-Schmidt: the basis, and how much of each new vector its column holds."""
    basis: list[NDArray[Any]] = []
    lengths = []
    for column in columns:
        for vector in basis:
            column = column - vector * vector.dot(column)
        lengths.append(mp.sqrt(column.dot(column)))
        basis.append(column / lengths[-1])
    return basis, lengths


def minimax(basis: list[NDArray[Any]], target: NDArray[Any]) -> list[Real]:
    """The combination of `basis` with the least worst error.

    What least squares leaves over is small enough for Lawson's iteration to run in doubles.
    """
    projection = [vector.dot(target) for vector in basis]
    for vector, amount in zip(basis, projection, strict=True):
        target = target - vector * amount
    matrix, residual = np.array(basis, dtype=float).T, target.astype(float)
    emphasis = np.ones(len(residual))
    for _ in range(LAWSON_STEPS):
        root = np.sqrt(emphasis)
        correction = np.linalg.lstsq(matrix * root[:, None], residual * root, rcond=None)[0]
        emphasis *= np.abs(matrix @ correction - residual)
        emphasis = emphasis / emphasis.max() + 1e-12
    return [amount + float(extra) for amount, extra in zip(projection, correction, strict=True)]


def fit(polynomial: Polynomial, index: int) -> tuple[list[Real], Real]:
    """The coefficients for `FORMATS[index]`, lowest first, and the worst weighted error.

    They are rounded one at a time, and the higher ones fitted again to make up for it.
    """
    low, high = polynomial.intervals[index]
    nodes = [low + (high - low) * (1 - mp.cospi(mp.mpf(2 * i + 1) / (2 * NODES))) / 2 for i in range(NODES)]
    weights = np.array([abs(polynomial.weight(x)) for x in nodes])
    residual = weights * np.array([polynomial.target(x) for x in nodes])
    # Highest power first, so that each prefix of the basis spans the powers that are still free.
    columns = [weights * np.array(nodes) ** power for power in reversed(range(polynomial.terms[index]))]
    basis, lengths = orthonormal(columns)
    coefficients = []
    for last in reversed(range(len(columns))):
        amount = minimax(basis[: last + 1], residual)[last]
        coefficients.append(rounded(amount / lengths[last], FORMATS[index].precision))
        residual = residual - columns[last] * coefficients[-1]
    return coefficients, max(abs(residual))


def of_square(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """`function` of x, as a function of x^2."""
    return lambda square: function(mp.sqrt(square))


def both(low: Real, high: Real) -> tuple[tuple[Real, Real], tuple[Real, Real]]:
    """One interval for both widths."""
    return (mp.mpf(low), mp.mpf(high)), (mp.mpf(low), mp.mpf(high))


def polynomials() -> Iterator[Polynomial]:
    """Every approximation. Reduced arguments get a margin, as the quotient that reduces them is rounded."""
    exp_range = both(-0.3467, 0.3467)
    octant = (mp.pi / 4) ** 2
    trig_range = (mp.zero, octant * 1.025), (mp.zero, octant * 1.001)
    root = mp.sqrt(2)
    yield Polynomial(
        "EXP",
        "`e^r = 1 + r + r^2 P(r)` for `|r| <= ln(2) / 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.exp(r),
        exp_range,
        (5, 10),
    )
    yield Polynomial(
        "EXPM1",
        "`e^r - 1 = r + r^2 P(r)` for `|r| <= ln(2) / 2`.",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        exp_range,
        (6, 11),
    )
    yield Polynomial(
        "EXP2",
        "`2^r = 1 + r P(r)` for `|r| <= 1/2`.",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        both(-0.5, 0.5),
        (6, 11),
    )
    yield Polynomial(
        "LOG",
        "`ln(1 + f) = f + f^2 P(f)` for `sqrt(1/2) <= 1 + f <= sqrt(2)`.",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        both(1 / root - 1, root - 1),
        (9, 20),
    )
    yield Polynomial(
        "LOG1P",
        "`ln(1 + f) = f + f^2 P(f)` for `f` from 0 to 1.",
        lambda f: (mp.log1p(f) - f) / f**2,
        lambda f: f**2 / mp.log1p(f),
        both(0, 1),
        (9, 20),
    )
    yield Polynomial(
        "ATANH",
        "`2 atanh(u / 2) = u + u^3 / 12 + u^5 P(u^2)` for `|u| <= 6 - 4 sqrt(2)`.",
        of_square(lambda u: (2 * mp.atanh(u / 2) - u - u**3 / 12) / u**5),
        of_square(lambda u: u**5 / (2 * mp.atanh(u / 2))),
        both(0, (6 - 4 * root) ** 2),
        (3, 7),
    )
    yield Polynomial(
        "SIN",
        "`sin(r) = r - r^3 P(r^2)` for `|r| <= pi / 4`.",
        of_square(lambda r: (r - mp.sin(r)) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
        trig_range,
        (3, 6),
    )
    yield Polynomial(
        "COS",
        "`cos(r) = 1 + r^2 P(r^2)` for `|r| <= pi / 4`.",
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: r**2 / mp.cos(r)),
        trig_range,
        (4, 7),
    )
    yield Polynomial(
        "ATAN",
        "`atan(x) = x + x^3 P(x^2)` for `|x| <= 1`.",
        of_square(lambda x: (mp.atan(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.atan(x)),
        both(0, 1),
        (8, 19),
    )
    yield Polynomial(
        "ASIN",
        "`asin(x) = x + x^3 P(x^2)` for `|x| <= 1/2`.",
        of_square(lambda x: (mp.asin(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.asin(x)),
        both(0, 0.25),
        (5, 12),
    )
    yield Polynomial(
        "ERF",
        "`erf(x) = x + x P(x^2)` for `|x| <= 1`.",
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
        both(0, 1),
        (7, 12),
    )
    yield Polynomial(
        "LOG_ERFC",
        "`erf(1 + v) = 1 - e^P(v)` from 0 to where `erf` rounds to 1.",
        lambda v: mp.log(mp.erfc(1 + v)),
        # The floor keeps the error of the logarithm small, as the weight is only its first-order effect.
        lambda v: mp.erfc(1 + v) + 1e-14,
        ((mp.zero, mp.mpf(3)), (mp.zero, mp.mpf(5))),
        (7, 19),
    )
    yield from special_polynomials()


def special_polynomials() -> Iterator[Polynomial]:
    """Those of `erfc`, `gelu`, `erfinv`, `lgamma` and `digamma`."""

    def one(_: Real) -> Real:
        return mp.one

    def scaled_erfc(q: Real) -> Real:
        x = 3 * (1 + q) / (1 - q)
        return (1 + 2 * x) * mp.exp(x**2) * mp.erfc(x) - 1

    def normal_tail(q: Real) -> Real:
        x = 8 / (1 + q) - 4
        return (x + 4) * mp.exp(x**2 / 2) * mp.ncdf(-x)

    def erfinv_over(w: Real) -> Real:
        x = mp.sqrt(-mp.expm1(-w))
        return mp.erfinv(x) / x

    def stirling(x: Real) -> Real:
        return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x

    yield Polynomial(
        "SCALED_ERFC",
        "`(1 + 2x) e^(x^2) erfc(x) = 1 + P((x - 3) / (x + 3))` from 0 to where `erfc` rounds to 0.",
        scaled_erfc,
        one,
        ((-mp.one, mp.mpf(0.56)), (-mp.one, mp.mpf(0.805))),
        (11, 25),
    )
    yield Polynomial(
        "NORMAL_TAIL",
        "`(4 + x) e^(x^2 / 2) erfc(x / sqrt(2)) / 2 = P((4 - x) / (4 + x))` from 0 to where `gelu(-x)` is 0.",
        normal_tail,
        lambda q: 1 / normal_tail(q),
        ((mp.mpf(-0.575), mp.one), (mp.mpf(-0.813), mp.one)),
        (9, 22),
    )
    yield Polynomial(
        "ERFINV",
        "`erfinv(x) = x P(w - 2)` for `w = -ln(1 - x^2)` up to 5.",
        lambda v: erfinv_over(v + 2),
        lambda v: 1 / erfinv_over(v + 2),
        both(-2, 3),
        (10, 22),
    )
    yield Polynomial(
        "ERFINV_TAIL",
        "`erfinv(x) = x P(sqrt(w) - 3.5)` from there to the last float below 1.",
        lambda v: erfinv_over((v + 3.5) ** 2),
        lambda v: 1 / erfinv_over((v + 3.5) ** 2),
        ((mp.mpf(-1.27), mp.mpf(0.5)), (mp.mpf(-1.27), mp.mpf(2.51))),
        (10, 32),
    )
    yield Polynomial(
        "LGAMMA",
        "`lgamma(1 + f) = f (f - 1) P(f - 1)` for `f` from 0 to 2.",
        lambda v: mp.loggamma(2 + v) / (v * (v + 1)),
        one,
        both(-1, 1),
        (11, 26),
    )
    yield Polynomial(
        "STIRLING",
        "`lgamma(x) = (x - 1/2) ln(x) - x + ln(2 pi) / 2 + P(1 / x^2) / x` from 3 on.",
        of_square(lambda r: stirling(1 / r)),
        mp.sqrt,
        both(0, 1 / 9),
        (3, 10),
    )
    yield Polynomial(
        "DIGAMMA",
        "`digamma(x) = ln(x) - 1 / (2x) - P(1 / x^2) / x^2` from 8 on.",
        of_square(lambda r: (-mp.log(r) - r / 2 - mp.digamma(1 / r)) / r**2),
        lambda square: square,
        both(0, 1 / 64),
        (2, 6),
    )
    yield Polynomial(
        "COTANGENT",
        "`pi cot(pi f) = 1 / f - f P(f^2)` for `|f| <= 1/2`.",
        of_square(lambda f: (1 / f - mp.pi * mp.cot(mp.pi * f)) / f),
        mp.sqrt,
        both(0, 0.25),
        (7, 15),
    )


def split(value: Real, fmt: Format, first_bits: int, count: int) -> list[Real]:
    """`value` as a sum of floats. The first is cut toward zero, so that the second has its sign."""
    parts = [rounded(value, first_bits, "d")]
    while len(parts) < count:
        parts.append(rounded(value - sum(parts), fmt.precision))
    return parts


def inverse_tau_words(fmt: Format) -> list[int]:
    """Enough words of `2^-16 / (2 pi)` for a window of four at any exponent."""
    count = 2 ** (fmt.exponent - 1) // fmt.width + 3
    with mp.workprec(count * fmt.width + 64):
        bits = int(mp.ldexp(1 / (2 * mp.pi), count * fmt.width - 16))
    return [(bits >> (fmt.width * place)) % 2**fmt.width for place in reversed(range(count))]


def floats(values: list[Real]) -> str:
    """Rust literals that convert to either width exactly."""
    return "[" + ", ".join(repr(float(value)) for value in values) + "]"


def constant(name: str, doc: str, rust_type: str, values: list[str]) -> str:
    """An associated constant with a value for each width."""
    return f"/// {doc}\nconst {name}: {rust_type} = if Self::BITS == 32 {{ {values[0]} }} else {{ {values[1]} }};\n"


def constants() -> Iterator[str]:
    """The items of the trait."""
    short = "The first part's product with any exponent is exact."
    for name, doc, value, count, is_short in [
        ("LN_2", f"`ln(2)` as a sum. {short}", mp.log(2), 2, True),
        ("LOG10_2", f"`log10(2)` as a sum. {short}", mp.log10(2), 2, True),
        ("LOG2_E", "`log2(e)` as a sum.", 1 / mp.log(2), 2, False),
        ("LOG10_E", "`log10(e)` as a sum.", 1 / mp.log(10), 2, False),
        ("TWELFTH", "`1 / 12` as a sum.", mp.one / 12, 2, False),
        ("HALF_PI", "`pi / 2` as a sum.", mp.pi / 2, 3, False),
    ]:
        parts = [split(value, fmt, fmt.precision - is_short * (fmt.exponent + 1), count) for fmt in FORMATS]
        yield constant(name, doc, f"[f64; {count}]", [floats(part) for part in parts])
    words = ["&[" + ", ".join(f"{word:#_x}" for word in inverse_tau_words(fmt)) + "]" for fmt in FORMATS]
    yield constant("INVERSE_TAU", "The bits of `2^-16 / (2 pi)`, a lane's width at a time.", "&[u64]", words)
    for polynomial in polynomials():
        fits = [fit(polynomial, index) for index in range(len(FORMATS))]
        errors = " and ".join(f"2^{float(mp.log(error, 2)):.1f}" for _, error in fits)
        doc = f"{polynomial.doc} Errors {errors}."
        yield constant(polynomial.name, doc, "&[f64]", ["&" + floats(values) for values, _ in fits])


def main() -> None:
    """Writes and formats the Rust file."""
    items = "\n".join(constants())
    OUTPUT.write_text(
        "//! The coefficients of the elementary functions. Written by `scripts/coefficients.py`. Change that, not this.\n\n"
        '#![allow(clippy::approx_constant, reason = "derived, and rounded on purpose")]\n\n'
        "use crate::lanes::Float;\n\n"
        "/// Constants for `f32` and for `f64`. A polynomial `P` starts with its constant term.\n"
        f"pub(super) trait Coefficients: Float {{\n{items}}}\n\n"
        "impl<T: Float> Coefficients for T {}\n"
    )
    subprocess.run(["rustfmt", "--edition", "2024", str(OUTPUT)], check=True)


if __name__ == "__main__":
    main()
