// A depthwise 3x3x3 convolution with zero padding, over channels-last video. `Lanes` is what one
// thread holds of the channels: a vector on the CPU, one value on the GPU.
#pragma once

#include "common/isa.h"
#include "common/tensor.h"

namespace slr::depthwise {

constexpr int kTaps = 27;

enum class Pass { kForward, kInputGradient, kWeightGradient };

// (clips, frames, height, width, channels)
template <class T>
struct Video {
  T* data;
  Index height, width;
};

template <class T>
struct Convolution {
  Video<T> x, y;  // or their gradients
  T* weights;     // (kTaps, channels); for their gradient, `parts` of those, to be summed
  Index clips, frames, channels, parts;
  int stride;  // along the height and the width
  Pass pass;

  SLR_INLINE Index rows(const Video<T>& video) const { return clips * frames * video.height; }
  SLR_INLINE T* row(const Video<T>& video, Index index) const {
    return video.data + index * video.width * channels;
  }
};

// The rows that each (time, height) tap joins to one row of y, or of x when going back.
template <class T, int kStride, bool kBack>
struct Sources {
  const T* rows[9];  // null in the padding

  SLR_INLINE Sources(const Convolution<T>& c, Index row) {
    const Video<T>&from = kBack ? c.y : c.x, &to = kBack ? c.x : c.y;
    const Index image = row / to.height, line = row % to.height, frame = image % c.frames;
    SLR_UNROLL
    for (int tap = 0; tap < 9; ++tap) {
      const int dt = kBack ? 1 - tap / 3 : tap / 3 - 1;
      const Index scaled = kBack ? line + 1 - tap % 3 : line * kStride + tap % 3 - 1;
      const Index source = kBack ? scaled / kStride : scaled;
      const bool inside = 0 <= frame + dt && frame + dt < c.frames && scaled >= 0 &&
                          source < from.height && (!kBack || scaled % kStride == 0);
      rows[tap] = inside ? c.row(from, (image + dt) * from.height + source) : nullptr;
    }
  }
};

// Computes kWide neighbouring pixels from `first`, loading each source pixel once. Going back,
// `first` is a multiple of the stride. Unless kRagged, all of them lie inside the row.
template <int kWide, bool kRagged, class T, int kStride, bool kBack, class Lanes>
SLR_INLINE void convolve(const Convolution<T>& c, const Sources<T, kStride, kBack>& sources, T* out,
                         Index first, Lanes lanes) {
  using V = typename Lanes::Value;
  constexpr int kFirst = kBack && kStride > 1 ? 0 : -1;
  constexpr int kLast = kBack ? kWide / kStride : (kWide - 1) * kStride + 1;
  const Index origin = kBack ? first / kStride : first * kStride, channels = c.channels;
  const Index width = kBack ? c.y.width : c.x.width;
  V sums[kWide] = {};
#ifdef __CUDACC__  // to keep the rows in registers; on the CPU it only makes the build slow
  SLR_UNROLL
#endif
  for (int tap = 0; tap < 9; ++tap) {
    if (!sources.rows[tap]) continue;
    const T* row = sources.rows[tap] + origin * channels;
    const T* own = c.weights + 3 * tap * channels;
    const V weights[3] = {lanes.read(own), lanes.read(own + channels),
                          lanes.read(own + 2 * channels)};
    SLR_UNROLL
    for (int at = kFirst; at <= kLast; ++at) {
      if (at < 0 ? origin == 0 : (kRagged || at == kLast) && origin + at >= width) continue;
      const V value = lanes.read(row + at * channels);
      SLR_UNROLL
      for (int k = 0; k < 3; ++k) {
        const int scaled = kBack ? at * kStride + k - 1 : at + 1 - k;
        const int pixel = kBack ? scaled : scaled / kStride;
        if (scaled >= 0 && pixel < kWide && (kBack || scaled % kStride == 0)) {
          sums[pixel] += weights[k] * value;
        }
      }
    }
  }
  SLR_UNROLL
  for (int pixel = 0; pixel < kWide; ++pixel) {
    if (kRagged && first + pixel >= (kBack ? c.x.width : c.y.width)) break;
    lanes.write(out + (first + pixel) * channels, sums[pixel]);
  }
}

// Adds one row of y's gradient to the nine sums of the taps at one time offset.
template <class T, int kStride, class Lanes>
SLR_INLINE void correlate(const Convolution<T>& c, const Sources<T, kStride, false>& sources,
                          int time, const T* gradients, typename Lanes::Value* sums, Lanes lanes) {
  const Index channels = c.channels;
  for (Index column = 0; column < c.y.width; ++column) {
    const auto gradient = lanes.read(gradients + column * channels);
    const bool has_right = column * kStride + 1 < c.x.width;
    SLR_UNROLL
    for (int line = 0; line < 3; ++line) {
      if (!sources.rows[3 * time + line]) continue;
      const T* centre = sources.rows[3 * time + line] + column * kStride * channels;
      if (column > 0) sums[3 * line] += gradient * lanes.read(centre - channels);
      sums[3 * line + 1] += gradient * lanes.read(centre);
      if (has_right) sums[3 * line + 2] += gradient * lanes.read(centre + channels);
    }
  }
}

template <Isa, class T>
void convolve_cpu(const Convolution<T>& convolution, int threads);
template <class T>
void convolve_cuda(const Convolution<T>& convolution, const Device& device);

}  // namespace slr::depthwise
