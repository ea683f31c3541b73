// Lp-pooling on the GPU, a thread per window. Where windows overlap, the backward pass takes
// several launches, each over windows that do not, so it needs no atomics and repeats exactly.
#include <algorithm>

#include "common/cuda.h"
#include "common/device_math.h"
#include "lp_pool/window.h"

namespace slr::lp_pool {
namespace {

constexpr int kThreads = 256;

// Every `step`-th window from `first`, `count` of them, along one axis.
struct Comb {
  unsigned first, step, count;
};

// Few enough images that 32-bit arithmetic, which divides far faster, can index them.
template <class T>
struct Launch {
  Pooling<T> pooling;
  Comb rows, columns;
};

template <class T, int kSide, bool kBackward>
__global__ void __launch_bounds__(kThreads, 2) pool(const Launch<T> launch) {
  using Math = DeviceMath<T>;
  const Pooling<T>& p = launch.pooling;
  const auto channels = static_cast<unsigned>(p.channels);
  unsigned rest = blockIdx.x * kThreads + threadIdx.x;
  const auto take = [&](unsigned size) {
    const unsigned index = rest % size;
    rest /= size;
    return index;
  };
  const unsigned channel = channels > 1 ? take(channels) : 0;
  const unsigned column = launch.columns.first + take(launch.columns.count) * launch.columns.step;
  const unsigned row = launch.rows.first + take(launch.rows.count) * launch.rows.step;
  if (rest >= p.images) return;

  const unsigned out = ((rest * p.out_height + row) * p.out_width + column) * channels + channel;
  const unsigned corner =
      ((rest * p.height + row * p.stride_y) * p.width + column * p.stride_x) * channels + channel;
  const auto offset = [&](int i, int j) { return corner + (i * p.width + j) * channels; };
  const auto fetch = [&](int i, int j) {
    return p.tanh ? Math::tanh(p.x[offset(i, j)]) : p.x[offset(i, j)];
  };

  const Window<Math, kSide> window(p, p.norm);
  T held[kSide ? kSide * kSide : 1] = {};
  if constexpr (kSide > 0)
    window.for_each_input([&](int i, int j) { held[i * kSide + j] = fetch(i, j); });
  const auto read = [&](int i, int j) { return kSide ? held[i * kSide + j] : fetch(i, j); };
  if constexpr (kBackward) {
    window.differentiate(read, p.y[out], p.dy[out], [&](int i, int j, T gradient) {
      if (p.tanh) gradient *= 1 - read(i, j) * read(i, j);
      p.dx[offset(i, j)] = p.overlaps() ? p.dx[offset(i, j)] + gradient : gradient;
    });
  } else {
    p.y[out] = window.pool(read);
  }
}

template <class T, bool kBackward>
void launch_combs(const Gpu& gpu, const Pooling<T>& p) {
  const auto kernel = p.two_by_two() ? pool<T, 2, kBackward> : pool<T, 0, kBackward>;
  const int step_y = kBackward ? ceil_div(p.window_height, p.stride_y) : 1;
  const int step_x = kBackward ? ceil_div(p.window_width, p.stride_x) : 1;
  const auto comb = [](int first, int step, int size) {
    return Comb{unsigned(first), unsigned(step), unsigned(ceil_div(size - first, step))};
  };
  for (int row = 0; row < std::min(step_y, p.out_height); ++row) {
    for (int column = 0; column < std::min(step_x, p.out_width); ++column) {
      const Launch<T> launch{p, comb(row, step_y, p.out_height), comb(column, step_x, p.out_width)};
      const Index windows = p.images * launch.rows.count * launch.columns.count * p.channels;
      gpu.launch(kernel, {ceil_div(windows, kThreads), kThreads}, launch);
    }
  }
}

}  // namespace

template <class T>
void pool_cuda(const Pooling<T>& pooling, const Device& device) {
  const Gpu gpu(device);
  const Index size = pooling.channels * pooling.height * pooling.width;
  const Index out_size = pooling.channels * pooling.out_height * pooling.out_width;
  require(size <= INT_MAX, "on a GPU, one image may hold at most 2^31 - 1 values");
  if (pooling.dy && !pooling.tiles_exactly()) gpu.clear(pooling.dx, pooling.images * size);
  for (Index first = 0; first < pooling.images; first += INT_MAX / size) {
    Pooling<T> part = pooling;
    part.images = std::min(INT_MAX / size, pooling.images - first);
    part.x += first * size;
    part.y += first * out_size;
    if (!part.dy) {
      launch_combs<T, false>(gpu, part);
      continue;
    }
    part.dx += first * size;
    part.dy += first * out_size;
    launch_combs<T, true>(gpu, part);
  }
}

template void pool_cuda(const Pooling<float>&, const Device&);
template void pool_cuda(const Pooling<double>&, const Device&);

}  // namespace slr::lp_pool
