// Lp-pooling on the CPU, with channels across the lanes, so that any window and stride is fully
// vectorised. Images of one channel are transposed into that form, a vector of them at a time and
// in bands of rows that stay in cache. The usual 2×2 window skips that, with columns in the lanes.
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

  Band moved(Index in, Index out) const {
    return {out_rows, channels, x + in, y + out, dy ? dy + out : dy, dx ? dx + in : dx};
  }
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

// For 2×2 windows that tile an image of one channel, whose x is before any tanh. A row shorter than
// a vector spills into the memory after it, which the caller must write later.
template <class T, Norm kNorm, bool kBackward>
__attribute__((noinline)) void pool_plane(const Pooling<T>& pooling, const Band<T> band) {
  const Window<SimdMath<T>, 2> window(pooling, kNorm);
  const Index width = pooling.width, last = std::max<Index>(0, width / 2 - kLanes<T>);
  const bool squashes = pooling.tanh;
  for (Index row = 0; row < band.out_rows; ++row) {
    for (Index column = 0; column < width / 2; column += kLanes<T>) {
      const Index out = row * (width / 2) + std::min(column, last), corner = 2 * out + row * width;
      Vec<T> x[2][2], dx[2][2];
      Pairs<T>::read(band.x + corner, x[0]);
      Pairs<T>::read(band.x + corner + width, x[1]);
      if (squashes) {
        window.for_each_input([&](int i, int j)
                                  SLR_INLINE_LAMBDA { x[i][j] = SimdMath<T>::tanh(x[i][j]); });
      }
      const auto read = [&](int i, int j) SLR_INLINE_LAMBDA { return x[i][j]; };
      if constexpr (kBackward) {
        window.differentiate(read, Pairs<T>::read_each(band.y + out),
                             Pairs<T>::read_each(band.dy + out),
                             [&](int i, int j, Vec<T> gradient) SLR_INLINE_LAMBDA {
                               dx[i][j] = squashes ? gradient * (1 - x[i][j] * x[i][j]) : gradient;
                             });
        Pairs<T>::write(band.dx + corner, dx[0]);
        Pairs<T>::write(band.dx + corner + width, dx[1]);
      } else {
        Pairs<T>::write_each(band.y + out, window.pool(read));
      }
    }
  }
}

template <class T, bool kBackward, int kNorm = 0>
auto kernel_for(const Pooling<T>& pooling, bool planes) {
  if constexpr (Norm{kNorm} != Norm::kLargest) {
    if (pooling.norm != Norm{kNorm}) return kernel_for<T, kBackward, kNorm + 1>(pooling, planes);
  }
  if (planes) return pool_plane<T, Norm{kNorm}, kBackward>;
  return pooling.two_by_two() ? pool_band<T, Norm{kNorm}, 2, kBackward>
                              : pool_band<T, Norm{kNorm}, 0, kBackward>;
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
    constexpr Index kBandBytes = 1024 * sizeof(Vec<T>);  // a 32×32 image is one band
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

  void run(Index task, Index later) {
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

    Band<T> band = Band<T>{out_rows, tasks_.channels, p.x, p.y, p.dy, p.dx}.moved(in, out);
    if (takes_planes(later)) {
      const auto kernel = p.dy ? kernel_for<T, true>(p, true) : kernel_for<T, false>(p, true);
      if (tasks_.bands == 1) band.out_rows *= count;  // the planes follow one another
      for (Index i = 0; i < (tasks_.bands == 1 ? 1 : count); ++i)
        kernel(p, band.moved(i * plane, i * out_plane));
      return;
    }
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
      kernel_for<T, false>(p, false)(p, band);
      if (tasks_.transposes) separate_images(band.y, out_pixels, p.y + out, out_plane, count);
      return;
    }

    if (tasks_.transposes) {
      interleave_images(p.y + out, out_plane, count, out_pixels, y_.data());
      interleave_images(p.dy + out, out_plane, count, out_pixels, dy_.data());
      band.dy = dy_.data(), band.dx = dx_.data();
    }
    if (!p.tiles_exactly()) std::fill_n(band.dx, size, T{});
    kernel_for<T, true>(p, false)(p, band);
    for_each_vector<T>(p.tanh ? size : 0, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
      const Vec<T> squashed = load(band.x + at, lanes);
      store(band.dx + at, load(band.dx + at, lanes) * (1 - squashed * squashed), lanes);
    });
    if (tasks_.transposes) separate_images(band.dx, pixels, p.dx + in, plane, count);
  }

 private:
  // `later` tasks follow this one on its thread.
  bool takes_planes(Index later) const {
    const Pooling<T>& p = pooling_;
    if (!tasks_.transposes || !p.two_by_two() || !p.tiles_exactly()) return false;
    if (p.out_width >= kLanes<T>) return true;
    // Lanes go unused, which costly powers do not repay, and a whole group must take the spill.
    return p.norm != Norm::kGeneral && 2 * p.out_width >= kLanes<T> && tasks_.bands == 1 &&
           later >= 2;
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
  prefer_huge_pages(pooling.dx, static_cast<Index>(inputs));
  parallel_for(threads, threads, [&](Index thread) {
    SLR_ISA::Pooler<T> pooler(pooling, tasks);
    const Range own = Range::share(tasks.count, thread, threads);
    for (Index task = own.begin; task < own.end; ++task) pooler.run(task, own.end - 1 - task);
  });
}

template void pool_cpu<Isa::SLR_ISA>(const Pooling<float>&, int);
template void pool_cpu<Isa::SLR_ISA>(const Pooling<double>&, int);

}  // namespace slr::lp_pool
