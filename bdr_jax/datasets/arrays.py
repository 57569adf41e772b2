"""A folder of `.npy` files that grow along their first axis."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy


class ArrayFolder:
    """The array `a/b` is the file `a/b.npy`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.listing: dict[str, dict[str, Any]] = {}  # The dtype and shape of each, so far.

    def append(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, rows in arrays.items():
            path = self._folder / f"{name}.npy"
            if name not in self.listing:
                self.listing[name] = {"dtype": rows.dtype.name, "shape": [0, *rows.shape[1:]]}
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            shape = self.listing[name]["shape"]
            shape[0] += len(rows)
            header = {"descr": rows.dtype.str, "fortran_order": False, "shape": tuple(shape)}
            with path.open("r+b") as file:
                # NumPy pads a header so that the first axis can grow in place.
                npy.write_array_header_1_0(file, header)
                file.seek(0, 2)
                file.write(np.ascontiguousarray(rows).data)
