"""Measures the errors of the special functions and the activations against mpmath, and checks their bounds.

Run `python scripts/special_errors.py target/release/polyop [SAMPLES]`. It needs mpmath and numpy.
"""

import base64
import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from mpmath import mp
from numpy.typing import NDArray

Real: TypeAlias = Any  # mpmath has no type annotations.

mp.prec = 160


@dataclass(frozen=True)
class Function:
    """An op, its exact value, its bound in ULP, and how to make its arguments from any floats."""

    name: str
    exact: Callable[..., Real]
    bound: float
    domain: Callable[[NDArray[Any]], NDArray[Any]] = lambda x: x
    arity: int = 1
    floor: float = 0  # A result below this counts as this.
    allowance: Callable[..., Real] = lambda *_: 0  # So many ULP at these arguments do not count.


def within(limit: float) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Folds the arguments into the range beyond which the result is a limit."""
    return lambda x: np.fmod(x, limit)


def below_one(x: NDArray[Any]) -> NDArray[Any]:
    """Keeps small arguments, and brings the others close to 1."""
    return np.where(abs(x) < 1, x, np.sign(x) * (1 - 2.0 ** -np.fmod(abs(x), np.finfo(x.dtype).nmant)))


def off_poles(x: NDArray[Any]) -> NDArray[Any]:
    """Moves the negative integers to their neighbours, or to the positive side."""
    moved = np.where((x <= 0) & (x == np.floor(x)), np.nextafter(x, x.dtype.type(1)), x)
    return np.where(moved == np.floor(moved), abs(moved), moved)


def gate(x: Real) -> Real:
    """`gelu_tanh` is `x` times the sigmoid of this."""
    return mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)


FUNCTIONS = [
    Function("erfc", mp.erfc, 4, within(28)),
    Function("erfinv", mp.erfinv, 4, below_one),
    Function("asinh", mp.asinh, 4),
    Function("acosh", mp.acosh, 4, lambda x: 1 + abs(x)),
    Function("atanh", mp.atanh, 4, below_one),
    Function("lgamma", lambda x: mp.loggamma(x).real, 32, off_poles, floor=1),
    Function(
        "digamma",
        lambda x: mp.psi(0, x) if x > 0 else mp.psi(0, 1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x),
        32,
        off_poles,
        floor=1,
    ),
    Function("silu", lambda x: x / (1 + mp.exp(-x)), 4, within(760)),
    Function("gelu", lambda x: x * mp.ncdf(x), 16, within(39)),
    Function("gelu_tanh", lambda x: x / (1 + mp.exp(-gate(x))), 4, within(23), allowance=lambda x: max(0, -5 * gate(x))),
    Function("softplus", lambda x: mp.log1p(mp.exp(x)), 4, within(760)),
    Function("logaddexp", lambda a, b: mp.log(mp.exp(a) + mp.exp(b)), 4, within(1000), arity=2, floor=1),
    Function("xlogy", lambda x, y: x * mp.log(y), 4, abs, arity=2),
]


def arguments(rng: np.random.Generator, dtype: type[np.floating[Any]], count: int) -> NDArray[Any]:
    """Floats of every size, many of them moderate, and some integers."""
    info = np.finfo(dtype)
    sizes = [2 ** rng.uniform(info.minexp - info.nmant + 1, info.maxexp - 1, count), 2 ** rng.uniform(-8, 24, count)]
    sizes += [rng.uniform(0, top, count) for top in (1, 3, 12, 120)] + [np.ceil(rng.uniform(0, 30, count))]
    size = rng.choice(np.concatenate(sizes), count, replace=False)
    return np.array(size * rng.choice([-1, 1], count), dtype)


def worst(polyop: str, function: Function, dtype: type[np.floating[Any]], count: int) -> tuple[float, list[float]]:
    """The greatest error in ULP, and its arguments."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    columns = [function.domain(arguments(rng, dtype, count)).astype(dtype) for _ in range(function.arity)]
    tensors = [
        {"dtype": f"f{info.bits}", "shape": [count], "data": base64.b64encode(x.tobytes()).decode()} for x in columns
    ]
    request = json.dumps({"op": function.name, "args": tensors})
    reply = subprocess.run(
        [polyop, "eval", "--device", "cpu"], input=request, capture_output=True, text=True, check=True
    )
    results = np.frombuffer(base64.b64decode(json.loads(reply.stdout)["results"][0]["data"]), dtype)

    def error(got: float, given: list[float]) -> float:
        want = function.exact(*map(mp.mpf, given))
        if abs(want) > float(info.max):
            return 0 if got * mp.sign(want) >= float(info.max) else np.inf
        exponent = mp.floor(mp.log(max(abs(want), function.floor, float(info.tiny)), 2))
        ulps = abs(got - want) / mp.ldexp(1, int(exponent) - info.nmant)
        return np.inf if np.isnan(got) else float(ulps - function.allowance(*given))

    rows = np.stack(columns, axis=1).tolist()
    return max((error(got, given), given) for got, given in zip(results.tolist(), rows, strict=True))


def main() -> int:
    """Prints a line for each function and width, and fails if one is beyond its bound."""
    failures = 0
    for function in FUNCTIONS:
        for dtype in (np.float32, np.float64):
            error, given = worst(sys.argv[1], function, dtype, int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
            print(
                f"{function.name} {dtype.__name__}: {error:.2f} ULP of at most {function.bound}, at {given}", flush=True
            )
            failures += error > function.bound
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
