// C = A·B or C += A·B on one thread. B is packed once; A and C are used where they lie, through
// one pointer per row, so that callers can gather and scatter rows for free.
#pragma once

#include <algorithm>
#include <array>

#include "common/buffer.h"
#include "common/simd.h"

namespace slr::SLR_ISA {

// A (depth × width) matrix as strips one vector wide, each contiguous and padded with zeros.
template <class T>
class PackedView {
 public:
  PackedView(T* data, Index max_depth, Index width)
      : data_(data),
        depth_(max_depth),
        width_(width),
        pitch_(spread_pitch<T>(max_depth * kLanes<T>)) {}

  static Index size_for(Index max_depth, Index width) {
    return max_depth ? ceil_div(width, kLanes<T>) * spread_pitch<T>(max_depth * kLanes<T>) : 0;
  }

  Index depth() const { return depth_; }
  Index width() const { return width_; }
  Index strips() const { return ceil_div(width_, kLanes<T>); }
  Index pitch() const { return pitch_; }
  T* at(Index strip, Index k) const { return data_ + strip * pitch_ + k * kLanes<T>; }

  // B[k][n] = row(k)[n]
  template <class Row>
  void pack_rows(Index depth, Row row) {
    depth_ = depth;
    const Index pitch = pitch_;
    for (Index k = 0; k < depth; ++k) {
      const T* from = row(k);
      T* to = at(0, k);
      for_each_vector<T>(width_, [&](Index n, auto lanes) SLR_INLINE_LAMBDA {
        store(to, load(from + n, lanes));
        to += pitch;
      });
    }
  }

  // B[k][n] = column(n)[k]
  template <class Column>
  void pack_columns(Index depth, Column column) {
    depth_ = depth;
    for (Index strip = 0; strip < strips(); ++strip) {
      const T* from[kLanes<T>] = {};
      const int present = std::min<Index>(kLanes<T>, width_ - strip * kLanes<T>);
      for (int lane = 0; lane < present; ++lane) from[lane] = column(strip * kLanes<T> + lane);
      T* const to = at(strip, 0);
      for_each_vector<T>(depth, [&](Index k, auto lanes) SLR_INLINE_LAMBDA {
        Vec<T> square[kLanes<T>];
        SLR_UNROLL
        for (int lane = 0; lane < kLanes<T>; ++lane) {
          square[lane] = lane < present ? load(from[lane] + k, lanes) : Vec<T>{};
        }
        transpose<T>(square);
        SLR_UNROLL
        for (int row = 0; row < kLanes<T>; ++row) {
          if (k + row < depth) store(to + (k + row) * kLanes<T>, square[row]);
        }
      });
    }
  }

 private:
  T* data_;
  Index depth_, width_, pitch_;
};

// A PackedView with memory of its own.
template <class T>
class Packed : Buffer<T>, public PackedView<T> {
 public:
  Packed(Index max_depth, Index width)
      : Buffer<T>(PackedView<T>::size_for(max_depth, width)),
        PackedView<T>(this->data(), max_depth, width) {}
};

constexpr int kTileRows = 6;
constexpr int kMaxTileStrips = 8;

// As many strips as leave a quarter of the registers for the operands.
constexpr int tile_strips(int rows) { return std::min(kMaxTileStrips, kRegisters * 3 / 4 / rows); }

template <class T>
struct Tile {
  const T* a[kTileRows];
  T* c[kTileRows];
  Index a_step;  // between consecutive k in a row of A
  const T* b;
  Index b_pitch;
  Index depth;
  Index column;    // of C, where the tile starts
  int last_lanes;  // columns in the tile's last strip
  bool accumulate;
};

template <class T>
using TileKernels = std::array<void (*)(const Tile<T>&), kTileRows * kMaxTileStrips>;

// The microkernel for each shape of tile, at (rows - 1) * kMaxTileStrips + strips - 1.
template <class T>
const TileKernels<T>& tile_kernels();

struct GemmOptions {
  bool accumulate = false;
  Index a_step = 1;
  // Walk B from its far end. Alternating this between calls starts each on what is still cached.
  bool backwards = false;
};

// a(i) and c(i) point to row i of A and of C.
template <class T, class RowOfA, class RowOfC>
void gemm(Index rows, RowOfA a, const PackedView<T>& b, RowOfC c, GemmOptions options = {}) {
  constexpr Index kMaxDepth = 1024, kBlockBytes = 128 << 10;  // a block of B stays in L2
  if (rows == 0) return;
  // Rows are dealt evenly: a last tile of one or two would wait on its own multiply-adds.
  const Index row_tiles = ceil_div(rows, kTileRows);
  const Index short_height = rows / row_tiles, tall_tiles = rows % row_tiles;
  const Index grain = tile_strips(short_height + (tall_tiles > 0));
  const Index strips = b.strips();

  const TileKernels<T>& kernels = tile_kernels<T>();
  Tile<T> tile;
  tile.a_step = options.a_step;
  tile.b_pitch = b.pitch();
  for (Index k = 0; k < b.depth(); k += kMaxDepth) {
    tile.depth = std::min(kMaxDepth, b.depth() - k);
    tile.accumulate = options.accumulate || k > 0;
    const Index block_strips = round_up(kBlockBytes / (tile.depth * kVectorBytes), grain);
    const Index blocks = ceil_div(strips, block_strips);
    for (Index turn = 0; turn < blocks; ++turn) {
      const Index first = (options.backwards ? blocks - 1 - turn : turn) * block_strips;
      const Index last = std::min(strips, first + block_strips);
      for (Index row_tile = 0, row = 0; row_tile < row_tiles; ++row_tile) {
        const int height = short_height + (row_tile < tall_tiles);
        for (int i = 0; i < height; ++i, ++row) {
          tile.a[i] = a(row) + k * options.a_step;
          tile.c[i] = c(row);
        }
        for (Index strip = first; strip < last; strip += grain) {
          const Index width = std::min(grain, last - strip);
          tile.b = b.at(strip, k);
          tile.column = strip * kLanes<T>;
          tile.last_lanes = std::min<Index>(kLanes<T>, b.width() - (strip + width - 1) * kLanes<T>);
          kernels[(height - 1) * kMaxTileStrips + width - 1](tile);
        }
      }
    }
  }
}

// c[n] = Σk a[k]·matrix[n][k] on a row-major matrix as it lies: for too few uses to repay packing.
template <class T>
void gemv(const T* a, const T* matrix, Index depth, Index width, T* c) {
  for_each_vector<T>(width, [&](Index n, auto outputs) SLR_INLINE_LAMBDA {
    const T* rows[kLanes<T>];
    SLR_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      rows[lane] = matrix + std::min(n + lane, width - 1) * depth;
    }
    Vec<T> sums[kLanes<T>] = {};
    for_each_vector<T>(depth, [&](Index k, auto lanes) SLR_INLINE_LAMBDA {
      const Vec<T> factor = load(a + k, lanes);
      SLR_UNROLL
      for (int lane = 0; lane < kLanes<T>; ++lane)
        sums[lane] += factor * load(rows[lane] + k, lanes);
    });
    store(c + n, sum_each<T>(sums), outputs);
  });
}

}  // namespace slr::SLR_ISA
