"""Seeded random calls, which show the speed of shapes, dtypes and layouts that nobody tuned for."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterator

from wire import Json, is_tensor, row_major
from workloads import Workload, call, tensor

CALLS_PER_GROUP = 20
FLOAT_WEIGHTS = {"f32": 4, "bf16": 2, "f16": 1, "f64": 1}
INTEGER_WEIGHTS = {"u8": 1, "i16": 1, "i32": 1, "i64": 1}


def draw_shape(rng: random.Random, most: int) -> list[int]:
    """Up to four dims with an eighth to all of `most` elements. One is long, and half of the others are powers of two."""
    left = int(most * 2 ** rng.uniform(-3, 0))
    shape = []
    for _ in range(rng.randrange(4)):
        bits = rng.uniform(1, min(12, math.log2(left) - 1)) if left > 4 else 0
        shape.append(2 ** int(bits) if rng.random() < 0.5 else int(2**bits))
        left //= shape[-1]
    return [left, *shape] if rng.random() < 0.7 else [*shape, left]


def draw_dtype(rng: random.Random, integers: bool = False) -> str:
    weights = FLOAT_WEIGHTS | INTEGER_WEIGHTS if integers else FLOAT_WEIGHTS
    return rng.choices(list(weights), list(weights.values()))[0]


def draw_tensor(rng: random.Random, shape: list[int], dtype: str) -> Json:
    """Most are contiguous. The others have two dims swapped in memory, or are a window of a wider tensor."""
    strides, chance = row_major(shape), rng.random()
    if chance < 0.15 and len(shape) > 1:
        stored, (a, b) = list(shape), rng.sample(range(len(shape)), 2)
        stored[a], stored[b] = stored[b], stored[a]
        strides = row_major(stored)
        strides[a], strides[b] = strides[b], strides[a]
    elif chance < 0.25:
        strides = row_major([*shape[:-1], shape[-1] + rng.randint(1, 8)])
    return tensor(*shape, dtype=dtype, strides=strides, span=(1, 100) if dtype in INTEGER_WEIGHTS else (0.25, 2))


def one_operand(rng: random.Random, shape: list[int], _: int) -> Json:
    x = draw_tensor(rng, shape, draw_dtype(rng))
    if rng.random() < 0.2:
        return call("pow", x, rng.choice([-2, -1, -0.5, 2, 3, 2.2]))
    return call(rng.choice(["neg", "sqrt", "reciprocal", "exp", "log", "log1p", "sin", "tanh", "sigmoid", "gelu"]), x)


def two_operands(rng: random.Random, shape: list[int], _: int) -> Json:
    dtype, narrowed = draw_dtype(rng, True), [length if rng.random() < 0.6 else 1 for length in shape]
    op = rng.choice(["add", "sub", "mul", "div", "minimum", "ge", "remainder"])
    return call(op, draw_tensor(rng, shape, dtype), draw_tensor(rng, narrowed, dtype))


def copies(rng: random.Random, shape: list[int], dim: int) -> Json:
    x, op = draw_tensor(rng, shape, draw_dtype(rng, True)), rng.choice(["cast", "cast", "cat", "stack"])
    return call(op, x, dtype=draw_dtype(rng, True)) if op == "cast" else call(op, [x] * rng.randint(2, 4), dim=dim)


def reductions(rng: random.Random, shape: list[int], dim: int) -> Json:
    op = rng.choice(["sum", "amin", "argmax", "mean", "std", "norm", "logsumexp"])
    x = draw_tensor(rng, shape, draw_dtype(rng, op in ("sum", "amin", "argmax")))
    return call(op, x, dim=dim if op == "argmax" else sorted({dim, rng.choice([dim, dim, 0])}))


def gathers(rng: random.Random, shape: list[int], dim: int) -> Json:
    op, x = rng.choice(["index_select", "gather"]), draw_tensor(rng, shape, draw_dtype(rng, True))
    return call(op, x, tensor(*(shape if op == "gather" else [shape[dim]]), dtype="i64", span=(0, shape[dim])), dim=dim)


def rows(rng: random.Random, shape: list[int], dim: int) -> Json:
    op, x = rng.choice(["softmax", "log_softmax", "cumsum", "sort", "topk"]), draw_tensor(rng, shape, draw_dtype(rng))
    return call(op, x, dim=dim, k=min(shape[dim], 8)) if op == "topk" else call(op, x, dim=dim)


GROUPS: list[Callable[[random.Random, list[int], int], Json]] = [
    one_operand, two_operands, copies, reductions, gathers, rows,
]  # fmt: skip


def describe(value: Json) -> str:
    """A short text for a request or a part of one. A tensor that is not contiguous shows its strides."""
    if is_tensor(value):
        strides = "" if value["strides"] == row_major(value["shape"]) else f" by {value['strides']}"
        return f"{value['dtype']}{value['shape']}{strides}"
    if isinstance(value, dict):
        return " ".join(describe(part) for key, part in value.items() if key != "time")
    if isinstance(value, list) and not isinstance(value[0], int):
        return " ".join(map(describe, value))
    return str(value)


def sweep(side: int, seed: int) -> Iterator[Workload]:
    rng = random.Random(seed)
    for group in GROUPS:
        for _ in range(CALLS_PER_GROUP):
            shape = draw_shape(rng, side * side)
            request = group(rng, shape, rng.choice([len(shape) - 1, rng.randrange(len(shape))]))
            yield group.__name__, describe(request), request
