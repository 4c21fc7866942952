#!/usr/bin/env python3
"""PyTorch behind the protocol of docs/cli.md: the peer in a race."""

from __future__ import annotations

import argparse
import base64
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from wire import Json, is_tensor

DTYPES = {
    "bool": torch.bool, "u8": torch.uint8, "i8": torch.int8, "i16": torch.int16,
    "u16": torch.uint16, "u32": torch.uint32, "u64": torch.uint64,
    "i32": torch.int32, "i64": torch.int64, "f16": torch.float16, "bf16": torch.bfloat16,
    "f32": torch.float32, "f64": torch.float64, "c64": torch.complex64, "c128": torch.complex128,
}  # fmt: skip
NAMES = {dtype: name for name, dtype in DTYPES.items()}


def decode_tensor(spec: Json, device: str) -> torch.Tensor:
    dtype = DTYPES[spec["dtype"]]
    if "data" in spec:
        raw = bytearray(base64.b64decode(spec["data"]))
        flat = (torch.frombuffer(raw, dtype=dtype) if raw else torch.empty(0, dtype=dtype)).clone().to(device)
    elif dtype.is_floating_point or dtype.is_complex:
        flat = torch.empty(spec["len"], dtype=dtype, device=device).uniform_(*spec["uniform"])
    else:
        flat = torch.randint(*spec["uniform"], (spec["len"],), device=device).to(dtype)
    # PyTorch has no negative strides: read the view forwards, then flip a copy.
    backwards = [axis for axis, stride in enumerate(spec["strides"]) if stride < 0]
    offset = spec["offset"] + sum(spec["strides"][a] * (spec["shape"][a] - 1) for a in backwards)
    view = flat.as_strided(spec["shape"], [abs(stride) for stride in spec["strides"]], offset)
    return view.flip(backwards) if backwards else view


def decode(value: Json, device: str) -> Any:
    if is_tensor(value):
        return decode_tensor(value, device)
    if isinstance(value, list):
        return [decode(item, device) for item in value]
    if isinstance(value, dict):
        return float(value["float"]) if "float" in value else complex(*map(float, value["complex"]))
    return DTYPES.get(value, value) if isinstance(value, str) else value


def encode(value: Any) -> Json:
    if isinstance(value, torch.Tensor):
        value = value.detach().resolve_conj().resolve_neg()
        raw = torch.empty(0, dtype=torch.uint8, device=value.device).set_(value.untyped_storage())
        if value.dtype == torch.bool:
            raw = raw.clamp(max=1)  # bytes outside the view may be uninitialised
        return {
            "dtype": NAMES[value.dtype], "shape": list(value.shape), "strides": list(value.stride()),
            "offset": value.storage_offset(), "data": base64.b64encode(raw.cpu().numpy()).decode(),
        }  # fmt: skip
    if isinstance(value, (list, tuple)):
        return [encode(item) for item in value]
    if isinstance(value, float):
        return {"float": repr(value)}
    if isinstance(value, complex):
        return {"complex": [repr(value.real), repr(value.imag)]}
    return NAMES[value] if isinstance(value, torch.dtype) else value


def fused_adamw(args: list[Any], options: dict[str, Any]) -> Callable[[], Any]:
    params, means, squares, grads = args
    steps = [torch.tensor(float(options["step"]), device=p.device) for p in params]
    rates = {name: value for name, value in options.items() if name != "step"}
    return lambda: torch._fused_adamw_(
        params, grads, means, squares, [], steps, **rates, amsgrad=False, maximize=False
    )


def function(op: str, device: str) -> Callable[..., Any]:
    renamed: dict[str, Callable[..., Any]] = {
        "norm": lambda x, p=2, **rest: torch.linalg.vector_norm(x, p, **rest),
        "foreach_norm": lambda xs, p=2: torch._foreach_norm(xs, p),
        "cross": torch.linalg.cross,
        "prod": lambda x, dim=None, **rest: torch.prod(x, *(dim or []), **rest),
        "index_select": lambda x, index, dim: torch.index_select(x, dim, index),
        "gather": lambda x, index, dim: torch.gather(x, dim, index),
        "layer_norm": lambda x, w, b, normalized_shape, eps: torch.layer_norm(x, normalized_shape, w, b, eps),
        "rms_norm": lambda x, w, normalized_shape, eps: torch.rms_norm(x, normalized_shape, w, eps),
        "index_add_": lambda x, index, source, dim: x.index_add_(dim, index, source),
        "scatter_add_": lambda x, index, source, dim: x.scatter_add_(dim, index, source),
        "sort": lambda x, dim: torch.sort(x, dim=dim, stable=True),
        **{name: getattr(torch.nn.functional, name) for name in ("gelu", "linear", "silu", "softplus")},
        "conj": torch.conj_physical,
        "cast": lambda x, dtype: x.to(dtype, copy=True),
        "contiguous": torch.Tensor.contiguous,
        "rand": lambda shape, dtype, seed: torch.rand(shape, dtype=dtype, device=device),
        "randn": lambda shape, dtype, seed: torch.randn(shape, dtype=dtype, device=device),
    }
    if op in renamed:
        return renamed[op]
    owner, name = (torch, "_" + op) if op.startswith("foreach_") else (torch.Tensor if op.endswith("_") else torch, op)
    found: Callable[..., Any] = getattr(owner, name)
    return found


def bind(request: Json, device: str, compiled: bool = False) -> tuple[Callable[[], Any], list[Any]]:
    args = decode(request["args"], device)
    options = {name: decode(value, device) for name, value in request.get("options", {}).items()}
    if request["op"] == "foreach_adamw_":
        return fused_adamw(args, options), args
    call = function(request["op"], device)
    if compiled:
        torch.compiler.reset()
        eager = call
        call = torch.compile(lambda *a, **k: eager(*a, **k), dynamic=False)
    return lambda: call(*args, **options), args


def run(request: Json, device: str = "cpu") -> list[torch.Tensor]:
    call, args = bind(request, device)
    result = call()
    if request["op"].endswith("_"):
        result = args[0]
    return [result] if isinstance(result, torch.Tensor) else list(result)


def seconds_per_call(call: Callable[[], Any], device: str) -> float:
    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device != "cpu":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    batch(2)
    calls = max(1, round(0.01 / batch(2)))
    return statistics.median(batch(calls) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true", help="time through torch.compile")
    flags = parser.parse_args()
    for line in sys.stdin:
        request = json.loads(line)
        reply: dict[str, Json]
        try:
            if request.get("time"):
                call, _ = bind(request, flags.device, flags.compile)
                reply = {"seconds": seconds_per_call(call, flags.device)}
            else:
                reply = {"results": encode(run(request, flags.device))}
        except Exception as error:  # noqa: BLE001 - any failure is a reply
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
