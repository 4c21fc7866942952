"""Checks that polyop reads what NumPy and the Python `safetensors` write, and that they read what polyop writes.

Run `python scripts/exchange_files.py target/release/polyop`.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

Arrays = dict[str, NDArray[Any]]

CODES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]


def samples(codes: list[str]) -> Arrays:
    """Each dtype in each byte order and layout, and without elements or dims."""
    values = np.arange(24).reshape(2, 3, 4)
    arrays: Arrays = {}
    for code in codes:
        x = np.array(values * (1 - 2j) if code.startswith("c") else values, code)
        swapped = x.astype(x.dtype.newbyteorder(">"))
        kinds = {"plain": x, "fortran": np.asfortranarray(swapped), "empty": x[:, :0], "0-dim": swapped[1, 1, 1, ...]}
        arrays |= {f"{x.dtype} {kind}": array for kind, array in kinds.items()}
    return arrays


def written(folder: Path) -> Iterator[tuple[Path, Arrays, str]]:
    """Files, their arrays, and an extension to convert each to."""
    everything, shared = samples(CODES), samples(CODES[:-1])
    np.savez(folder / "stored.npz", allow_pickle=False, **everything)
    yield folder / "stored.npz", everything, ".npz"
    np.savez_compressed(folder / "compressed.npz", allow_pickle=False, **shared)
    yield folder / "compressed.npz", shared, ".safetensors"
    native = {name: x.astype(x.dtype.newbyteorder("="), order="C") for name, x in shared.items()}
    save_file(native, folder / "model.safetensors", metadata={"format": "np"})
    yield from ((folder / "model.safetensors", shared, extension) for extension in (".npz", ".safetensors"))
    for version, extension in [(1, ".npy"), (2, ".npz"), (3, ".safetensors")]:
        with (folder / "out.npy").open("wb") as file:
            np.lib.format.write_array(file, shared["float32 fortran"], (version, 0))
        yield folder / "out.npy", {"out": shared["float32 fortran"]}, extension


def read(path: Path) -> Arrays:
    """The arrays of a file, by Python's own reader."""
    if path.suffix == ".safetensors":
        return dict(load_file(path))
    return dict(np.load(path)) if path.suffix == ".npz" else {"out": np.load(path)}


def main() -> None:
    """Has polyop convert each file, and compares what comes out with what went in."""
    with tempfile.TemporaryDirectory() as folder:
        for path, want, extension in written(Path(folder)):
            converted = path.with_name("converted" + extension)
            subprocess.run([sys.argv[1], "convert", path, converted], check=True)
            got = read(converted)
            assert got.keys() == want.keys()
            for name, x in want.items():
                np.testing.assert_array_equal(got[name], x.astype(x.dtype.newbyteorder("=")), name, strict=True)
            if path.suffix == extension == ".safetensors":
                opened: Any = safe_open(converted, "np")
                assert opened.metadata() == {"format": "np"}
            print(f"{path.name} to {extension}: {len(got)} arrays agree")


if __name__ == "__main__":
    main()
