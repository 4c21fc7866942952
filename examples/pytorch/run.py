"""Runs the op of lib.rs on PyTorch's tensors, and checks it against PyTorch."""

import argparse
import ctypes
from ctypes import c_bool, c_char_p, c_double, c_int, c_void_p, py_object
from pathlib import Path

import torch
from torch.utils.dlpack import from_dlpack

# A capsule keeps the address of its name, so these must live as long as the module.
FRESH = b"dltensor_versioned"
USED = b"used_dltensor_versioned"

new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
open_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
rename_capsule = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)


def lend(x: torch.Tensor) -> int:
    """The address of a DLPack tensor for `x`, which the receiver must free."""
    # With -1 PyTorch orders nothing: the library is given the stream, and does that.
    capsule = x.__dlpack__(stream=-1, max_version=(1, 0))
    address: int = open_capsule(capsule, FRESH)
    rename_capsule(capsule, USED)
    return address


def stream_of(x: torch.Tensor) -> int:
    """The CUDA stream on which PyTorch works on `x`."""
    return torch.cuda.current_stream(x.device).cuda_stream if x.is_cuda else 0


class Library:
    """The functions of lib.rs."""

    def __init__(self, path: Path) -> None:
        self.c = ctypes.CDLL(str(path.resolve()))
        self.c.example_swish_.argtypes = [c_void_p, c_double, c_void_p]
        self.c.example_swish_.restype = c_bool
        self.c.example_swish.argtypes = [c_void_p, c_double, c_void_p]
        self.c.example_swish.restype = c_void_p
        self.c.example_last_error.restype = c_char_p

    def swish_(self, x: torch.Tensor, beta: float) -> None:
        """Overwrites `x`."""
        if not self.c.example_swish_(lend(x), beta, stream_of(x)):
            raise ValueError(self.c.example_last_error().decode())

    def swish(self, x: torch.Tensor, beta: float) -> torch.Tensor:
        """A new tensor, in memory that polyop allocated."""
        address = self.c.example_swish(lend(x), beta, stream_of(x))
        if address is None:
            raise ValueError(self.c.example_last_error().decode())
        return from_dlpack(new_capsule(address, FRESH, None))


def expected(x: torch.Tensor, beta: float) -> torch.Tensor:
    return (x.double() * torch.sigmoid(beta * x.double())).to(x.dtype)


def check_values(library: Library, device: torch.device) -> None:
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        x = torch.randn(300, 200, dtype=dtype, device=device)
        torch.testing.assert_close(library.swish(x.T, 1.7), expected(x.T, 1.7))

        # Only every other column changes, in PyTorch's own memory.
        wanted = x.clone()
        wanted[:, 1::2] = expected(x[:, 1::2], 1.7)
        library.swish_(x[:, 1::2], 1.7)
        torch.testing.assert_close(x, wanted)
        print(f"{dtype} on {x.device}: in place and new tensors agree with PyTorch")


def check_error(library: Library, device: torch.device) -> None:
    try:
        library.swish_(torch.ones(3, dtype=torch.int32, device=device), 1.0)
    except ValueError as error:
        print(f"integers in place are refused: {error}")
    else:
        raise AssertionError("a float result was written to integers")


def check_order(library: Library, device: torch.device) -> None:
    """On a busy stream, with each tensor dropped while kernels still need it."""
    side = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    with torch.cuda.stream(side):
        start = torch.randn(1 << 24, device=device)
        ours, theirs = start.clone(), start.clone()
        for _ in range(20):
            ours = library.swish(ours + 0.25, 1.0)
            library.swish_(ours, 2.0)
        for _ in range(20):
            theirs = expected(expected(theirs + 0.25, 1.0), 2.0)
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
    print("calls on a side stream stay in order")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="libpytorch.so, as cargo built it")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    library, device = Library(arguments.library), torch.device(arguments.device)

    torch.manual_seed(0)
    check_values(library, device)
    check_error(library, device)
    if device.type == "cuda":
        check_order(library, device)


if __name__ == "__main__":
    main()
