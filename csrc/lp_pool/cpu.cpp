// Lp-pooling on the CPU, always with channels across the lanes, so that any window and stride is
// fully vectorised. Images of one channel are transposed into that form, a vector of them at a
// time and in bands of rows that stay in cache.
#include "common/simd_math.h"
#include "common/threads.h"
#include "lp_pool/window.h"

namespace slr::SLR_ISA {
namespace {

using namespace lp_pool;

// Some rows of one image, channels last.
template <class T>
struct Band {
  Index out_rows, channels;
  const T* x;  // after any tanh
  T* y;
  const T* dy;
  T* dx;
};

template <class T, Norm kNorm, int kSide, bool kBackward>
__attribute__((noinline)) void pool_band(const Pooling<T>& pooling, const Band<T> band) {
  const Window<SimdMath<T>, kSide> window(pooling, kNorm);
  const Index channels = band.channels, pitch = pooling.width * channels;
  const Index out_width = pooling.out_width, step = pooling.stride_x * channels;
  const bool adds = !pooling.tiles_exactly();
  for (Index row = 0, out = 0; row < band.out_rows; ++row) {
    Index corner = row * pooling.stride_y * pitch;
    for (Index column = 0; column < out_width; ++column, corner += step, out += channels) {
      for_each_vector<T>(channels, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        const auto read = [&](int i, int j) SLR_INLINE_LAMBDA {
          return load(band.x + corner + at + i * pitch + j * channels, lanes);
        };
        if constexpr (kBackward) {
          window.differentiate(read, load(band.y + out + at, lanes),
                               load(band.dy + out + at, lanes),
                               [&](int i, int j, Vec<T> gradient) SLR_INLINE_LAMBDA {
                                 T* const to = band.dx + corner + at + i * pitch + j * channels;
                                 store(to, adds ? load(to, lanes) + gradient : gradient, lanes);
                               });
        } else {
          store(band.y + out + at, window.pool(read), lanes);
        }
      });
    }
  }
}

template <class T, int kSide, bool kBackward>
auto band_kernel(Norm norm) {
  if (norm == Norm::kOne) return pool_band<T, Norm::kOne, kSide, kBackward>;
  if (norm == Norm::kTwo) return pool_band<T, Norm::kTwo, kSide, kBackward>;
  if (norm == Norm::kGeneral) return pool_band<T, Norm::kGeneral, kSide, kBackward>;
  return pool_band<T, Norm::kLargest, kSide, kBackward>;
}

// Between `count` images, `pitch` apart, and one vector per pixel.
template <class T>
void interleave_images(const T* images, Index pitch, Index count, Index pixels, T* to) {
  const T* from[kLanes<T>];
  for (int lane = 0; lane < kLanes<T>; ++lane)
    from[lane] = images + (lane < count ? lane : 0) * pitch;
  for_each_vector<T>(pixels, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
    Vec<T> square[kLanes<T>];
    SLR_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) square[lane] = load(from[lane] + at, lanes);
    transpose<T>(square);
    SLR_UNROLL
    for (int pixel = 0; pixel < kLanes<T>; ++pixel)
      store(to + (at + pixel) * kLanes<T>, square[pixel]);
  });
}

template <class T>
void separate_images(const T* from, Index pixels, T* images, Index pitch, Index count) {
  for_each_vector<T>(pixels, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
    Vec<T> square[kLanes<T>];
    SLR_UNROLL
    for (int pixel = 0; pixel < kLanes<T>; ++pixel) {
      square[pixel] = load(from + std::min(at + pixel, pixels - 1) * kLanes<T>);
    }
    transpose<T>(square);
    SLR_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      if (lane < count) store(images + lane * pitch + at, square[lane], lanes);
    }
  });
}

// How the work is cut: each task is one band of one group of images.
template <class T>
struct Tasks {
  bool transposes;
  Index group, channels;  // images per group, and channels per pixel once it is loaded
  Index band_rows, bands, count;

  explicit Tasks(const Pooling<T>& pooling)
      : transposes(pooling.channels == 1),
        group(transposes ? kLanes<T> : 1),
        channels(transposes ? kLanes<T> : pooling.channels) {
    constexpr Index kBandBytes = 32 << 10;
    const Index bytes_per_row = Index{pooling.stride_y} * pooling.width * channels * sizeof(T);
    // Bands would share rows of dx if their windows overlapped.
    const bool whole = pooling.dy && pooling.window_height > pooling.stride_y;
    band_rows =
        whole ? pooling.out_height
              : std::min<Index>(
                    pooling.out_height,
                    std::max<Index>(kBandBytes / bytes_per_row,
                                    4 * ((pooling.window_height - 1) / pooling.stride_y) + 1));
    bands = ceil_div(pooling.out_height, band_rows);
    count = ceil_div(pooling.images, group) * bands;
  }
};

template <class T>
class Pooler {
 public:
  Pooler(const Pooling<T>& pooling, const Tasks<T>& tasks)
      : pooling_(pooling),
        tasks_(tasks),
        x_(tasks.transposes || pooling.tanh ? input_size() : 0),
        y_(tasks.transposes ? output_size() : 0),
        dy_(tasks.transposes && pooling.dy ? output_size() : 0),
        dx_(tasks.transposes && pooling.dy ? input_size() : 0) {}

  void run(Index task) {
    const Pooling<T>& p = pooling_;
    const Index image = task / tasks_.bands * tasks_.group;
    const Index count = std::min(tasks_.group, p.images - image);
    const Index out_row = task % tasks_.bands * tasks_.band_rows, row = out_row * p.stride_y;
    const Index out_rows = std::min(tasks_.band_rows, p.out_height - out_row);
    // A band also owns the rows that no window touches before the next, whose gradient is zero.
    const Index rows = out_row + out_rows == p.out_height ? p.height - row : rows_for(out_rows);
    const Index pixels = rows * p.width, out_pixels = out_rows * p.out_width;
    const Index plane = Index{p.height} * p.width, out_plane = Index{p.out_height} * p.out_width;
    const Index in = (image * plane + row * p.width) * p.channels;
    const Index out = (image * out_plane + out_row * p.out_width) * p.channels;
    const Index size = pixels * tasks_.channels;

    Band<T> band{out_rows, tasks_.channels, p.x + in, p.y + out, nullptr, nullptr};
    if (tasks_.transposes) {
      interleave_images(p.x + in, plane, count, pixels, x_.data());
      band.x = x_.data(), band.y = y_.data();
    }
    if (p.tanh) {
      T* const squashed = x_.data();
      for_each_vector<T>(size, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        store(squashed + at, SimdMath<T>::tanh(load(band.x + at, lanes)), lanes);
      });
      band.x = squashed;
    }
    if (!p.dy) {
      kernel<false>()(p, band);
      if (tasks_.transposes) separate_images(band.y, out_pixels, p.y + out, out_plane, count);
      return;
    }

    band.dy = p.dy + out, band.dx = p.dx + in;
    if (tasks_.transposes) {
      interleave_images(p.y + out, out_plane, count, out_pixels, y_.data());
      interleave_images(p.dy + out, out_plane, count, out_pixels, dy_.data());
      band.dy = dy_.data(), band.dx = dx_.data();
    }
    if (!p.tiles_exactly()) std::fill_n(band.dx, size, T{});
    kernel<true>()(p, band);
    for_each_vector<T>(p.tanh ? size : 0, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
      const Vec<T> squashed = load(band.x + at, lanes);
      store(band.dx + at, load(band.dx + at, lanes) * (1 - squashed * squashed), lanes);
    });
    if (tasks_.transposes) separate_images(band.dx, pixels, p.dx + in, plane, count);
  }

 private:
  template <bool kBackward>
  auto kernel() const {
    return pooling_.two_by_two() ? band_kernel<T, 2, kBackward>(pooling_.norm)
                                 : band_kernel<T, 0, kBackward>(pooling_.norm);
  }

  Index rows_for(Index out_rows) const {
    return (out_rows - 1) * pooling_.stride_y + std::max(pooling_.window_height, pooling_.stride_y);
  }

  // With room for interleave_images to write whole squares.
  Index input_size() const {
    const Index rows = std::min<Index>(pooling_.height, rows_for(tasks_.band_rows + 1));
    return round_up(rows * pooling_.width, kLanes<T>) * tasks_.channels;
  }
  Index output_size() const {
    return round_up(tasks_.band_rows * pooling_.out_width, kLanes<T>) * tasks_.channels;
  }

  const Pooling<T>& pooling_;
  const Tasks<T>& tasks_;
  Buffer<T> x_, y_, dy_, dx_;
};

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::lp_pool {

template <Isa, class T>
void pool_cpu(const Pooling<T>& pooling, int threads) {
  const SLR_ISA::Tasks<T> tasks(pooling);
  const double inputs = double(pooling.images) * pooling.channels * pooling.height * pooling.width;
  threads = threads_for(8 * inputs, threads);
  parallel_for(threads, threads, [&](Index thread) {
    SLR_ISA::Pooler<T> pooler(pooling, tasks);
    const Range own = Range::share(tasks.count, thread, threads);
    for (Index task = own.begin; task < own.end; ++task) pooler.run(task);
  });
}

template void pool_cpu<Isa::SLR_ISA>(const Pooling<float>&, int);
template void pool_cpu<Isa::SLR_ISA>(const Pooling<double>&, int);

}  // namespace slr::lp_pool
