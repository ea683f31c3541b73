"""Builds the compiled module with CMake and ninja. Metadata is in pyproject.toml."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent

# Machine code for Ampere, Ada and Hopper; the driver compiles the PTX for Turing and newer cards.
DEFAULT_ARCHITECTURES = "75-virtual;80-real;90"


def check_build_tools() -> None:
    compilers = shlex.split(os.environ.get("CXX", ""))[:1] or ["c++", "g++", "clang++"]
    if not any(map(shutil.which, compilers)):
        raise SystemExit(
            f"slr-ext needs a C++20 compiler, and found no {compilers[0]}: install g++"
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise SystemExit("slr-ext needs Python's headers: install python3-dev")


def find_nvcc() -> str | None:
    if os.environ.get("SLR_CUDA") == "0":
        return None
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    places = [os.environ.get("CUDACXX", ""), "nvcc", str(home / "bin" / "nvcc")]
    return next(filter(None, map(shutil.which, places)), None)


def cuda_architectures() -> str:
    """TORCH_CUDA_ARCH_LIST in CMake's notation. The newest entry always gets PTX too."""
    entries = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if not entries:
        return DEFAULT_ARCHITECTURES
    with_ptx = {}
    for entry in entries:
        match = re.fullmatch(r"(\d+)\.(\d)[af]?(\+PTX)?", entry)
        if not match:
            raise SystemExit(f"TORCH_CUDA_ARCH_LIST: write {entry!r} as a number such as 8.6")
        with_ptx[int(match[1] + match[2])] = bool(match[3])
    with_ptx[max(with_ptx)] = True
    return ";".join(f"{number}" if ptx else f"{number}-real" for number, ptx in with_ptx.items())


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        check_build_tools()
        module = Path(self.get_ext_fullpath(ext.name)).resolve()
        nvcc = find_nvcc()
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": module.parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "SLR_CUDA": bool(nvcc),
        }
        if nvcc:
            options["CMAKE_CUDA_COMPILER"] = nvcc
            options["CMAKE_CUDA_ARCHITECTURES"] = cuda_architectures()
        # --fresh: a cache from an earlier isolated build names tools that no longer exist.
        configure = ["cmake", "--fresh", "-G", "Ninja", "-S", str(ROOT), "-B", self.build_temp]
        configure += [f"-D{name}={value}" for name, value in options.items()]
        subprocess.run(configure + shlex.split(os.environ.get("CMAKE_ARGS", "")), check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


setup(ext_modules=[Extension("slr_ext._C", sources=[])], cmdclass={"build_ext": CMakeBuild})
