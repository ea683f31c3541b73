// The maths of the CTC loss and of forced alignment. Both devices compile it.
//
// Position j of the lattice holds label j and the blank before it; position L has the last blank.
// From frame to frame
//
//   entering = blank[j] ⊕ label[j-1]
//   blank[j] = entering ⊗ p(blank)
//   label[j] = (label[j] ⊕ (label j repeats label j-1 ? blank[j] : entering)) ⊗ p(label j)
//
// The loss sums over paths, and runs the same step backwards in time with j+1 as the neighbour.
// Alignment keeps the best path instead.
#pragma once

#include <cmath>

#include "common/isa.h"
#include "common/lengths.h"
#include "common/scaled.h"
#include "common/tensor.h"

namespace slr::ctc {

// B items of up to T frames, V tokens and S labels. Memory is torch's, already checked.
template <class T>
struct Lattice {
  Index batch, tokens, blank;
  Lengths lengths, target_lengths;  // their limits are T and S
  const T* logits;                  // (B, T, V), each frame contiguous
  Index item_stride, frame_stride;
  const Index* targets;  // (B, S)
  T* normalisers;        // (B, T, 2): each frame's largest logit, and log Σ exp(logit - largest)
  T* losses;             // (B): minus the log-probability of all paths, or of the best
  // (B, T, S + 1). Loss: the posterior of each label, or null if no gradient is wanted.
  // Alignment: the choices made at each position.
  T* cells;
  Index* path;  // (B, T) for alignment, else null: the label each frame shows, or -1

  SLR_INLINE Index frame_at(Index item, Index time) const { return item * lengths.limit + time; }
  SLR_INLINE const T* logits_at(Index item, Index time) const {
    return logits + item * item_stride + time * frame_stride;
  }
  SLR_INLINE T* cells_at(Index item, Index time) const {
    return cells + frame_at(item, time) * (target_lengths.limit + 1);
  }

  // The blank for positions outside the target, and for tokens that a GPU could not check.
  SLR_INLINE Index label(Index item, Index position) const {
    if (position < 0 || position >= target_lengths[item]) return blank;
    const Index token = targets[item * target_lengths.limit + position];
    return token >= 0 && token < tokens ? token : blank;
  }

  template <class V>
  SLR_INLINE V log_softmax(V logit, Index item, Index time) const {
    const T* const normaliser = normalisers + 2 * frame_at(item, time);
    return (logit - normaliser[0]) - normaliser[1];
  }
};

template <class T>
struct LossGradient : Lattice<T> {
  const T* gradient;  // of each item's loss (B), or of their sum or mean (1)
  Index gradient_stride;
  bool mean;  // over the batch, of each loss over its target's length
  bool zero_infinity;
  T* dlogits;  // (B, T, V), contiguous

  // What to multiply softmax - posterior by. Like F.ctc_loss, NaN for a target that cannot fit.
  SLR_INLINE T weight(Index item) const {
    if (this->losses[item] == HUGE_VAL) return zero_infinity ? 0 : T(NAN);
    const Index length = this->target_lengths[item];
    return gradient[item * gradient_stride] / (mean ? (length ? length : 1) * this->batch : 1);
  }
};

constexpr double kImpossible = -1e30;  // stands for log 0; sums of many still fit a float

// Probabilities keep their own exponents. That is as safe as logarithms, and needs no log or exp
// to add two paths.
template <class Math>
struct AllPaths {
  using T = typename Math::Real;
  using V = typename Math::V;
  using Weight = Scaled<V>;

  static SLR_INLINE Weight constant(bool one) { return {V{} + 1, V{} + T(one ? 0 : kImpossible)}; }
  static SLR_INLINE Weight emission(V log_probability) {
    return Math::scaled_exp(Math::clamp(log_probability, kImpossible, 0));
  }

  static SLR_INLINE Weight plus(Weight a, Weight b) {
    const V exponent = a.exponent > b.exponent ? a.exponent : b.exponent;
    return {a.mantissa * Math::pow2(a.exponent - exponent) +
                b.mantissa * Math::pow2(b.exponent - exponent),
            exponent};
  }

  static SLR_INLINE Weight times(Weight a, Weight b) {
    const Weight product = Math::split(a.mantissa * b.mantissa);
    return {product.mantissa, product.exponent + (a.exponent + b.exponent)};
  }

  // Moves one position on by a frame. Returns its label's weight before that frame's emission.
  static SLR_INLINE Weight step(Weight& blank, Weight& label, Weight neighbour, V may_skip,
                                Weight blank_emission, Weight label_emission) {
    const Weight entering = plus(blank, neighbour);
    const Weight reached = plus(label, {may_skip > 0 ? entering.mantissa : blank.mantissa,
                                        may_skip > 0 ? entering.exponent : blank.exponent});
    blank = times(entering, blank_emission);
    label = times(reached, label_emission);
    return reached;
  }

  static SLR_INLINE V posterior(Weight forward, Weight backward, Scaled<T> total) {
    const V exponent = (forward.exponent + backward.exponent) - total.exponent;
    const V mantissa = forward.mantissa * backward.mantissa * (1 / total.mantissa);
    return Math::clamp(mantissa * Math::pow2(exponent), 0, 1);
  }
};

template <class T>
SLR_INLINE T loss_of(Scaled<T> total) {
  if (total.exponent < kImpossible / 2) return HUGE_VAL;
  return static_cast<T>(-(log(double{total.mantissa}) + total.exponent * 0.6931471805599453));
}

// Alignment's step, on log-probabilities. Returns the sum of the choices that it made.
enum Choice { kEnteredFromLabel = 1, kLabelIsNew = 2 };

template <class V>
SLR_INLINE V best_step(V& blank, V& label, V neighbour, V may_skip, V blank_score, V label_score) {
  const V entering = neighbour > blank ? neighbour : blank;
  const V arriving = may_skip > 0 ? entering : blank;
  const V choices = (neighbour > blank ? V{} + int{kEnteredFromLabel} : V{}) +
                    (arriving > label ? V{} + int{kLabelIsNew} : V{});
  label = (arriving > label ? arriving : label) + label_score;
  blank = entering + blank_score;
  return choices;
}

// Follows the choices back from the better of the two final states.
template <class T>
SLR_INLINE void trace_back(const Lattice<T>& lattice, Index item, T last_blank, T last_label) {
  const Index length = lattice.lengths[item];
  bool on_label = last_label > last_blank;
  const T score = on_label ? last_label : last_blank;
  lattice.losses[item] = -score;
  Index position = lattice.target_lengths[item] - on_label;
  for (Index time = lattice.lengths.limit - 1; time >= 0; --time) {
    const bool on_path = time < length && score > -HUGE_VAL;
    lattice.path[lattice.frame_at(item, time)] = on_path && on_label ? position : -1;
    if (!on_path) continue;
    const int choices = static_cast<int>(lattice.cells_at(item, time)[position]);
    if (on_label && !(choices & kLabelIsNew)) continue;
    const bool may_skip = lattice.label(item, position) != lattice.label(item, position - 1);
    on_label = (choices & kEnteredFromLabel) && (!on_label || may_skip);
    position -= on_label;
  }
}

template <Isa, class T>
void lattice_cpu(const Lattice<T>& lattice, int threads);
template <Isa, class T>
void loss_gradient_cpu(const LossGradient<T>& lattice, int threads);

// `scratch` holds B · gpu_scratch_size() values, and `links` B · S.
SLR_INLINE Index gpu_scratch_size(Index steps, Index labels, bool posteriors) {
  return (6 + (posteriors ? 2 * steps : 0)) * (labels + 3);
}
template <class T>
void lattice_cuda(const Lattice<T>& lattice, T* scratch, const Device& device);
template <class T>
void loss_gradient_cuda(const LossGradient<T>& lattice, Index* links, const Device& device);

}  // namespace slr::ctc
