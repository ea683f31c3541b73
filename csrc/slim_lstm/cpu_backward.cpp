// The backward pass on the CPU. The recurrence runs back through a chunk of steps, and the chunk's
// gate gradients dz go into the products for dW, dU and dx while they are still in cache.
#include "slim_lstm/cpu_plan.h"

namespace slr::SLR_ISA {
namespace {

template <class T>
class BackwardWorker : Worker<T> {
  using Base = Worker<T>;
  using Base::plan_, Base::units_, Base::rows_, Base::chunk_rows_, Base::crew_;
  static constexpr Index kChunkRows = 192;

 public:
  BackwardWorker(const CpuBackward<T>& layer, Crew& crew, int thread)
      : Base(layer, crew, thread, kChunkRows),
        layer_(layer),
        cell_(layer.cell),
        dense_rows_(cell_.dense.count() * layer.hidden),
        input_rows_(cell_.input.count() * layer.hidden),
        dz_pitch_(spread_pitch<T>(cell_.products().count() * layer.hidden)),
        dx_columns_(Range::share(layer.dx ? layer.inputs : 0, this->member_, plan_.members,
                                 kCacheLine / sizeof(T))),
        dense_(dense_rows_, units_.size()),
        input_(input_rows_, dx_columns_.size()),
        chunk_x_(chunk_rows_, layer.inputs),
        chunk_h_(dense_rows_ ? chunk_rows_ : 0, layer.hidden),
        dh_(this->items_, units_),
        dc_(this->items_, units_),
        h_rows_(chunk_rows_),
        team_dz_(this->member_ == 0 ? chunk_rows_ * dz_pitch_ : 0),
        chunk_dx_(plan_.lanes > 1 ? chunk_rows_ * dx_columns_.size() : 0),
        chunk_unit_gradients_(ceil_div(units_.size(), kLanes<T>)),
        team_gradients_(this->member_ == 0 && this->group_ > 0 ? gradient_size() : 0) {}

  void run(BackwardWorker* all) {
    const BackwardWorker& leader = all[this->thread_ - this->member_];
    dz_ = leader.team_dz_.data();
    if (layer_.dx && adds_to_dx()) {
      const Range part =
          Range::share(layer_.layout.rows * layer_.inputs, this->thread_, plan_.threads());
      std::fill(layer_.dx + part.begin, layer_.dx + part.end, T{});
      crew_.everyone.wait(plan_.threads());
    }
    for (int direction = this->lane_; direction < layer_.directions; direction += plan_.lanes) {
      gradients_ = leader.gradients_of(direction);
      for_each_gradient([&](auto field, Index at, Index size) {
        std::fill_n(gradients_.*field + at, size, T{});
      });
      load_weights(direction);
      this->for_each_block(direction, [&](const Block& block) { run_block(block); });
      if (plan_.groups > 1) add_up_groups(all, direction);
    }
  }

 private:
  // Otherwise each row of dx is written exactly once.
  bool adds_to_dx() const { return layer_.directions > 1 || layer_.layout.lengths; }

  void load_weights(int direction) {
    const Weights<T>& weights = layer_.weights[direction];
    this->load_units(direction);
    dense_.pack_rows(dense_rows_,
                     [&](Index k) { return weights.dense + k * layer_.hidden + units_.begin; });
    if (dx_columns_.size() == 0) return;
    input_.pack_rows(input_rows_, [&](Index k) {
      return weights.input + k * layer_.inputs + dx_columns_.begin;
    });
  }

  void run_block(const Block& block) {
    const auto state_at = [&](Index i) { return layer_.state_at(block.direction, block.items[i]); };
    for (Index i = 0; i < block.size; ++i) {
      dh_.read(i, layer_.dh + state_at(i));
      dc_.read(i, layer_.dc + state_at(i));
    }
    for (Index step = block.steps() - 1; step >= 0;) {
      const auto [chunk_end, rows] = this->gather_chunk(block, step, -1);
      std::fill_n(chunk_unit_gradients_.data(), ceil_div(units_.size(), kLanes<T>), Unit<Vec<T>>{});
      for (Index first = 0; step > chunk_end; --step) {
        const Index running = block.running(step);
        with_variant(layer_.variant,
                     [&](auto variant) { step_back<variant()>(block, step, first, running); });
        if (dense_rows_) {
          this->meet_team();  // the product reads every member's part of dz
          gemm(
              step > 0 || layer_.h0 ? running : 0, [&](Index i) { return dz_row(first + i); },
              dense_, [&](Index i) { return dh_[i]; },
              {.accumulate = true, .backwards = step % 2 == 1});
        }
        first += running;
      }
      add_weight_gradients(rows);
      if (!dense_rows_) this->meet_team();  // so does the product for dx
      add_input_gradient(rows);
      this->meet_team();  // the next chunk overwrites dz
    }
    for (Index i = 0; i < block.size; ++i) {
      dh_.write(i, layer_.dh + state_at(i));
      dc_.write(i, layer_.dc + state_at(i));
    }
  }

  // `first` is the step's position in the chunk.
  template <int kVariant>
  __attribute__((noinline)) void step_back(const Block& block, Index step, Index first,
                                           Index running) {
    static constexpr Cell cell = kVariants[kVariant].cell;
    const CellMath<SimdMath<T>> math{cell, layer_.activation};
    const Index hidden = layer_.hidden, c_offset = cell.products().count() * hidden;
    const Unit<Vec<T>>* const table = this->table_.data();
    Unit<Vec<T>>* const unit_gradients = chunk_unit_gradients_.data();
    const auto saved_at = [&](Index row) {
      return layer_.saved + layer_.blocks_at(block.direction, row, cell.saved_blocks());
    };

    for (Index i = 0; i < running; ++i) {
      const Index row = rows_.data()[first + i];
      h_rows_.data()[first + i] = this->h_before(block, step, i);
      const T* const h = h_rows_.data()[first + i] + units_.begin;
      const T* const c = units_.begin + (step ? saved_at(block.row(step - 1, i)) + c_offset
                                              : this->initial(layer_.c0, block, i));
      const T* const saved = saved_at(row) + units_.begin;
      const T* const dy = layer_.dy + layer_.y_at(block.direction, row) + units_.begin;
      T *const dh_row = dh_[i], *const dc_row = dc_[i];
      T* const dz_out = dz_row(first + i) + units_.begin;

      for_each_vector<T>(units_.size(), [&](Index at, auto lanes) SLR_INLINE_LAMBDA {
        StepRecord<Vec<T>> record = {};
        SLR_UNROLL
        for (int gate = 0; gate < kGates; ++gate) {
          if (!cell.products().has(gate)) continue;
          record.gates[gate] = load(saved + cell.products().slot(gate) * hidden + at, lanes);
        }
        record.c = load(saved + c_offset + at, lanes);
        record.previous_c = load(c + at, lanes);
        if (cell.diagonal.count()) record.previous_h = load(h + at, lanes);
        Vec<T> dh = load(dh_row + at) + load(dy + at, lanes);
        Vec<T> dc = load(dc_row + at), dz[kGates];
        math.step_back(table[at / kLanes<T>], record, dh, dc, dz, unit_gradients[at / kLanes<T>]);
        store(dh_row + at, dh);
        store(dc_row + at, dc);
        SLR_UNROLL
        for (int gate = 0; gate < kGates; ++gate) {
          if (!cell.products().has(gate)) continue;
          store(dz_out + cell.products().slot(gate) * hidden + at, dz[gate], lanes);
        }
      });
    }
  }

  void add_weight_gradients(Index rows) {
    const Index hidden = layer_.hidden;
    const auto add_product = [&](T* gradient, GateSet gates, int gate, const Packed<T>& operand) {
      if (!gates.has(gate)) return;
      const T* const dz = dz_ + cell_.products().slot(gate) * hidden + units_.begin;
      T* const to = gradient + (gates.slot(gate) * hidden + units_.begin) * operand.width();
      gemm(
          units_.size(), [&](Index unit) { return dz + unit; }, operand,
          [&](Index unit) { return to + unit * operand.width(); },
          {.accumulate = true, .a_step = dz_pitch_});
    };
    chunk_x_.pack_rows(rows, [&](Index i) { return layer_.x + rows_.data()[i] * layer_.inputs; });
    if (dense_rows_) chunk_h_.pack_rows(rows, [&](Index i) { return h_rows_.data()[i]; });
    for (int gate = 0; gate < kGates; ++gate) {
      add_product(gradients_.input, cell_.input, gate, chunk_x_);
      add_product(gradients_.dense, cell_.dense, gate, chunk_h_);
      for_each_vector<T>(units_.size(), [&](Index at, auto lanes) {
        const Unit<Vec<T>>& sums = chunk_unit_gradients_.data()[at / kLanes<T>];
        const auto add_sum = [&](T* gradient, GateSet gates, Vec<T> sum) {
          if (!gradient || !gates.has(gate)) return;
          T* const to = gradient + gates.slot(gate) * hidden + units_.begin + at;
          store(to, load(to, lanes) + sum, lanes);
        };
        add_sum(gradients_.bias, cell_.bias, sums.offset[gate]);
        add_sum(gradients_.diagonal, cell_.diagonal, sums.diagonal[gate]);
      });
    }
  }

  void add_input_gradient(Index rows) {
    const Index width = dx_columns_.size();
    if (width == 0) return;
    const auto dz = [&](Index i) { return dz_row(i) + cell_.first_input_slot() * layer_.hidden; };
    const auto dx = [&](Index i) {
      return layer_.dx + rows_.data()[i] * layer_.inputs + dx_columns_.begin;
    };
    if (plan_.lanes == 1) return gemm(rows, dz, input_, dx, {.accumulate = adds_to_dx()});

    // Both directions add to each row. Two terms sum alike in either order, so results repeat.
    const auto part = [&](Index i) { return chunk_dx_.data() + i * width; };
    gemm(rows, dz, input_, part);
    const std::lock_guard<std::mutex> lock(crew_.dx_lock);
    for (Index i = 0; i < rows; ++i) add_to(dx(i), part(i), width);
  }

  // The first group sums into the result itself, and the others into a copy of their own.
  Weights<T> gradients_of(int direction) const {
    const Weights<T>& result = layer_.gradients[direction];
    if (this->group_ == 0) return result;
    T* const input = team_gradients_.data();
    T* const dense = input + input_rows_ * layer_.inputs;
    T* const diagonal = dense + dense_rows_ * layer_.hidden;
    T* const bias = diagonal + kGates * layer_.hidden;
    return {input, dense, diagonal, result.bias ? bias : nullptr};
  }

  Index gradient_size() const {
    return input_rows_ * layer_.inputs + (dense_rows_ + 2 * kGates) * layer_.hidden;
  }

  // Calls body(field, offset, size) for each run of weight gradients that this thread's units own.
  template <class Body>
  void for_each_gradient(Body&& body) const {
    const auto visit = [&](T* Weights<T>::* field, GateSet gates, Index width) {
      for (int slot = 0; layer_.gradients[0].*field && slot < gates.count(); ++slot) {
        body(field, (slot * layer_.hidden + units_.begin) * width, units_.size() * width);
      }
    };
    visit(&Weights<T>::input, cell_.input, layer_.inputs);
    visit(&Weights<T>::dense, cell_.dense, layer_.hidden);
    visit(&Weights<T>::diagonal, cell_.diagonal, 1);
    visit(&Weights<T>::bias, cell_.bias, 1);
  }

  void add_up_groups(const BackwardWorker* all, int direction) {
    crew_.everyone.wait(plan_.threads());
    const BackwardWorker* const lane = all + this->lane_ * plan_.groups * plan_.members;
    for (int group = 1; group < plan_.groups; ++group) {
      const Weights<T> copy = lane[group * plan_.members].gradients_of(direction);
      for_each_gradient([&](auto field, Index at, Index size) {
        const Range part = Range::share(size, this->group_, plan_.groups);
        at += part.begin;
        add_to(layer_.gradients[direction].*field + at, copy.*field + at, part.size());
      });
    }
  }

  T* dz_row(Index i) const { return dz_ + i * dz_pitch_; }

  const CpuBackward<T>& layer_;
  const Cell cell_;
  const Index dense_rows_, input_rows_, dz_pitch_;
  const Range dx_columns_;
  Packed<T> dense_, input_, chunk_x_, chunk_h_;
  RunningState<T> dh_, dc_;
  Buffer<const T*> h_rows_;
  Buffer<T> team_dz_, chunk_dx_;
  Buffer<Unit<Vec<T>>> chunk_unit_gradients_;  // summed per chunk, which keeps long sums accurate
  Buffer<T> team_gradients_;
  T* dz_ = nullptr;  // the team leader's team_dz_
  Weights<T> gradients_ = {};
};

}  // namespace
}  // namespace slr::SLR_ISA

namespace slr::lstm {

template <Isa, class T>
void backward_cpu(const CpuBackward<T>& layer, int threads) {
  prefer_huge_pages(layer.dx, layer.layout.rows * layer.inputs);
  SLR_ISA::run_workers<SLR_ISA::BackwardWorker<T>>(layer, threads);
}

template void backward_cpu<Isa::SLR_ISA>(const CpuBackward<float>&, int);
template void backward_cpu<Isa::SLR_ISA>(const CpuBackward<double>&, int);

}  // namespace slr::lstm
