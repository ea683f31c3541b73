// The maths of every slim LSTM cell, for one unit and one step:
//
//   i, f, o = σ(z),  g = act(z),  z = Wx + Uh + u·h + b  with the terms that the variant keeps
//   c' = f·c + i·g,  h' = o·act(c')
//
// V is a scalar on the GPU and a vector of units on the CPU. The CPU passes a constant Cell, so the
// branches on it fold away; on the GPU they are uniform across the launch.
#pragma once

#include "common/portable.h"

namespace slr::lstm {

enum Gate { kInput, kForget, kCandidate, kOutput, kGates };  // nn.LSTM's order

struct GateSet {
  unsigned bits;

  SLR_INLINE constexpr bool has(int gate) const { return bits >> gate & 1; }
  // A gate's position among the set's, which is its block of rows in a parameter.
  SLR_INLINE constexpr int slot(int gate) const {
    return (gate > 0 && has(0)) + (gate > 1 && has(1)) + (gate > 2 && has(2)) +
           (gate > 3 && has(3));
  }
  SLR_INLINE constexpr int count() const { return slot(kGates); }
  SLR_INLINE constexpr GateSet operator|(GateSet other) const { return {bits | other.bits}; }
};

// Which gates have each term. A gate with none is fixed: i = 1, f = α, o = 1.
struct Cell {
  GateSet input;     // Wx
  GateSet dense;     // Uh
  GateSet diagonal;  // u·h
  GateSet bias;      // b

  // These gates need a matrix product, so they are saved for the backward pass, not recomputed.
  SLR_INLINE constexpr GateSet products() const { return input | dense; }
  SLR_INLINE constexpr GateSet varying() const { return products() | diagonal; }
  SLR_INLINE constexpr GateSet learned() const { return varying() | bias; }
  // Blocks of H values saved per step: the products' gates, then c.
  SLR_INLINE constexpr int saved_blocks() const { return products().count() + 1; }
  // Where the gates with an input term start among the products' gates.
  SLR_INLINE constexpr int first_input_slot() const {
    return products().slot(input.has(kInput) ? kInput : kCandidate);
  }
};

struct Variant {
  const char* name;
  Cell cell;
};

constexpr GateSet kNone{0b0000}, kI{0b0001}, kG{0b0100}, kIG{0b0101}, kIFO{0b1011}, kAll{0b1111};

// clang-format off
constexpr Variant kVariants[] = {
    //          Wx    Uh     u·h    b
    {"lstm",   {kAll, kAll,  kNone, kAll}},
    {"lstm1",  {kG,   kAll,  kNone, kAll}},
    {"lstm2",  {kG,   kAll,  kNone, kG}},
    {"lstm3",  {kG,   kG,    kNone, kAll}},
    {"lstm4",  {kG,   kG,    kIFO,  kG}},
    {"lstm5",  {kG,   kG,    kIFO,  kAll}},
    {"lstm4a", {kG,   kG,    kI,    kG}},
    {"lstm5a", {kG,   kG,    kI,    kIG}},
    {"lstm6",  {kG,   kG,    kNone, kG}},
    {"lstm6a", {kG,   kNone, kG,    kG}},
    {"lstm10", {kG,   kNone, kAll,  kG}},
    {"lstm11", {kG,   kNone, kAll,  kAll}},
};
// clang-format on
constexpr int kVariantCount = sizeof kVariants / sizeof kVariants[0];

enum class Activation { kTanh, kSigmoid, kRelu };
constexpr const char* kActivationNames[] = {"tanh", "sigmoid", "relu"};

// A unit's parameters that are not matrices, or their gradients.
template <class V>
struct Unit {
  V offset[kGates];  // b; for a gate that does not vary with time, the gate's value
  V diagonal[kGates];
};

// What the backward pass knows of a step.
template <class V>
struct StepRecord {
  V gates[kGates];  // only those in Cell::products()
  V c, previous_c, previous_h;
};

template <class Math>
struct CellMath {
  using V = typename Math::V;

  Cell cell;
  Activation activation;

  SLR_INLINE V activate(V z) const {
    if (activation == Activation::kTanh) return Math::tanh(z);
    if (activation == Activation::kSigmoid) return Math::sigmoid(z);
    return z < V{} ? V{} : z;
  }

  // The gradient before the activation, from its output and the gradient after it.
  SLR_INLINE V through_activation(V output, V gradient) const {
    if (activation == Activation::kTanh) return gradient * (1.f - output * output);
    if (activation == Activation::kSigmoid) return gradient * (output - output * output);
    return output > V{} ? gradient : V{};
  }

  SLR_INLINE V offset(int gate, V bias, V forget) const {
    if (cell.varying().has(gate)) return bias;
    return cell.bias.has(gate) ? Math::sigmoid(bias) : forget;
  }

  // `product` is the gate's Wx + Uh.
  SLR_INLINE V gate_value(int gate, const Unit<V>& unit, V product, V h) const {
    if (!cell.learned().has(gate) && gate != kForget) return V{} + 1.f;
    V z = unit.offset[gate];
    if (!cell.varying().has(gate)) return z;
    if (cell.products().has(gate)) z += product;
    if (cell.diagonal.has(gate)) z += unit.diagonal[gate] * h;
    return gate == kCandidate ? activate(z) : Math::sigmoid(z);
  }

  // The first half of a step. `gates` comes in as the products and leaves as the gates' values.
  SLR_INLINE V next_c(const Unit<V>& unit, V (&gates)[kGates], V h, V c) const {
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (gate != kCandidate) gates[gate] = gate_value(gate, unit, gates[gate], h);
    }
    // Last, so that its branch on the activation does not keep the sigmoids from interleaving.
    gates[kCandidate] = gate_value(kCandidate, unit, gates[kCandidate], h);
    return gates[kForget] * c + gates[kInput] * gates[kCandidate];
  }

  SLR_INLINE V next_h(V output_gate, V c) const { return output_gate * activate(c); }

  // Takes dh and dc from after the step to before it, except for dh's Uᵀ·dz, which is the caller's
  // to add. Sets dz, the gradient of each gate's z, and adds this step's share to `unit_gradient`.
  SLR_INLINE void step_back(const Unit<V>& unit, const StepRecord<V>& step, V& dh, V& dc,
                            V (&dz)[kGates], Unit<V>& unit_gradient) const {
    V gates[kGates];
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      gates[gate] = cell.products().has(gate) ? step.gates[gate]
                                              : gate_value(gate, unit, V{}, step.previous_h);
    }
    const V squashed = activate(step.c);
    dc += through_activation(squashed, dh * gates[kOutput]);
    dz[kInput] = dc * gates[kCandidate];
    dz[kForget] = dc * step.previous_c;
    dz[kCandidate] = through_activation(gates[kCandidate], dc * gates[kInput]);
    dz[kOutput] = dh * squashed;
    dc *= gates[kForget];
    dh = V{};
    SLR_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      if (gate != kCandidate) dz[gate] *= gates[gate] - gates[gate] * gates[gate];
      if (cell.bias.has(gate)) unit_gradient.offset[gate] += dz[gate];
      if (cell.diagonal.has(gate)) {
        unit_gradient.diagonal[gate] += dz[gate] * step.previous_h;
        dh += dz[gate] * unit.diagonal[gate];
      }
    }
  }
};

}  // namespace slr::lstm
