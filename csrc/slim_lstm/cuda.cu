// Three ways to run a pass (cuda_passes.h) on the GPU:
//
//   scan        no recurrent matrix: one launch, a thread per unit
//   persistent  the matrix fits a block's registers and shared memory: one launch, a block an item
//   stepwise    anything wider: a launch per step, with the product and the gates fused
//
// No block reads what another writes in the same launch, and there are no atomics.
#include <algorithm>

#include "slim_lstm/cuda_passes.h"

namespace slr::lstm {
namespace {

constexpr int kScanThreads = 64;

template <class Pass>
__global__ void __launch_bounds__(kScanThreads) scan(const Pass pass) {
  using T = typename Pass::Real;
  constexpr int kAhead = 4;  // turns whose loads are in flight together
  const auto& layer = pass.layer;
  const Index thread = global_thread();
  const Index sequence = thread / layer.hidden, batch = layer.layout.batch;
  if (sequence >= layer.directions * batch) return;
  const int unit = static_cast<int>(thread % layer.hidden);
  const Strand strand = strand_of(layer, sequence >= batch, sequence % batch);

  auto state = pass.resume(strand, unit, 0);
  typename Pass::Inputs ahead[kAhead];
  SLR_UNROLL
  for (int i = 0; i < kAhead; ++i) ahead[i] = pass.fetch(strand, unit, i);
  for (Index first = 0; first < strand.length; first += kAhead) {
    SLR_UNROLL
    for (int i = 0; i < kAhead; ++i) {
      if (first + i >= strand.length) break;
      const auto inputs = ahead[i];
      ahead[i] = pass.fetch(strand, unit, first + i + kAhead);
      pass.advance(strand, unit, first + i, inputs, [](int) { return T{}; }, state, nullptr);
    }
  }
  pass.suspend(strand, unit, state);
}

constexpr int kPersistentThreads = 512;

// Four weights or operands, moved in one access.
template <class T>
struct alignas(16) Quad {
  T values[4];
};

// Each row of the matrix is cut into `parts` slices of `quads` Quads, and a thread holds one slice:
// the first kHeld Quads in registers and the rest in shared memory.
template <class Pass>
struct Persistent {
  // As many as leave no spill. The backward pass, which has the extra turn, needs more registers.
  static constexpr int kHeld = sizeof(typename Pass::Real) == 4 ? (Pass::kExtraTurns ? 8 : 10) : 1;

  Pass pass;
  int parts, quads;

  SLR_INLINE int shared_quads() const { return quads > kHeld ? quads - kHeld : 0; }
};

template <class Pass>
__global__ void __launch_bounds__(kPersistentThreads, 1) persistent(const Persistent<Pass> plan) {
  using T = typename Pass::Real;
  constexpr int kHeld = Persistent<Pass>::kHeld;
  const Pass& pass = plan.pass;
  const int thread = threadIdx.x, threads = blockDim.x;
  const int hidden = static_cast<int>(pass.layer.hidden), depth = pass.depth();
  const int rows = pass.sums_per_unit() * hidden;
  const Index batch = pass.layer.layout.batch;
  const Strand strand = strand_of(pass.layer, blockIdx.x >= batch, blockIdx.x % batch);

  // Shared memory: operand (parts, quads), weights (shared_quads, threads), partial sums (threads).
  Quad<T>* const operand_quads = shared_memory<Quad<T>>();
  Quad<T>* const shared_weights = operand_quads + plan.parts * plan.quads + thread;
  T* const operand = shared_memory<T>();
  T* const partial_sums = operand + 4 * (plan.parts * plan.quads + plan.shared_quads() * threads);

  const int first_quad = thread / rows * plan.quads;
  const T* const matrix_row = pass.matrix(strand.direction) + thread % rows * depth;
  const auto read_weights = [&](int quad) {
    Quad<T> weights;
    SLR_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int k = (first_quad + quad) * 4 + i;
      weights.values[i] = quad < plan.quads && k < depth ? matrix_row[k] : T{};
    }
    return weights;
  };
  Quad<T> held[kHeld];
  SLR_UNROLL
  for (int quad = 0; quad < kHeld; ++quad) held[quad] = read_weights(quad);
  for (int quad = kHeld; quad < plan.quads; ++quad) {
    shared_weights[(quad - kHeld) * threads] = read_weights(quad);
  }
  const T* const first_operand = pass.operand(strand, 0);
  for (int k = thread; k < plan.parts * plan.quads * 4; k += threads) {
    operand[k] = first_operand && k < depth ? first_operand[k] : T{};
  }

  const bool owns_unit = thread < hidden;
  typename Pass::State state = {};
  if (owns_unit) state = pass.resume(strand, thread, 0);
  for (Index turn = 0; turn < strand.length + Pass::kExtraTurns; ++turn) {
    typename Pass::Inputs inputs = {};
    if (owns_unit) inputs = pass.fetch(strand, thread, turn);  // arrives during the product
    __syncthreads();  // the operand is complete, and the last turn's sums have been read

    T sums[4] = {};
    const auto accumulate = [&](const Quad<T> weights, int quad) {
      const Quad<T> factors = operand_quads[first_quad + quad];
      SLR_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] += weights.values[i] * factors.values[i];
    };
    SLR_UNROLL
    for (int quad = 0; quad < kHeld; ++quad) {
      if (quad < plan.quads) accumulate(held[quad], quad);
    }
    for (int quad = kHeld; quad < plan.quads; ++quad) {
      accumulate(shared_weights[(quad - kHeld) * threads], quad);
    }
    partial_sums[thread] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    __syncthreads();  // the sums are complete, and the operand may be overwritten

    const auto sum = [&](int block) {
      T total = 0;
      for (int at = block * hidden + thread; at < threads; at += rows) total += partial_sums[at];
      return total;
    };
    if (owns_unit) pass.advance(strand, thread, turn, inputs, sum, state, operand);
  }
  if (owns_unit) pass.suspend(strand, thread, state);
}

template <class Pass>
bool try_persistent(const Gpu& gpu, const Pass& pass) {
  using T = typename Pass::Real;
  const Index rows = pass.sums_per_unit() * pass.layer.hidden;
  if (rows > kPersistentThreads) return false;
  const Index all_quads = ceil_div(pass.depth(), 4);
  const Index quads =
      ceil_div(all_quads, std::min(kPersistentThreads / rows, ceil_div(all_quads, 4)));
  const Persistent<Pass> plan{pass, static_cast<int>(ceil_div(all_quads, quads)),
                              static_cast<int>(quads)};
  const int threads = static_cast<int>(rows) * plan.parts;
  const Index shared_bytes =
      (plan.parts * quads + plan.shared_quads() * threads) * sizeof(Quad<T>) + threads * sizeof(T);
  if (shared_bytes > gpu.max_shared_bytes()) return false;
  gpu.launch(persistent<Pass>,
             {pass.layer.directions * pass.layer.layout.batch, threads, shared_bytes}, plan);
  return true;
}

// A warp multiplies kTileRows rows of the matrix by kTileItems operands, its lanes splitting the
// depth. The rows are the four gates of one unit, or four units with one sum each.
constexpr int kTileRows = 4, kTileItems = kWarp / kTileRows, kStepWarps = 4;

template <class Pass>
struct Step {
  Pass pass;
  Index turn;

  SLR_INLINE int units_per_warp() const { return kTileRows / pass.sums_per_unit(); }
  SLR_INLINE Index unit_blocks() const {
    return ceil_div(pass.layer.hidden, units_per_warp() * kStepWarps);
  }
  SLR_INLINE Index item_tiles() const { return ceil_div(pass.layer.layout.batch, kTileItems); }
};

// Returns, in lane i, the sum of values[i] over the warp.
template <int kHalf = kWarp / 2, class T>
__device__ __forceinline__ T sum_each(T (&values)[kWarp], int lane) {
  const bool upper = lane & kHalf;
  SLR_UNROLL
  for (int i = 0; i < kHalf; ++i) {
    const T kept = upper ? values[i + kHalf] : values[i];
    const T given = upper ? values[i] : values[i + kHalf];
    values[i] = kept + __shfl_xor_sync(kAllLanes, given, kHalf);
  }
  if constexpr (kHalf > 1) {
    return sum_each<kHalf / 2>(values, lane);
  } else {
    return values[0];
  }
}

template <class Pass>
__global__ void __launch_bounds__(kStepWarps* kWarp) stepwise(const Step<Pass> step) {
  using T = typename Pass::Real;
  const Pass& pass = step.pass;
  const auto& layer = pass.layer;
  const int lane = threadIdx.x % kWarp, depth = pass.depth(), units = step.units_per_warp();
  const Index tile = blockIdx.x / step.unit_blocks();
  const int direction = tile >= step.item_tiles();
  const Index first_item = tile % step.item_tiles() * kTileItems;
  const Index first_unit =
      (blockIdx.x % step.unit_blocks() * kStepWarps + threadIdx.x / kWarp) * units;

  const T* rows[kTileRows];
  SLR_UNROLL
  for (int row = 0; row < kTileRows; ++row) {
    const Index unit = first_unit + row % units;
    rows[row] = pass.matrix(direction) +
                (row / units * layer.hidden + (unit < layer.hidden ? unit : 0)) * depth;
  }
  const T* operands[kTileItems];
  SLR_UNROLL
  for (int i = 0; i < kTileItems; ++i) {
    operands[i] = nullptr;
    if (first_item + i >= layer.layout.batch) continue;
    const Strand strand = strand_of(layer, direction, first_item + i);
    if (step.turn < strand.length + Pass::kExtraTurns)
      operands[i] = pass.operand(strand, step.turn);
  }

  T sums[kWarp] = {};
  for (int k = lane; k < depth; k += kWarp) {
    T weights[kTileRows];
    SLR_UNROLL
    for (int row = 0; row < kTileRows; ++row) weights[row] = rows[row][k];
    SLR_UNROLL
    for (int i = 0; i < kTileItems; ++i) {
      const T factor = operands[i] ? operands[i][k] : T{};
      SLR_UNROLL
      for (int row = 0; row < kTileRows; ++row) sums[i * kTileRows + row] += weights[row] * factor;
    }
  }
  T* const totals = shared_memory<T>() + threadIdx.x;
  *totals = sum_each(sums, lane);
  __syncwarp();  // a unit's four gates lie in four neighbouring lanes

  const Index item = first_item + lane / kTileRows, wide_unit = first_unit + lane % kTileRows;
  if (item >= layer.layout.batch || lane % kTileRows >= units || wide_unit >= layer.hidden) return;
  const int unit = static_cast<int>(wide_unit);
  const Strand strand = strand_of(layer, direction, item);
  const bool running = step.turn < strand.length + Pass::kExtraTurns;
  if (!running && step.turn > 0) return;  // an empty item still hands on its initial state
  auto state = pass.resume(strand, unit, step.turn);
  if (running) {
    pass.advance(
        strand, unit, step.turn, pass.fetch(strand, unit, step.turn),
        [&](int block) { return totals[block]; }, state, nullptr);
  }
  pass.suspend(strand, unit, state);
}

template <class Pass>
void run(const Pass& pass, const Device& device) {
  const auto& layer = pass.layer;
  require(layer.hidden <= INT_MAX / (2 * kGates), "the hidden size is too large for the GPU");
  const Gpu gpu(device);
  if (pass.sums_per_unit() == 0) {
    const Index threads = layer.directions * layer.layout.batch * layer.hidden;
    return gpu.launch(scan<Pass>, {ceil_div(threads, kScanThreads), kScanThreads}, pass);
  }
  // A single step does not repay loading the matrix into one block.
  if (layer.layout.steps > 1 && try_persistent(gpu, pass)) return;

  Step<Pass> step{pass, 0};
  const Gpu::Grid grid{layer.directions * step.item_tiles() * step.unit_blocks(),
                       kStepWarps * kWarp, kStepWarps * kWarp * sizeof(typename Pass::Real)};
  do {
    gpu.launch(stepwise<Pass>, grid, step);
  } while (++step.turn < layer.layout.steps + Pass::kExtraTurns);
}

}  // namespace

template <class T>
void forward_cuda(const Forward<T>& layer, const Device& device) {
  run(ForwardPass<T>{layer}, device);
}

template <class T>
void backward_cuda(const CudaBackward<T>& layer, const Device& device) {
  run(BackwardPass<T>{layer}, device);
}

template void forward_cuda(const Forward<float>&, const Device&);
template void forward_cuda(const Forward<double>&, const Device&);
template void backward_cuda(const CudaBackward<float>&, const Device&);
template void backward_cuda(const CudaBackward<double>&, const Device&);

}  // namespace slr::lstm
