"""The most multiply-adds and the most memory traffic that this machine's CPU sustains."""

import ctypes
import functools
import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import NamedTuple

import torch

import slr_ext

FLAGS = {"avx512": ["-mavx512f", "-DBYTES=64"], "avx2": ["-mavx2", "-mfma", "-DBYTES=32"]}
# Twelve independent chains keep both of a core's multiply-add units full.
SOURCE = """
typedef float Vec __attribute__((vector_size(BYTES)));
extern "C" double multiply_adds(int threads, long rounds) {
  double count = 0;
#pragma omp parallel num_threads(threads) reduction(+ : count)
  {
    volatile float given = 0.5f;
    Vec sums[12], factor = given - Vec{};
    for (Vec& sum : sums) sum = given - Vec{};
    for (long round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
      for (Vec& sum : sums) sum = sum * factor + factor;
    }
    for (Vec& sum : sums) count += sum[0] * rounds * (BYTES / 4);  // each has become 1
  }
  return count;
}
"""
STREAMED_VALUES = 2**26


class Work(NamedTuple):
    """The least that a call must do: multiply-adds by the plain formula, and bytes moved once."""

    multiply_adds: float = 0
    bytes: float = 0


@functools.cache
def _library():
    flags = FLAGS.get(slr_ext.build_info()["instruction_set"], ["-DBYTES=16"])
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "ceiling.so")
        command = ["c++", "-O2", "-ffp-contract=fast", "-fopenmp", "-shared", "-fPIC", *flags]
        subprocess.run([*command, "-xc++", "-", "-o", built], input=SOURCE, text=True, check=True)
        library = ctypes.CDLL(built)
    library.multiply_adds.restype = ctypes.c_double
    return library


@functools.cache
def ceiling(threads):
    """What is done in a second."""

    def spin():
        return _library().multiply_adds(threads, ctypes.c_long(5_000_000))

    def best(run):
        return min(timeit.repeat(run, number=1, repeat=7))

    torch.set_num_threads(threads)
    source, target = torch.ones(2, STREAMED_VALUES)
    return Work(
        spin() / best(spin), 2 * source.nbytes / best(lambda: torch.neg(source, out=target))
    )


def share_of_ceiling(work, seconds, threads):
    """By whichever of the two limits is nearer."""
    return max(own / most for own, most in zip(work, ceiling(threads), strict=True)) / seconds
