// The depthwise convolution on the GPU. Neighbouring threads take neighbouring channels, so loads
// coalesce. Each part of the weights' gradient has its own sums, so there are no atomics.
#include "common/cuda.h"
#include "depthwise_conv/taps.h"

namespace slr::depthwise {
namespace {

constexpr int kThreads = 128;
constexpr int kWide = 4;

template <class T>
struct Lane {
  using Value = T;
  Index channel;

  SLR_INLINE T read(const T* pixel) const { return pixel[channel]; }
  SLR_INLINE void write(T* pixel, T value) const { pixel[channel] = value; }
};

// A thread for each channel of kWide pixels.
template <class T, int kStride, bool kBack>
__global__ void __launch_bounds__(kThreads) convolve_tiles(const Convolution<T> c) {
  const Video<T>& to = kBack ? c.x : c.y;
  const Index tiles = ceil_div(to.width, kWide);
  const Index tile = global_thread() / c.channels, row = tile / tiles;
  if (row >= c.rows(to)) return;
  convolve<kWide, true>(c, Sources<T, kStride, kBack>(c, row), c.row(to, row), tile % tiles * kWide,
                        Lane<T>{global_thread() % c.channels});
}

// A thread for each channel of each part.
template <class T, int kStride>
__global__ void __launch_bounds__(kThreads, 1) correlate_parts(const Convolution<T> c) {
  const Index part = global_thread() / c.channels;
  if (part >= c.parts) return;
  const Lane<T> lane{global_thread() % c.channels};
  T sums[kTaps] = {};
  for (Index row = part; row < c.rows(c.y); row += c.parts) {
    const Sources<T, kStride, false> sources(c, row);
    SLR_UNROLL
    for (int time = 0; time < 3; ++time) {
      correlate(c, sources, time, c.row(c.y, row), sums + 9 * time, lane);
    }
  }
  SLR_UNROLL
  for (int tap = 0; tap < kTaps; ++tap) {
    lane.write(c.weights + (part * kTaps + tap) * c.channels, sums[tap]);
  }
}

template <int kStride, class T>
void launch_pass(const Gpu& gpu, const Convolution<T>& c) {
  const auto launch = [&](auto kernel, Index groups) {
    gpu.launch(kernel, {ceil_div(groups * c.channels, kThreads), kThreads}, c);
  };
  const auto tiles = [&](const Video<T>& to) { return c.rows(to) * ceil_div(to.width, kWide); };
  if (c.pass == Pass::kForward) return launch(convolve_tiles<T, kStride, false>, tiles(c.y));
  if (c.pass == Pass::kInputGradient) return launch(convolve_tiles<T, kStride, true>, tiles(c.x));
  launch(correlate_parts<T, kStride>, c.parts);
}

}  // namespace

template <class T>
void convolve_cuda(const Convolution<T>& c, const Device& device) {
  const Gpu gpu(device);
  c.stride == 1 ? launch_pass<1>(gpu, c) : launch_pass<2>(gpu, c);
}

template void convolve_cuda(const Convolution<float>&, const Device&);
template void convolve_cuda(const Convolution<double>&, const Device&);

}  // namespace slr::depthwise
