// The forward pass on the CPU. Inputs are projected a chunk of steps at a time, just before the
// recurrence consumes them, so the projection stays in cache and no scratch memory grows with T.
#include "slim_lstm/cpu_plan.h"

namespace slr::SLR_ISA {
namespace {

// Multiplies vectors by the rows that a range of units owns in each gate of a weight matrix.
template <class T>
class GateProduct {
 public:
  GateProduct(int gates, Index hidden, Range units, Index depth, Index uses, Index max_rows)
      : gates_(gates),
        hidden_(hidden),
        depth_(depth),
        units_(units),
        packs_(uses > kUsesWithoutPacking),
        pitch_(spread_pitch<T>(gates * units.size())),
        packed_(packs_ ? depth : 0, gates * units.size()),
        results_(gates ? max_rows * pitch_ : 0) {}

  void set_weights(const T* weights) {
    weights_ = weights;
    if (!packs_) return;
    packed_.pack_columns(depth_, [&](Index column) {
      return weight_row(column / units_.size(), column % units_.size());
    });
  }

  template <class Row>
  void multiply(Index rows, Row row) {
    if (packs_) {
      backwards_ = !backwards_;
      gemm(rows, row, packed_, [&](Index i) { return result(i); }, {.backwards = backwards_});
      return;
    }
    for (int gate = 0; gate < gates_; ++gate) {
      for (Index i = 0; i < rows; ++i) {
        gemv(row(i), weight_row(gate, 0), depth_, units_.size(), result(i) + gate * units_.size());
      }
    }
  }

  // One block of units.size() values per gate.
  T* result(Index row) const { return gates_ ? results_.data() + row * pitch_ : nullptr; }

 private:
  static constexpr Index kUsesWithoutPacking = 6;

  const T* weight_row(Index gate, Index unit) const {
    return weights_ + (gate * hidden_ + units_.begin + unit) * depth_;
  }

  const int gates_;
  const Index hidden_, depth_;
  const Range units_;
  const bool packs_;
  const Index pitch_;
  bool backwards_ = false;
  const T* weights_ = nullptr;
  Packed<T> packed_;
  Buffer<T> results_;
};

template <class T>
class ForwardWorker : Worker<T> {
  using Base = Worker<T>;
  using Base::plan_, Base::units_, Base::rows_, Base::items_;

 public:
  ForwardWorker(const Forward<T>& layer, Crew& crew, int thread)
      : Base(layer, crew, thread, kBlockItems),
        layer_(layer),
        projection_(layer.cell.input.count(), layer.hidden, units_, layer.inputs,
                    items_ * layer.layout.steps, this->chunk_rows_),
        recurrence_(layer.cell.dense.count(), layer.hidden, units_, layer.hidden,
                    items_ * layer.layout.steps, std::min(items_, kBlockItems)),
        c_(items_, units_),
        output_gate_(items_, units_) {}

  void run(ForwardWorker* /*all*/) {
    for (int direction = this->lane_; direction < layer_.directions; direction += plan_.lanes) {
      this->load_units(direction);
      projection_.set_weights(layer_.weights[direction].input);
      recurrence_.set_weights(layer_.weights[direction].dense);
      this->for_each_block(direction, [&](const Block& block) { run_block(block); });
    }
  }

 private:
  void run_block(const Block& block) {
    for (Index i = 0; i < block.size; ++i) c_.read(i, this->initial(layer_.c0, block, i));

    for (Index step = 0; step < block.steps();) {
      const auto [chunk_end, rows] = this->gather_chunk(block, step, +1);
      projection_.multiply(rows,
                           [&](Index i) { return layer_.x + rows_.data()[i] * layer_.inputs; });
      for (Index first = 0; step < chunk_end; ++step) {
        const Index running = block.running(step);
        const T* h[kBlockItems];
        for (Index i = 0; i < running; ++i) h[i] = this->h_before(block, step, i);
        if (layer_.cell.dense.count()) {
          if (step > 0) this->meet_team();  // the product reads every member's part of h
          if (step > 0 || layer_.h0) {
            recurrence_.multiply(running, [&](Index i) { return h[i]; });
          } else {
            std::fill(recurrence_.result(0), recurrence_.result(running), T{});
          }
        }
        with_variant(layer_.variant,
                     [&](auto variant) { apply_gates<variant()>(block, first, running, h); });
        first += running;
      }
    }

    for (Index i = 0; i < block.size; ++i) {
      const Index at = layer_.state_at(block.direction, block.items[i]);
      std::copy_n(this->h_before(block, block.lengths[i], i) + units_.begin, units_.size(),
                  layer_.hn + at + units_.begin);
      c_.write(i, layer_.cn + at);
      clear_padding(block, i);
    }
  }

  // `first` is the step's position in the chunk.
  template <int kVariant>
  __attribute__((noinline)) void apply_gates(const Block& block, Index first, Index running,
                                             const T* const* previous_h) const {
    static constexpr Cell cell = kVariants[kVariant].cell;
    const CellMath<SimdMath<T>> math{cell, layer_.activation};
    const Index width = units_.size(), hidden = layer_.hidden;
    const Unit<Vec<T>>* const table = this->table_.data();

    // Two loops: one long chain of tanh would stall on its own latency.
    for (Index i = 0; i < running; ++i) {
      const Index row = rows_.data()[first + i];
      const T* const from_input = projection_.result(first + i);
      const T* const from_h = recurrence_.result(i);
      const T* const h = previous_h[i] + units_.begin;
      T *const c = c_[i], *const output_gate = output_gate_[i];
      T* const saved = layer_.saved ? saved_row(block.direction, row) : nullptr;

      for_each_vector<T>(width, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        Vec<T> gates[kGates] = {};
        SLR_UNROLL
        for (int gate = 0; gate < kGates; ++gate) {
          const auto term = [&](const T* product, GateSet set) SLR_INLINE_LAMBDA {
            return set.has(gate) ? load(product + set.slot(gate) * width + at, lanes) : -Vec<T>{};
          };
          gates[gate] = term(from_input, cell.input) + term(from_h, cell.dense);
        }
        const Vec<T> next_c =
            math.next_c(table[at / kLanes<T>], gates,
                        cell.diagonal.count() ? load(h + at, lanes) : Vec<T>{}, load(c + at));
        store(c + at, next_c);
        store(output_gate + at, gates[kOutput]);
        if (!saved) return;
        SLR_UNROLL
        for (int gate = 0; gate < kGates; ++gate) {
          if (!cell.products().has(gate)) continue;
          store(saved + cell.products().slot(gate) * hidden + at, gates[gate], lanes);
        }
        store(saved + cell.products().count() * hidden + at, next_c, lanes);
      });
    }
    for (Index i = 0; i < running; ++i) {
      T* const y = layer_.y + layer_.y_at(block.direction, rows_.data()[first + i]) + units_.begin;
      const T *const c = c_[i], *const output_gate = output_gate_[i];
      for_each_vector<T>(width, [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        store(y + at, math.next_h(load(output_gate + at), load(c + at)), lanes);
      });
    }
  }

  T* saved_row(int direction, Index row) const {
    return layer_.saved + layer_.blocks_at(direction, row, layer_.cell.saved_blocks()) +
           units_.begin;
  }

  void clear_padding(const Block& block, Index i) const {
    if (layer_.layout.step_offsets) return;
    for (Index time = block.lengths[i]; time < layer_.layout.steps; ++time) {
      const Index row = layer_.layout.row(time, block.items[i]);
      std::fill_n(layer_.y + layer_.y_at(block.direction, row) + units_.begin, units_.size(), T{});
      for (int part = 0; layer_.saved && part < layer_.cell.saved_blocks(); ++part) {
        std::fill_n(saved_row(block.direction, row) + part * layer_.hidden, units_.size(), T{});
      }
    }
  }

  const Forward<T>& layer_;
  GateProduct<T> projection_, recurrence_;
  RunningState<T> c_, output_gate_;
};

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::lstm {

template <Isa, class T>
void forward_cpu(const Forward<T>& layer, int threads) {
  const Index states = layer.layout.rows * layer.directions * layer.hidden;
  prefer_huge_pages(layer.y, states);
  prefer_huge_pages(layer.saved, states * layer.cell.saved_blocks());
  SLR_ISA::run_workers<SLR_ISA::ForwardWorker<T>>(layer, threads);
}

template void forward_cpu<Isa::SLR_ISA>(const Forward<float>&, int);
template void forward_cpu<Isa::SLR_ISA>(const Forward<double>&, int);

}  // namespace slr::lstm
