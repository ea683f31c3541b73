// How both CPU passes divide a layer among threads and walk through its steps.
//
// Directions and groups of items never wait for each other, so they are split first. Threads left
// over form teams whose members each own a range of units and meet once per step; that also keeps
// each member's share of a large recurrent matrix in its own cache.
#pragma once

#include <mutex>
#include <numeric>
#include <vector>

#include "common/gemm.h"
#include "common/simd_math.h"
#include "common/threads.h"
#include "slim_lstm/layer.h"

namespace slr::SLR_ISA {

using namespace lstm;

// Items go through time in blocks of at most this many, which bounds the scratch memory.
constexpr Index kBlockItems = 96;

struct Plan {
  int lanes = 1;    // directions that run at the same time
  int groups = 1;   // of items, per lane
  int members = 1;  // per team

  template <class T>
  Plan(const Layer<T>& layer, int threads) {
    constexpr Index kCachedBytes = 512 << 10, kMinGroup = 3, kMinUnits = 32, kMinStepWork = 16000;
    const Index hidden = layer.hidden, batch = layer.layout.batch;
    const Index recurrent = layer.cell.dense.count() * hidden * hidden;
    const Index per_row = recurrent + (layer.cell.input.count() * layer.inputs + 64) * hidden;
    threads = threads_for(double(per_row) * layer.layout.rows * layer.directions, threads);
    if (threads >= layer.directions) lanes = layer.directions;
    const Index per_lane = threads / lanes;

    const Index to_fit_cache = std::max<Index>(1, ceil_div(recurrent * sizeof(T), kCachedBytes));
    groups = std::max<Index>(1, std::min(per_lane / to_fit_cache, batch / kMinGroup));
    Index useful = std::min(per_lane / groups, hidden / kMinUnits);
    if (recurrent) useful = std::min(useful, per_row * ceil_div(batch, groups) / kMinStepWork);
    members = std::max<Index>(1, useful);
    groups = std::max<Index>(1, std::min(per_lane / members, batch));
  }

  int threads() const { return lanes * groups * members; }
};

// What the threads of one pass have in common.
struct Crew {
  Plan plan;
  std::vector<Index> longest_first;  // so that the items still running at a step are a prefix
  std::vector<SpinBarrier> team_barriers;
  SpinBarrier everyone;
  std::mutex dx_lock;

  template <class T>
  Crew(const Layer<T>& layer, int threads)
      : plan(layer, threads),
        longest_first(layer.layout.batch),
        team_barriers(plan.members > 1 ? plan.lanes * plan.groups : 0) {
    std::iota(longest_first.begin(), longest_first.end(), 0);
    if (!layer.layout.lengths) return;
    std::stable_sort(longest_first.begin(), longest_first.end(), [&](Index a, Index b) {
      return layer.layout.length(a) > layer.layout.length(b);
    });
  }
};

// Up to kBlockItems items of one group, longest first, in one direction.
struct Block {
  const Layout& layout;
  int direction;
  Index size = 0;
  Index items[kBlockItems], lengths[kBlockItems];

  Block(const Layout& layout, int direction) : layout(layout), direction(direction) {}

  Index steps() const { return lengths[0]; }
  Index running(Index step) const {
    if (lengths[size - 1] > step) return size;
    return std::partition_point(lengths, lengths + size, [=](Index n) { return n > step; }) -
           lengths;
  }
  Index row(Index step, Index member) const {
    return layout.row(direction, step, items[member], lengths[member]);
  }
};

// A state of a block's items while it changes at every step: in one thread's own cache lines, and
// padded so that whole vectors can be read and written.
template <class T>
class RunningState {
 public:
  RunningState(Index items, Range units)
      : units_(units),
        pitch_(spread_pitch<T>(units.size())),
        values_(std::min(items, kBlockItems) * pitch_) {}

  T* operator[](Index i) const { return values_.data() + i * pitch_; }

  // Both take a row of all H units.
  void read(Index i, const T* row) const {
    for_each_vector<T>(units_.size(), [&](Index at, auto lanes) {
      store((*this)[i] + at, load(row + units_.begin + at, lanes));
    });
  }
  void write(Index i, T* row) const { std::copy_n((*this)[i], units_.size(), row + units_.begin); }

 private:
  Range units_;
  Index pitch_;
  Buffer<T> values_;
};

// One thread's share of a layer, and the parts of the work that both passes do alike.
template <class T>
class Worker {
 protected:
  Worker(const Layer<T>& layer, Crew& crew, int thread, Index chunk_rows)
      : crew_(crew),
        plan_(crew.plan),
        thread_(thread),
        member_(thread % plan_.members),
        group_(thread / plan_.members % plan_.groups),
        lane_(thread / plan_.members / plan_.groups),
        units_(Range::share(layer.hidden, member_, plan_.members, kCacheLine / sizeof(T))),
        items_(ceil_div(layer.layout.batch - group_, plan_.groups)),
        // The same for every member of a team, and enough for any one step.
        chunk_rows_(std::min(std::max(chunk_rows, kBlockItems), items_ * layer.layout.steps)),
        layer_(layer),
        rows_(chunk_rows_),
        zeros_(layer.hidden),
        table_(ceil_div(units_.size(), kLanes<T>)) {
    std::fill_n(zeros_.data(), layer.hidden, T{});
  }

  void meet_team() {
    if (plan_.members > 1) crew_.team_barriers[thread_ / plan_.members].wait(plan_.members);
  }

  // Uneven lengths are dealt in turn, for balance. Equal ones go in runs, which share no cache
  // lines.
  Index item_at(Index at) const {
    const Index batch = layer_.layout.batch, groups = plan_.groups;
    if (layer_.layout.lengths) return crew_.longest_first[at * groups + group_];
    return group_ * (batch / groups) + std::min<Index>(group_, batch % groups) + at;
  }

  template <class Body>
  void for_each_block(int direction, Body&& body) const {
    const Index blocks = ceil_div(items_, kBlockItems);
    for (Index index = 0; index < blocks; ++index) {
      const Range range = Range::share(items_, index, blocks);
      Block block(layer_.layout, direction);
      for (Index at = range.begin; at < range.end; ++at, ++block.size) {
        block.items[block.size] = item_at(at);
        block.lengths[block.size] = layer_.layout.length(block.items[block.size]);
      }
      body(block);
    }
  }

  // Lists in rows_ the rows of as many steps as fit a chunk, from `step` on in strides of ±1.
  // Returns the first step left out, and how many rows there are.
  std::pair<Index, Index> gather_chunk(const Block& block, Index step, int stride) {
    Index count = 0;
    for (; step >= 0 && step < block.steps(); step += stride) {
      const Index running = block.running(step);
      if (count + running > chunk_rows_) break;
      for (Index i = 0; i < running; ++i) rows_.data()[count++] = block.row(step, i);
    }
    return {step, count};
  }

  const T* initial(const T* state, const Block& block, Index i) const {
    return state ? state + layer_.state_at(block.direction, block.items[i]) : zeros_.data();
  }

  const T* h_before(const Block& block, Index step, Index i) const {
    if (step == 0) return initial(layer_.h0, block, i);
    return layer_.y + layer_.y_at(block.direction, block.row(step - 1, i));
  }

  // Fills table_ with the vector parameters of this thread's units.
  void load_units(int direction) {
    const Cell cell = layer_.cell;
    const CellMath<SimdMath<T>> math{cell, layer_.activation};
    const Weights<T>& weights = layer_.weights[direction];
    for_each_vector<T>(units_.size(), [&](Index at, auto lanes) {
      const auto read = [&](const T* values, GateSet gates, int gate) {
        if (!values || !gates.has(gate)) return Vec<T>{};
        return load(values + gates.slot(gate) * layer_.hidden + units_.begin + at, lanes);
      };
      Unit<Vec<T>>& unit = table_.data()[at / kLanes<T>];
      for (int gate = 0; gate < kGates; ++gate) {
        unit.offset[gate] =
            math.offset(gate, read(weights.bias, cell.bias, gate), splat(layer_.forget));
        unit.diagonal[gate] = read(weights.diagonal, cell.diagonal, gate);
      }
    });
  }

  Crew& crew_;
  const Plan plan_;
  const int thread_, member_, group_, lane_;
  const Range units_;
  const Index items_;  // in this thread's group
  const Index chunk_rows_;
  const Layer<T>& layer_;
  Buffer<Index> rows_;
  Buffer<T> zeros_;
  Buffer<Unit<Vec<T>>> table_;
};

// Calls body with the variant's index as a compile-time constant.
template <int kVariant = 0, class Body>
void with_variant(int variant, Body&& body) {
  if (variant == kVariant) return body(std::integral_constant<int, kVariant>{});
  if constexpr (kVariant + 1 < kVariantCount) with_variant<kVariant + 1>(variant, body);
}

// Workers allocate on this thread, where running out of memory can still become an exception.
template <class PassWorker, class Pass>
void run_workers(const Pass& layer, int threads) {
  Crew crew(layer, threads);
  const int count = crew.plan.threads();
  std::vector<PassWorker> workers;
  workers.reserve(count);
  for (int thread = 0; thread < count; ++thread) workers.emplace_back(layer, crew, thread);
  const bool ran = run_together(count, [&](int thread) {
    [[maybe_unused]] FlushSubnormals flush;
    workers[thread].run(workers.data());
  });
  if (!ran) run_workers<PassWorker>(layer, 1);
}

}  // namespace slr::SLR_ISA
