"""Runs the C++ of GPU kernels on the host, one thread after another."""

import ctypes
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np

HEADER = Path(__file__).with_suffix(".hpp")
ENTRY = """
namespace kernel_{number} {{
{code}
}}
extern "C" long run_{number}(Dim2* sizes, void** arguments) {{
    return simulate(kernel_{number}::{name}, sizes, arguments);
}}
"""


def cupy_headers():
    """Return the folder of CuPy's C++ headers."""
    return Path(find_spec("cupy").origin).parent / "_core" / "include"


class SimulatedGrid:
    """Some kernels, compiled for the host. They are given as the name of each by its code."""

    def __init__(self, name_by_code, folder):
        self._number_by_code = {code: number for number, code in enumerate(name_by_code)}
        source = f'#include "{HEADER}"\n'
        for code, number in self._number_by_code.items():
            source += ENTRY.format(number=number, code=code, name=name_by_code[code])
        (folder / "kernels.cpp").write_text(source)
        command = ["c++", "-std=c++17", "-shared", "-fPIC", "-fvisibility-inlines-hidden", "-I", cupy_headers()]
        subprocess.run([*command, "kernels.cpp", "-o", "kernels.so"], cwd=folder, check=True)
        self._library = ctypes.CDLL(str(folder / "kernels.so"))

    def run(self, launch):
        """Carry out a launch whose arrays are NumPy's, and return how often a thread stored where another had."""
        sizes = np.array([launch.grid, launch.block], np.uint32)
        arguments = [_as_cupy_passes_it(argument) for argument in launch.arguments]
        addresses = np.array([argument.ctypes.data for argument in arguments], np.uintp)
        run = self._library[f"run_{self._number_by_code[launch.code]}"]
        return run(sizes.ctypes, addresses.ctypes)


def _as_cupy_passes_it(argument):
    if not argument.ndim:
        return np.array(argument)
    return np.array([argument.ctypes.data, argument.size, *argument.shape, *argument.strides], np.int64)
