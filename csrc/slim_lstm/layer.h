// What the kernels of one layer are given. All memory is torch's, contiguous and already checked.
//
// D directions, B items, T steps, I inputs, H units. Sequences are matrices of N rows, one for each
// step of each item; Layout says which.
#pragma once

#include "common/isa.h"
#include "common/lengths.h"
#include "common/tensor.h"
#include "slim_lstm/cell.h"

namespace slr::lstm {

constexpr int kMaxDirections = 2;

struct Layout {
  Index steps, batch, rows;
  Index step_stride, item_stride;
  const Index* lengths;       // (B), or null if all are T
  const Index* step_offsets;  // (T) for a packed sequence, or null

  SLR_INLINE Index length(Index item) const { return Lengths{lengths, steps}[item]; }

  SLR_INLINE Index row(Index time, Index item) const {
    return (step_offsets ? step_offsets[time] : time * step_stride) + item * item_stride;
  }

  // The row that a direction reads at its given step: the reverse one starts at the item's end.
  SLR_INLINE Index row(int direction, Index step, Index item, Index length) const {
    return row(direction ? length - 1 - step : step, item);
  }
};

// One direction's parameters or their gradients, in blocks of H rows per gate. Null if absent.
template <class T>
struct Weights {
  T* input;     // (gates·H, I)
  T* dense;     // (gates·H, H)
  T* diagonal;  // (gates·H)
  T* bias;      // (gates·H)
};

template <class T>
struct Layer {
  int variant;
  Cell cell;
  Activation activation;
  T forget;
  int directions;
  Index inputs, hidden;
  Layout layout;
  Weights<T> weights[kMaxDirections];
  const T* h0;  // (D, B, H), or null for zeros
  const T* c0;  // likewise
  T* y;         // (N, D·H): the forward pass writes it and the backward pass reads it
  T* saved;     // (D, N, saved_blocks·H), likewise; null in inference

  SLR_INLINE Index state_at(int direction, Index item) const {
    return (direction * layout.batch + item) * hidden;
  }
  SLR_INLINE Index y_at(int direction, Index row) const {
    return (row * directions + direction) * hidden;
  }
  // In an array of shape (D, N, blocks·H).
  SLR_INLINE Index blocks_at(int direction, Index row, int blocks) const {
    return (direction * layout.rows + row) * blocks * hidden;
  }
};

template <class T>
struct Forward : Layer<T> {
  const T* x;  // CPU: (N, I). GPU: Wx, (D, N, input gates·H).
  T* hn;       // (D, B, H)
  T* cn;       // (D, B, H)
};

template <class T>
struct Backward : Layer<T> {
  const T* dy;  // (N, D·H)
  T* dh;        // (D, B, H): comes in as the gradient of hn and leaves as that of h0, if given
  T* dc;        // likewise
};

template <class T>
struct CpuBackward : Backward<T> {
  const T* x;  // (N, I)
  T* dx;       // (N, I), or null if not wanted
  Weights<T> gradients[kMaxDirections];
};

// The GPU leaves the products over all steps to torch, and writes their factors.
template <class T>
struct CudaBackward : Backward<T> {
  const T* dense_transposed;  // (D, H, dense gates·H), or null
  T* dz;                      // (D, N, product gates·H)
  T* previous_h;              // (D, N, H), or null without dense weights
  T* unit_gradients;          // (D, B, (diagonal gates + bias gates)·H), zero on entry
};

template <Isa, class T>
void forward_cpu(const Forward<T>& layer, int threads);
template <Isa, class T>
void backward_cpu(const CpuBackward<T>& layer, int threads);

template <class T>
void forward_cuda(const Forward<T>& layer, const Device& device);
template <class T>
void backward_cuda(const CudaBackward<T>& layer, const Device& device);

}  // namespace slr::lstm
