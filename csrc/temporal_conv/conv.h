// Length-preserving convolution over time, which reads no padding and writes zeros there.
#pragma once

#include "common/isa.h"
#include "common/lengths.h"
#include "common/tensor.h"

namespace slr::temporal {

// A bilinear algorithm, as in Winograd's and Toom's: a tile of `outputs` frames takes `products`
// matrix products instead of outputs · taps.
//
//   y[o] = Σp from_products[o][p] · (Σj from_taps[p][j]·W[j]) (Σi from_inputs[p][i]·x[i])
template <class T>
struct Algorithm {
  Index taps, outputs, products;
  const T* from_inputs;    // (products, outputs + taps - 1)
  const T* from_taps;      // (products, taps)
  const T* from_products;  // (outputs, products)
};

// Some adjacent channels of a (B, T, pitch) array.
template <class T>
struct Channels {
  T* data;
  Index count, pitch;
};

enum class ConvPass {
  kForward,         // y = W * x
  kInputGradient,   // x = Wᵀ * y, with y the gradient of the output
  kAddToInput,      // x += Wᵀ * y
  kWeightGradient,  // W from x and the gradient y
};

template <class T>
struct Conv {
  ConvPass pass;
  Index batch;
  Lengths lengths;  // its limit is T
  Algorithm<T> algorithm;
  Channels<T> x, y;
  T* weights;  // (y.count, taps, x.count)
};

template <Isa, class T>
void conv_cpu(const Conv<T>& conv, int threads);

// On the GPU torch multiplies the weights by each frame's window of frames.
template <class T>
struct Windows {
  Index batch, taps, channels;
  Lengths lengths;
  T* frames;   // (B, T, C)
  T* windows;  // (B, T, taps, C)
};

// Fills the windows from the frames, or with `adjoint` sums them back into the frames.
template <class T>
void unfold_cuda(const Windows<T>& windows, bool adjoint, const Device& device);

}  // namespace slr::temporal
