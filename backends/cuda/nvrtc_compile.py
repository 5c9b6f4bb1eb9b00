"""Compiles one CUDA source with NVRTC, for a build that has NVIDIA's PyPI packages and no toolkit.

Usage: nvrtc_compile.py OPTION... SOURCE -o IMAGE
"""

import ctypes
import importlib
import sys
from pathlib import Path


def main() -> None:
    *options, source, _, image = sys.argv[1:]
    folder = Path(next(iter(importlib.import_module("nvidia.cuda_nvrtc").__path__))) / "lib"
    # NVRTC asks the loader for this by its name alone.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    nvrtc = ctypes.CDLL(str(folder / "libnvrtc.so.12"))
    program = ctypes.c_void_p()
    text = Path(source).read_bytes()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, b"kernels.cu", 0, None, None)

    def result(kind: str) -> bytes:
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, buffer)
        return buffer.raw

    encoded = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
    if nvrtc.nvrtcCompileProgram(program, len(options), encoded) != 0:
        sys.exit(result("ProgramLog").decode())
    # A virtual architecture has no machine code.
    Path(image).write_bytes(result("CUBIN") or result("PTX"))


main()
