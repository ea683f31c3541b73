// The microkernel behind gemm.h.
#include "common/gemm.h"

namespace slr::SLR_ISA {
namespace {

// kRows × kStrips vectors of C stay in registers for the whole depth.
template <class T, int kRows, int kStrips>
void multiply_tile(const Tile<T>& tile) {
  Vec<T> sums[kRows][kStrips] = {};
  const T* b = tile.b;
  const Index pitch = tile.b_pitch, step = tile.a_step, end = tile.depth * step;
#pragma GCC unroll 2
  for (Index k = 0; k != end; k += step, b += kLanes<T>) {
    // The shorter side of the tile is held in registers while the longer one streams past.
    constexpr bool kHoldB = kStrips <= kRows;
    constexpr int kHeld = kHoldB ? kStrips : kRows, kStreamed = kHoldB ? kRows : kStrips;
    const auto from_a = [&](int row) SLR_INLINE_LAMBDA { return splat(tile.a[row][k]); };
    const auto from_b = [&](int strip) SLR_INLINE_LAMBDA { return load(b + strip * pitch); };
    Vec<T> held[kHeld];
    SLR_UNROLL
    for (int i = 0; i < kHeld; ++i) held[i] = kHoldB ? from_b(i) : from_a(i);
    SLR_UNROLL
    for (int j = 0; j < kStreamed; ++j) {
      const Vec<T> streamed = kHoldB ? from_a(j) : from_b(j);
      SLR_UNROLL
      for (int i = 0; i < kHeld; ++i) sums[kHoldB ? j : i][kHoldB ? i : j] += held[i] * streamed;
    }
  }

  const auto write = [&](auto last_lanes, bool accumulate) SLR_INLINE_LAMBDA {
    SLR_UNROLL
    for (int row = 0; row < kRows; ++row) {
      T* const c = tile.c[row] + tile.column;
      const auto put = [&](int strip, auto lanes) SLR_INLINE_LAMBDA {
        T* const to = c + strip * kLanes<T>;
        store(to, accumulate ? sums[row][strip] + load(to, lanes) : sums[row][strip], lanes);
      };
      SLR_UNROLL
      for (int strip = 0; strip < kStrips - 1; ++strip) put(strip, Whole{});
      put(kStrips - 1, last_lanes);
    }
  };
  if (tile.last_lanes < kLanes<T>) {
    write(tile.last_lanes, tile.accumulate);
  } else if (tile.accumulate) {
    write(Whole{}, true);
  } else {
    write(Whole{}, false);
  }
}

template <class T, int... kShape>
constexpr TileKernels<T> list_kernels(std::integer_sequence<int, kShape...>) {
  return {&multiply_tile<T, kShape / kMaxTileStrips + 1,
                         std::min(kShape % kMaxTileStrips + 1,
                                  tile_strips(kShape / kMaxTileStrips + 1))>...};
}

}  // namespace

template <class T>
const TileKernels<T>& tile_kernels() {
  static constexpr auto kKernels =
      list_kernels<T>(std::make_integer_sequence<int, kTileRows * kMaxTileStrips>{});
  return kKernels;
}

template const TileKernels<float>& tile_kernels();
template const TileKernels<double>& tile_kernels();

}  // namespace slr::SLR_ISA
