// The CTC loss and alignment on the CPU: an item per thread, with its labels across the lanes.
#include <vector>

#include "common/simd_math.h"
#include "common/threads.h"
#include "ctc/lattice.h"
#include "ctc/scan.h"

namespace slr::SLR_ISA {
namespace {

using namespace ctc;

// Returns false if a frame has no softmax: it holds NaN or +inf, or only -inf.
template <class T>
bool normalise(const Lattice<T>& lattice, Index item) {
  const auto largest_of = scans_for<kIsa, T>().largest;
  const Index length = lattice.lengths[item];
  T* const normalisers = lattice.normalisers + 2 * lattice.frame_at(item, 0);
  bool sound = true;
  for (Index time = 0; time < length; ++time) {
    const T* const logits = lattice.logits_at(item, time);
    const T largest = largest_of(logits, lattice.tokens).value;
    Vec<T> sums = {};
    for_each_vector<T>(lattice.tokens, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
      sums += keep(SimdMath<T>::exp(load(logits + at, lanes) - largest), lanes);
    });
    const T sum = fold<T>(sums, [](Vec<T> a, Vec<T> b) { return a + b; });
    normalisers[2 * time] = largest;
    normalisers[2 * time + 1] = std::log(sum);
    sound &= !std::isnan(sum);
  }
  std::fill(normalisers + 2 * length, normalisers + 2 * lattice.lengths.limit, T{});
  return sound;
}

// A value per position, with a spare vector on either side for the neighbours of the ends.
template <class T>
class Positions {
 public:
  Positions(Index size, T value) : values_(size + 2 * kLanes<T>, value) {}
  T* operator+(Index position) { return values_.data() + kLanes<T> + position; }
  T& operator[](Index position) { return *(*this + position); }

 private:
  std::vector<T> values_;
};

template <class T>
class ItemLattice {
  using Paths = AllPaths<SimdMath<T>>;
  using Weight = typename Paths::Weight;

  struct Weights {
    Positions<T> mantissas, exponents;

    explicit Weights(Index size) : mantissas(size, 1), exponents(size, kImpossible) {}
    SLR_INLINE Weight get(Index at) { return {load(mantissas + at), load(exponents + at)}; }
    SLR_INLINE void set(Index at, Weight weight) {
      store(mantissas + at, weight.mantissa);
      store(exponents + at, weight.exponent);
    }
  };

 public:
  ItemLattice(const Lattice<T>& lattice, Index item)
      : lattice_(lattice),
        item_(item),
        length_(lattice.lengths[item]),
        labels_(lattice.target_lengths[item]),
        vectors_(ceil_div(labels_ + 1, kLanes<T>)),
        width_(vectors_ * kLanes<T>),
        tokens_(width_),
        may_skip_(width_, 0) {
    for (Index position = 0; position < width_; ++position) {
      tokens_[position] = lattice.label(item, position);
      may_skip_[position] = position > 0 && tokens_[position] != tokens_[position - 1];
    }
  }

  void sum_paths() {
    // Without posteriors, each frame overwrites the last.
    const Index kept = lattice_.cells ? vectors_ : 0, size = length_ * kept + vectors_;
    const Buffer<Weight> emissions(size), forward(size);
    Weights blanks(width_), labels(width_);
    blanks.exponents[0] = 0;
    for (Index time = 0; time < length_; ++time) {
      Weight* const emission = emissions.data() + time * kept;
      for (Index i = 0; i < vectors_; ++i) emission[i] = Paths::emission(scores(time, i));
      const Weight blank_emission = last_lane(emission);
      for (Index i = vectors_ - 1; i >= 0; --i) {  // so that each neighbour is still last frame's
        const Index at = i * kLanes<T>;
        Weight blank = blanks.get(at), label = labels.get(at);
        Paths::step(blank, label, labels.get(at - 1), load(may_skip_ + at), blank_emission,
                    emission[i]);
        blanks.set(at, blank);
        labels.set(at, forward.data()[time * kept + i] = label);
      }
    }
    const Weight ends = Paths::plus(blanks.get(labels_), labels.get(labels_ - 1));
    const Scaled<T> total{ends.mantissa[0], ends.exponent[0]};
    lattice_.losses[item_] = loss_of(total);
    if (lattice_.cells) write_posteriors(emissions.data(), forward.data(), total);
  }

  void best_path() {
    Positions<T> blanks(width_, -HUGE_VAL), labels(width_, -HUGE_VAL), choices(width_, 0);
    blanks[0] = 0;
    for (Index time = 0; time < length_; ++time) {
      const Vec<T> blank_score = splat(scores(time, vectors_ - 1)[kLanes<T> - 1]);
      for (Index i = vectors_ - 1; i >= 0; --i) {
        const Index at = i * kLanes<T>;
        Vec<T> blank = load(blanks + at), label = load(labels + at);
        store(choices + at, best_step(blank, label, load(labels + (at - 1)), load(may_skip_ + at),
                                      blank_score, scores(time, i)));
        store(blanks + at, blank);
        store(labels + at, label);
      }
      std::copy_n(choices + 0, labels_ + 1, lattice_.cells_at(item_, time));
    }
    trace_back(lattice_, item_, blanks[labels_], labels[labels_ - 1]);
  }

 private:
  // The log-probabilities of a vector of positions. The very last lane is always the blank's.
  SLR_INLINE Vec<T> scores(Index time, Index vector) const {
    const T* const logits = lattice_.logits_at(item_, time);
    Vec<T> gathered = {};
    SLR_UNROLL
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      gathered[lane] = logits[tokens_[vector * kLanes<T> + lane]];
    }
    return lattice_.log_softmax(gathered, item_, time);
  }

  SLR_INLINE Weight last_lane(const Weight* emission) const {
    const Weight& last = emission[vectors_ - 1];
    return {splat(last.mantissa[kLanes<T> - 1]), splat(last.exponent[kLanes<T> - 1])};
  }

  void write_posteriors(const Weight* emissions, const Weight* forward, Scaled<T> total) {
    Weights blanks(width_), labels(width_);
    blanks.exponents[labels_ - 1] = 0;
    for (Index time = length_ - 1; time >= 0; --time) {
      const Weight blank_emission = last_lane(emissions + time * vectors_);
      T* const posteriors = lattice_.cells_at(item_, time);
      for_each_vector<T>(labels_, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        const Index cell = time * vectors_ + at / kLanes<T>;
        Weight blank = blanks.get(at), label = labels.get(at);
        const Weight backward =
            Paths::step(blank, label, labels.get(at + 1), load(may_skip_ + (at + 1)),
                        blank_emission, emissions[cell]);
        blanks.set(at, blank);
        labels.set(at, label);
        store(posteriors + at, Paths::posterior(forward[cell], backward, total), lanes);
      });
    }
  }

  const Lattice<T>& lattice_;
  const Index item_, length_, labels_, vectors_, width_;
  std::vector<Index> tokens_;
  Positions<T> may_skip_;  // 1 where a label differs from the one before it
};

template <class T>
void write_gradient(const LossGradient<T>& lattice, Index item, Range times) {
  const Index length = lattice.lengths[item], labels = lattice.target_lengths[item];
  const T weight = lattice.weight(item);
  for (Index time = times.begin; time < times.end; ++time) {
    T* const gradient = lattice.dlogits + lattice.frame_at(item, time) * lattice.tokens;
    if (time >= length || weight == 0) {
      std::fill_n(gradient, lattice.tokens, T{});
      continue;
    }
    const T* const logits = lattice.logits_at(item, time);
    const T* const normaliser = lattice.normalisers + 2 * lattice.frame_at(item, time);
    const T largest = normaliser[0], scale = weight * std::exp(-normaliser[1]);
    for_each_vector<T>(lattice.tokens, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
      store(gradient + at, scale * SimdMath<T>::exp(load(logits + at, lanes) - largest), lanes);
    });
    const T* const posteriors = lattice.cells_at(item, time);
    T blank_posterior = 1;
    for (Index position = 0; position < labels; ++position) {
      gradient[lattice.label(item, position)] -= weight * posteriors[position];
      blank_posterior -= posteriors[position];
    }
    gradient[lattice.blank] -= weight * blank_posterior;
  }
}

template <class T>
int threads_for(const Lattice<T>& lattice, int threads) {
  const double per_frame = 12. * lattice.tokens + 100. * lattice.target_lengths.limit + 500;
  return slr::threads_for(per_frame * lattice.batch * lattice.lengths.limit, threads);
}

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::ctc {

template <Isa, class T>
void lattice_cpu(const Lattice<T>& lattice, int threads) {
  parallel_for(lattice.batch, SLR_ISA::threads_for(lattice, threads), [&](Index item) {
    [[maybe_unused]] FlushSubnormals flush;
    const bool sound = SLR_ISA::normalise(lattice, item);
    if (lattice.cells) std::fill(lattice.cells_at(item, 0), lattice.cells_at(item + 1, 0), T{});
    SLR_ISA::ItemLattice<T> one(lattice, item);
    lattice.path ? one.best_path() : one.sum_paths();
    if (!sound) lattice.losses[item] = NAN;
  });
}

template <Isa, class T>
void loss_gradient_cpu(const LossGradient<T>& lattice, int threads) {
  threads = SLR_ISA::threads_for(lattice, threads);
  prefer_huge_pages(lattice.dlogits, lattice.frame_at(lattice.batch, 0) * lattice.tokens);
  const Index parts = lattice.batch < 4 * threads ? threads : 1;
  parallel_for(lattice.batch * parts, threads, [&](Index task) {
    [[maybe_unused]] FlushSubnormals flush;
    SLR_ISA::write_gradient(lattice, task / parts,
                            Range::share(lattice.lengths.limit, task % parts, parts));
  });
}

template void lattice_cpu<Isa::SLR_ISA>(const Lattice<float>&, int);
template void lattice_cpu<Isa::SLR_ISA>(const Lattice<double>&, int);
template void loss_gradient_cpu<Isa::SLR_ISA>(const LossGradient<float>&, int);
template void loss_gradient_cpu<Isa::SLR_ISA>(const LossGradient<double>&, int);

}  // namespace slr::ctc
