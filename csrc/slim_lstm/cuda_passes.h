// The two passes as one GPU thread sees them: it follows one unit of one item in one direction.
//
// Both have the same shape, so each kernel in cuda.cu serves both. Turn after turn, a pass takes a
// matrix product of the vector that its previous turn emitted, and emits the next:
//
//             matrix   emits   turns
//   forward   U        h       one per step
//   backward  Uᵀ       dz      one per step, last first, and one more for the product into dh0
#pragma once

#include "common/cuda.h"
#include "common/device_math.h"
#include "slim_lstm/layer.h"

namespace slr::lstm {

struct Strand {
  int direction;
  Index item, length;
};

template <class T>
__device__ __forceinline__ Strand strand_of(const Layer<T>& layer, int direction, Index item) {
  return {direction, item, layer.layout.length(item)};
}

template <class T>
__device__ __forceinline__ Index row_of(const Layer<T>& layer, const Strand& strand, Index step) {
  return layer.layout.row(strand.direction, step, strand.item, strand.length);
}

// Not weights[direction]: a run-time index would copy the kernel's parameters to local memory.
template <class T>
__device__ __forceinline__ Weights<T> weights_of(const Layer<T>& layer, int direction) {
  return direction ? layer.weights[1] : layer.weights[0];
}

template <class T>
__device__ __forceinline__ Unit<T> load_unit(const Layer<T>& layer, int direction, int unit) {
  const Cell& cell = layer.cell;
  const CellMath<DeviceMath<T>> math{cell, layer.activation};
  const Weights<T> weights = weights_of(layer, direction);
  Unit<T> result;
  SLR_UNROLL
  for (int gate = 0; gate < kGates; ++gate) {
    const auto read = [&](const T* values, GateSet gates) {
      return values && gates.has(gate) ? values[gates.slot(gate) * layer.hidden + unit] : T{};
    };
    result.offset[gate] = math.offset(gate, read(weights.bias, cell.bias), layer.forget);
    result.diagonal[gate] = read(weights.diagonal, cell.diagonal);
  }
  return result;
}

template <class T>
struct ForwardPass {
  using Real = T;
  static constexpr int kExtraTurns = 0;

  struct State {
    Unit<T> unit;
    T h, c;
  };
  struct Inputs {
    Index row;
    T projection[kGates];
  };

  Forward<T> layer;

  // The matrix has sums_per_unit() blocks of H rows, and depth() columns.
  SLR_INLINE int sums_per_unit() const { return layer.cell.dense.count(); }
  SLR_INLINE int depth() const { return static_cast<int>(layer.hidden); }
  __device__ const T* matrix(int direction) const { return weights_of(layer, direction).dense; }

  // Where global memory holds the vector that a turn multiplies. Null means zeros.
  __device__ const T* operand(const Strand& strand, Index turn) const {
    if (turn > 0) return layer.y + layer.y_at(strand.direction, row_of(layer, strand, turn - 1));
    return layer.h0 ? layer.h0 + layer.state_at(strand.direction, strand.item) : nullptr;
  }

  __device__ State resume(const Strand& strand, int unit, Index turn) const {
    const Index at = layer.state_at(strand.direction, strand.item) + unit;
    const T* const h = turn ? layer.hn : layer.h0;
    const T* const c = turn ? layer.cn : layer.c0;
    return {load_unit(layer, strand.direction, unit), h ? h[at] : T{}, c ? c[at] : T{}};
  }

  __device__ void suspend(const Strand& strand, int unit, const State& state) const {
    const Index at = layer.state_at(strand.direction, strand.item) + unit;
    layer.hn[at] = state.h;
    layer.cn[at] = state.c;
  }

  // Depends on no earlier turn, so it can be issued ahead of time. Past the end it reads nothing.
  __device__ Inputs fetch(const Strand& strand, int unit, Index turn) const {
    Inputs inputs = {};
    if (turn >= strand.length) return inputs;
    const GateSet gates = layer.cell.input;
    inputs.row = row_of(layer, strand, turn);
    const T* const x = layer.x + layer.blocks_at(strand.direction, inputs.row, gates.count());
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (gates.has(gate)) inputs.projection[gate] = x[gates.slot(gate) * layer.hidden + unit];
    }
    return inputs;
  }

  // sum(block) is the unit's part of the product. `emitted`, unless null, gets a copy of the
  // vector.
  template <class Sum>
  __device__ __forceinline__ void advance(const Strand& strand, int unit, Index /*turn*/,
                                          const Inputs& inputs, Sum sum, State& state,
                                          T* emitted) const {
    const Cell& cell = layer.cell;
    const CellMath<DeviceMath<T>> math{cell, layer.activation};
    T gates[kGates];
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      gates[gate] = inputs.projection[gate];
      if (cell.dense.has(gate)) gates[gate] += sum(cell.dense.slot(gate));
    }
    state.c = math.next_c(state.unit, gates, state.h, state.c);
    state.h = math.next_h(gates[kOutput], state.c);
    if (emitted) emitted[unit] = state.h;
    layer.y[layer.y_at(strand.direction, inputs.row) + unit] = state.h;
    if (!layer.saved) return;

    T* const saved =
        layer.saved + layer.blocks_at(strand.direction, inputs.row, cell.saved_blocks()) + unit;
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (cell.products().has(gate)) saved[cell.products().slot(gate) * layer.hidden] = gates[gate];
    }
    saved[cell.products().count() * layer.hidden] = state.c;
  }
};

template <class T>
struct BackwardPass {
  using Real = T;
  static constexpr int kExtraTurns = 1;

  struct State {
    Unit<T> unit, unit_gradient;
    T dh, dc;
  };
  struct Inputs {
    Index row;
    StepRecord<T> step;
    T dy;
  };

  CudaBackward<T> layer;

  SLR_INLINE int sums_per_unit() const { return layer.cell.dense.count() > 0; }
  SLR_INLINE int depth() const { return static_cast<int>(layer.cell.dense.count() * layer.hidden); }
  __device__ const T* matrix(int direction) const {
    return layer.dense_transposed + direction * layer.hidden * depth();
  }

  __device__ const T* operand(const Strand& strand, Index turn) const {
    return turn ? dz_of(strand, row_of(layer, strand, strand.length - turn)) : nullptr;
  }

  __device__ State resume(const Strand& strand, int unit, Index /*turn*/) const {
    const Index at = layer.state_at(strand.direction, strand.item) + unit;
    return {load_unit(layer, strand.direction, unit), {}, layer.dh[at], layer.dc[at]};
  }

  __device__ void suspend(const Strand& strand, int unit, const State& state) const {
    const Index at = layer.state_at(strand.direction, strand.item);
    layer.dh[at + unit] = state.dh;
    layer.dc[at + unit] = state.dc;
    const GateSet diagonal = layer.cell.diagonal, bias = layer.cell.bias;
    T* const sums = layer.unit_gradients + at * (diagonal.count() + bias.count()) + unit;
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (diagonal.has(gate)) {
        sums[diagonal.slot(gate) * layer.hidden] += state.unit_gradient.diagonal[gate];
      }
      if (bias.has(gate)) {
        sums[(diagonal.count() + bias.slot(gate)) * layer.hidden] +=
            state.unit_gradient.offset[gate];
      }
    }
  }

  __device__ Inputs fetch(const Strand& strand, int unit, Index turn) const {
    Inputs inputs = {};
    if (turn >= strand.length) return inputs;
    const GateSet products = layer.cell.products();
    const Index step = strand.length - 1 - turn, c_offset = products.count() * layer.hidden;
    const auto saved_at = [&](Index row) {
      return layer.saved + layer.blocks_at(strand.direction, row, layer.cell.saved_blocks()) + unit;
    };
    inputs.row = row_of(layer, strand, step);
    inputs.dy = layer.dy[layer.y_at(strand.direction, inputs.row) + unit];
    const T* const saved = saved_at(inputs.row);
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (products.has(gate)) inputs.step.gates[gate] = saved[products.slot(gate) * layer.hidden];
    }
    inputs.step.c = saved[c_offset];
    if (step > 0) {
      const Index previous = row_of(layer, strand, step - 1);
      inputs.step.previous_c = saved_at(previous)[c_offset];
      inputs.step.previous_h = layer.y[layer.y_at(strand.direction, previous) + unit];
    } else {
      const Index at = layer.state_at(strand.direction, strand.item) + unit;
      if (layer.c0) inputs.step.previous_c = layer.c0[at];
      if (layer.h0) inputs.step.previous_h = layer.h0[at];
    }
    return inputs;
  }

  template <class Sum>
  __device__ __forceinline__ void advance(const Strand& strand, int unit, Index turn,
                                          const Inputs& inputs, Sum sum, State& state,
                                          T* emitted) const {
    const Cell& cell = layer.cell;
    if (cell.dense.count() && turn > 0) state.dh += sum(0);
    if (turn == strand.length) return;

    const CellMath<DeviceMath<T>> math{cell, layer.activation};
    T dz[kGates];
    state.dh += inputs.dy;
    math.step_back(state.unit, inputs.step, state.dh, state.dc, dz, state.unit_gradient);
    T* const dz_row = dz_of(strand, inputs.row);
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (!cell.products().has(gate)) continue;
      const Index at = cell.products().slot(gate) * layer.hidden + unit;
      dz_row[at] = dz[gate];
      if (emitted) emitted[at] = dz[gate];
    }
    if (layer.previous_h) {
      layer.previous_h[layer.blocks_at(strand.direction, inputs.row, 1) + unit] =
          inputs.step.previous_h;
    }
  }

  __device__ T* dz_of(const Strand& strand, Index row) const {
    return layer.dz + layer.blocks_at(strand.direction, row, layer.cell.products().count());
  }
};

}  // namespace slr::lstm
