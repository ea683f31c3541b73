// Temporal convolution on the CPU by a bilinear algorithm (conv.h). Each thread takes a block of
// tiles and channels and transforms its own operands, the weights a cache-sized piece at a time,
// so no transformed copy of them ever reaches memory.
#include <vector>

#include "common/gemm.h"
#include "common/threads.h"
#include "temporal_conv/conv.h"

namespace slr::SLR_ISA {
namespace {

using namespace temporal;

// A small matrix read through strides, which makes its transpose and its parts free.
template <class T>
struct Coefficients {
  const T* data;
  Index row_stride, column_stride;

  Coefficients from(Index row, Index column) const {
    return {data + row * row_stride + column * column_stride, row_stride, column_stride};
  }
};

// `count` arrays, `stride` apart.
template <class T>
struct Arrays {
  T* data;
  Index stride, count;
};

template <int kOutputs, int kVectors, class T, class Lanes>
SLR_INLINE void mix_vectors(Coefficients<T> matrix, Arrays<const T> in, Arrays<T> out, Index at,
                            bool accumulate, Lanes lanes) {
  Vec<T> sums[kOutputs][kVectors] = {};
  for (Index i = 0; i < in.count; ++i) {
    Vec<T> values[kVectors];
    SLR_UNROLL
    for (int v = 0; v < kVectors; ++v)
      values[v] = load(in.data + i * in.stride + at + v * kLanes<T>, lanes);
    SLR_UNROLL
    for (int o = 0; o < kOutputs; ++o) {
      const Vec<T> factor = splat(*matrix.from(o, i).data);
      SLR_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[o][v] += factor * values[v];
    }
  }
  SLR_UNROLL
  for (int o = 0; o < kOutputs; ++o) {
    SLR_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      T* const to = out.data + o * out.stride + at + v * kLanes<T>;
      store(to, accumulate ? sums[o][v] + load(to, lanes) : sums[o][v], lanes);
    }
  }
}

template <int kOutputs, class T>
void mix_some(Coefficients<T> matrix, Arrays<const T> in, Arrays<T> out, Index size,
              bool accumulate) {
  constexpr int kVectors = kOutputs > 4 ? 2 : kOutputs > 3 ? 3 : 4;
  Index done = 0;
  for (; done + kVectors * kLanes<T> <= size; done += kVectors * kLanes<T>) {
    mix_vectors<kOutputs, kVectors>(matrix, in, out, done, accumulate, Whole{});
  }
  for_each_vector<T>(size - done, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
    mix_vectors<kOutputs, 1>(matrix, in, out, done + at, accumulate, lanes);
  });
}

constexpr Index kMixOutputs = 6;

// out[o] (+)= Σi matrix[o][i]·in[i], over arrays of `size` values.
template <class T>
void mix(Coefficients<T> matrix, Arrays<const T> in, Arrays<T> out, Index size,
         bool accumulate = false) {
  static constexpr decltype(&mix_some<1, T>) kKernels[kMixOutputs] = {
      mix_some<1>, mix_some<2>, mix_some<3>, mix_some<4>, mix_some<5>, mix_some<6>};
  for (Index done = 0, groups = ceil_div(out.count, kMixOutputs); groups > 0; --groups) {
    const Index count = ceil_div(out.count - done, groups);
    kKernels[count - 1](matrix.from(done, 0), in, {out.data + done * out.stride, out.stride, count},
                        size, accumulate);
    done += count;
  }
}

// The frames that one application of the algorithm writes.
struct FrameTile {
  Index row;            // of its first frame, in (B·T)
  Index before, after;  // frames of its item before that one, and from it on
};

template <class T>
std::vector<FrameTile> list_tiles(const Conv<T>& conv) {
  std::vector<FrameTile> tiles;
  for (Index item = 0; item < conv.batch; ++item) {
    for (Index time = 0; time < conv.lengths[item]; time += conv.algorithm.outputs) {
      tiles.push_back({item * conv.lengths.limit + time, time, conv.lengths[item] - time});
    }
  }
  return tiles;
}

// For each product, a matrix with a row per tile, cut into blocks of channels that each lie whole.
template <class T>
class Transformed {
 public:
  Transformed(Index products, Index tiles, Index channels, Index block)
      : products_(products),
        block_(std::min(block, channels)),
        stride_(spread_pitch<T>(tiles * block_)),
        buffer_(channels ? ceil_div(channels, block_) * products * stride_ : 0) {}

  // `channel` counts from the first of this object, and starts a block.
  T* row(Index product, Index tile, Index channel) const {
    return buffer_.data() + (channel / block_ * products_ + product) * stride_ + tile * block_;
  }
  Index pitch() const { return block_; }
  template <class Element = T>
  Arrays<Element> all_products(Index tile, Index channel) const {
    return {row(0, tile, channel), stride_, products_};
  }

  // Transforms `span` frames of each tile, starting `lead` before it. Frames outside are zero.
  void fill(Coefficients<T> matrix, Index lead, Index span, const Channels<T>& from, Range channels,
            const FrameTile* tiles, Index count) {
    for (Index index = 0; index < count; ++index) {
      const FrameTile& tile = tiles[index];
      const Index begin = std::max<Index>(0, lead - tile.before),
                  end = std::min(span, lead + tile.after);
      const T* const frames = from.data + (tile.row - lead + begin) * from.pitch + channels.begin;
      for (Index channel = 0; channel < channels.size(); channel += block_) {
        mix<T>(matrix.from(0, begin), {frames + channel, from.pitch, end - begin},
               all_products(index, channel), std::min(block_, channels.size() - channel));
      }
    }
  }

  void fill_inputs(const Algorithm<T>& algorithm, const Channels<T>& from, Range channels,
                   const FrameTile* tiles, Index count) {
    const Index span = algorithm.outputs + algorithm.taps - 1;
    fill({algorithm.from_inputs, span, 1}, algorithm.taps / 2, span, from, channels, tiles, count);
  }

 private:
  Index products_, block_, stride_;
  Buffer<T> buffer_;
};

constexpr Index kChunkTiles = 288, kDepthBlock = 128, kWidthBlock = 48, kGradientBlock = 64,
                kGradientRows = 48, kPlainDepth = 256, kPlainWidth = 256;

// The input's gradient is a convolution too, by the weights transposed and in reverse order.
template <class T>
void convolve(const Conv<T>& conv, const FrameTile* tiles, Index tile_count, Range columns) {
  const Algorithm<T>& algorithm = conv.algorithm;
  const bool forward = conv.pass == ConvPass::kForward;
  const Channels<T>&in = forward ? conv.x : conv.y, &out = forward ? conv.y : conv.x;
  const Index taps = algorithm.taps, products = algorithm.products;
  const Index chunks = ceil_div(tile_count, kChunkTiles), most_tiles = ceil_div(tile_count, chunks);
  const Index most_depth = round_up(ceil_div(in.count, ceil_div(in.count, kDepthBlock)), kLanes<T>);
  const Index most_width = round_up(kWidthBlock, tile_strips(kTileRows) * kLanes<T>);

  Transformed<T> inputs(products, most_tiles, in.count, most_depth);
  Transformed<T> results(products, most_tiles, most_width, most_width);
  // Mixing treats a packed matrix as one flat array, so its gaps must hold numbers too.
  const Index piece_size = PackedView<T>::size_for(most_depth, most_width);
  const Index piece_stride = spread_pitch<T>(piece_size);
  const Buffer<T> plain(taps * piece_stride), mixed(kMixOutputs * piece_stride);
  std::fill_n(plain.data(), taps * piece_stride, T{});

  for (Index chunk = 0; chunk < chunks; ++chunk) {
    const Range own = Range::share(tile_count, chunk, chunks);
    inputs.fill_inputs(algorithm, in, {0, in.count}, tiles + own.begin, own.size());
    for (Index column = columns.begin; column < columns.end; column += most_width) {
      const Index width = std::min(most_width, columns.end - column);
      for (Index k = 0; k < in.count; k += most_depth) {
        const Index depth = std::min(most_depth, in.count - k);
        const auto piece = [&](const Buffer<T>& pieces, Index index) {
          return PackedView<T>(pieces.data() + index * piece_stride, depth, width);
        };
        for (Index tap = 0; tap < taps; ++tap) {
          const T* const weights = conv.weights + (forward ? tap : taps - 1 - tap) * conv.x.count;
          const Index pitch = taps * conv.x.count;
          if (forward) {
            piece(plain, tap).pack_columns(depth, [&](Index n) {
              return weights + (column + n) * pitch + k;
            });
          } else {
            piece(plain, tap).pack_rows(depth, [&](Index row) {
              return weights + (k + row) * pitch + column;
            });
          }
        }
        for (Index groups = ceil_div(products, kMixOutputs), group = 0; group < groups; ++group) {
          const Range some = Range::share(products, group, groups);
          mix<T>({algorithm.from_taps + some.begin * taps, taps, 1},
                 {plain.data(), piece_stride, taps}, {mixed.data(), piece_stride, some.size()},
                 PackedView<T>::size_for(depth, width));
          for (Index product = some.begin; product < some.end; ++product) {
            const T* const a = inputs.row(product, 0, k);
            T* const c = results.row(product, 0, 0);
            gemm(
                own.size(), [&](Index tile) { return a + tile * inputs.pitch(); },
                piece(mixed, product - some.begin),
                [&](Index tile) { return c + tile * most_width; }, {.accumulate = k > 0});
          }
        }
      }
      for (Index index = 0; index < own.size(); ++index) {
        const FrameTile& tile = tiles[own.begin + index];
        mix<T>({algorithm.from_products, products, 1},
               results.template all_products<const T>(index, 0),
               {out.data + tile.row * out.pitch + column, out.pitch,
                std::min(algorithm.outputs, tile.after)},
               width, conv.pass == ConvPass::kAddToInput);
      }
    }
  }
}

// One tap is a plain product, which needs no transform: rows are read and written where they lie.
template <class T>
void multiply(const Conv<T>& conv, const FrameTile* tiles, Index tile_count, Range columns) {
  const bool forward = conv.pass == ConvPass::kForward;
  const Channels<T>&in = forward ? conv.x : conv.y, &out = forward ? conv.y : conv.x;
  const Index depths = ceil_div(in.count, kPlainDepth);
  const Index most_width = std::min(columns.size(), kPlainWidth);
  const Buffer<T> packed(PackedView<T>::size_for(ceil_div(in.count, depths), most_width));
  for (Index column = columns.begin; column < columns.end; column += most_width) {
    for (Index block = 0; block < depths; ++block) {
      const Range k = Range::share(in.count, block, depths);
      PackedView<T> weights(packed.data(), k.size(), std::min(most_width, columns.end - column));
      if (forward) {
        weights.pack_columns(
            k.size(), [&](Index n) { return conv.weights + (column + n) * in.count + k.begin; });
      } else {
        weights.pack_rows(k.size(), [&](Index row) {
          return conv.weights + (k.begin + row) * out.count + column;
        });
      }
      for (Index first = 0; first < tile_count; first += kChunkTiles) {
        gemm(
            std::min(kChunkTiles, tile_count - first),
            [&](Index i) { return in.data + tiles[first + i].row * in.pitch + k.begin; }, weights,
            [&](Index i) { return out.data + tiles[first + i].row * out.pitch + column; },
            {.accumulate = block > 0 || conv.pass == ConvPass::kAddToInput});
      }
    }
  }
}

// The same algorithm, transposed: dW[j] = Σp from_taps[p][j] · Σtiles (from_productsᵀ dy)[p] ⊗
// x[p].
template <class T>
void weight_gradient(const Conv<T>& conv, const FrameTile* tiles, Index tile_count, Range rows,
                     Range columns) {
  const Algorithm<T>& algorithm = conv.algorithm;
  const Index taps = algorithm.taps, products = algorithm.products;
  const Index chunks = ceil_div(tile_count, kChunkTiles), most_tiles = ceil_div(tile_count, chunks);
  const bool plain = taps == 1;  // the one product is the result
  const Index block = plain ? 2 * kGradientBlock : kGradientBlock;
  Transformed<T> inputs(products, most_tiles, block, block);
  Transformed<T> gradients(products, most_tiles, rows.size(), kGradientRows);
  Transformed<T> results(products, kGradientRows, block, block);
  const Index packed_size = PackedView<T>::size_for(most_tiles, block);
  const Buffer<T> packed(products * packed_size);

  for (Index chunk = 0; chunk < chunks; ++chunk) {
    const Range own = Range::share(tile_count, chunk, chunks);
    gradients.fill({algorithm.from_products, 1, products}, 0, algorithm.outputs, conv.y, rows,
                   tiles + own.begin, own.size());
    for (Index column = 0; column < columns.size(); column += block) {
      const Index width = std::min(block, columns.size() - column);
      const auto operand = [&](Index product) {
        return PackedView<T>(packed.data() + product * packed_size, own.size(), width);
      };
      inputs.fill_inputs(algorithm, conv.x,
                         {columns.begin + column, columns.begin + column + width},
                         tiles + own.begin, own.size());
      for (Index product = 0; product < products; ++product) {
        const T* const x = inputs.row(product, 0, 0);
        operand(product).pack_rows(own.size(),
                                   [&](Index tile) { return x + tile * inputs.pitch(); });
      }
      for (Index row = 0; row < rows.size(); row += kGradientRows) {
        const Index height = std::min(kGradientRows, rows.size() - row);
        T* const corner =
            conv.weights + (rows.begin + row) * taps * conv.x.count + columns.begin + column;
        for (Index product = 0; product < products; ++product) {
          const T* const a = gradients.row(product, 0, row);
          T* const c = plain ? corner : results.row(product, 0, 0);
          const Index pitch = plain ? conv.x.count : block;
          gemm(
              height, [&](Index i) { return a + i; }, operand(product),
              [&](Index i) { return c + i * pitch; },
              {.accumulate = plain && chunk > 0, .a_step = gradients.pitch()});
        }
        for (Index i = 0; !plain && i < height; ++i) {
          T* const to = corner + i * taps * conv.x.count;
          mix<T>({algorithm.from_taps, 1, taps}, results.template all_products<const T>(i, 0),
                 {to, conv.x.count, taps}, width, chunk > 0);
        }
      }
    }
  }
}

template <class T>
void clear_padding(const Conv<T>& conv, const Channels<T>& out) {
  for (Index item = 0; item < conv.batch; ++item) {
    for (Index time = conv.lengths[item]; time < conv.lengths.limit; ++time) {
      std::fill_n(out.data + (item * conv.lengths.limit + time) * out.pitch, out.count, T{});
    }
  }
}

template <class T>
void run(const Conv<T>& conv, int threads) {
  const std::vector<FrameTile> tiles = list_tiles(conv);
  const Index count = tiles.size(), line = kCacheLine / sizeof(T);
  const Algorithm<T>& algorithm = conv.algorithm;
  const Index matrix = conv.x.count * conv.y.count;
  threads = threads_for(double(matrix) * algorithm.products * (count + algorithm.taps), threads);

  if (conv.pass == ConvPass::kWeightGradient) {
    prefer_huge_pages(conv.weights, matrix * algorithm.taps);
    if (count == 0) return void(std::fill_n(conv.weights, matrix * algorithm.taps, T{}));
    // Threads repeat the transform of the side that they do not split, so split the longer first.
    Index down = 1, across = 1;
    while (true) {
      const bool taller = conv.y.count / down >= conv.x.count / across;
      if ((down + taller) * (across + !taller) > threads) break;
      ++(taller ? down : across);
    }
    return parallel_for(down * across, threads, [&](Index task) {
      const Range rows = Range::share(conv.y.count, task / across, down, line);
      const Range columns = Range::share(conv.x.count, task % across, across, line);
      if (rows.size() && columns.size()) weight_gradient(conv, tiles.data(), count, rows, columns);
    });
  }

  const Channels<T>& out = conv.pass == ConvPass::kForward ? conv.y : conv.x;
  prefer_huge_pages(out.data, (conv.batch * conv.lengths.limit - 1) * out.pitch);
  if (conv.pass != ConvPass::kAddToInput) clear_padding(conv, out);
  // Splitting tiles repeats the weights' transform, and splitting channels repeats the input's.
  Index down = std::clamp<Index>(count / (kChunkTiles / 2), 1, threads);
  while (threads % down) --down;
  const Index across = threads / down;
  parallel_for(threads, threads, [&](Index task) {
    const Range own = Range::share(count, task / across, down);
    const Range columns = Range::share(out.count, task % across, across, line);
    const auto kernel = algorithm.taps == 1 ? multiply<T> : convolve<T>;
    if (own.size() && columns.size()) kernel(conv, tiles.data() + own.begin, own.size(), columns);
  });
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::temporal {

template <Isa, class T>
void conv_cpu(const Conv<T>& conv, int threads) {
  SLR_ISA::run(conv, threads);
}

template void conv_cpu<Isa::SLR_ISA>(const Conv<float>&, int);
template void conv_cpu<Isa::SLR_ISA>(const Conv<double>&, int);

}  // namespace slr::temporal
