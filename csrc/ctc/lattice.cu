// The CTC loss and alignment on the GPU. Frames are normalised and differentiated by a warp each;
// in between, a block walks each item's lattice with a thread per position. There are no atomics.
#include <algorithm>

#include "common/cuda.h"
#include "common/device_math.h"
#include "ctc/lattice.h"

namespace slr::ctc {
namespace {

constexpr int kFrameThreads = 128, kMaxWalkThreads = 512;

template <class T>
Gpu::Grid warp_per_frame(const Lattice<T>& lattice) {
  return {ceil_div(lattice.batch * lattice.lengths.limit * kWarp, kFrameThreads), kFrameThreads};
}

template <class T>
__global__ void __launch_bounds__(kFrameThreads) normalise(const Lattice<T> lattice) {
  const Index frame = global_thread() / kWarp, steps = lattice.lengths.limit;
  if (frame >= lattice.batch * steps) return;
  const int lane = threadIdx.x % kWarp;
  T largest = 0, sum = 1;
  if (frame % steps < lattice.lengths[frame / steps]) {
    const T* const logits = lattice.logits_at(frame / steps, frame % steps);
    const auto larger = [](T a, T b) { return a > b ? a : b; };
    largest = -HUGE_VAL, sum = 0;
    for (Index i = lane; i < lattice.tokens; i += kWarp) largest = larger(logits[i], largest);
    largest = warp_fold(largest, larger);
    for (Index i = lane; i < lattice.tokens; i += kWarp) sum += std::exp(logits[i] - largest);
    sum = warp_sum(sum);
  }
  if (lane < 2) lattice.normalisers[2 * frame + lane] = lane ? std::log(sum) : largest;
}

template <class T>
struct Walk {
  Lattice<T> lattice;
  T* scratch;
  bool in_shared_memory;  // the rows of the current frame; else they lead the item's scratch

  SLR_INLINE Index pitch() const { return lattice.target_lengths.limit + 3; }
  SLR_INLINE Index row_bytes() const { return 3 * pitch() * sizeof(Scaled<T>); }
  __device__ T* item_scratch() const {
    return scratch + blockIdx.x * gpu_scratch_size(lattice.lengths.limit, pitch() - 3,
                                                   lattice.cells && !lattice.path);
  }
};

// The lattice at one frame: blanks, and labels twice so that one barrier per frame is enough.
// Positions -1 and L + 1 stay impossible.
template <class Weight>
struct Rows {
  Weight *blanks, *labels, *next_labels;

  template <class T>
  __device__ explicit Rows(const Walk<T>& walk)
      : blanks(reinterpret_cast<Weight*>(walk.in_shared_memory ? shared_memory<T>()
                                                               : walk.item_scratch()) +
               1),
        labels(blanks + walk.pitch()),
        next_labels(labels + walk.pitch()) {}
};

// Calls step(time, position, blank, label, neighbour, may_skip, blank score, label score) through
// all frames, forwards for `direction` 1 and backwards for -1.
template <class T, class Weight, class Step>
__device__ void sweep(const Lattice<T>& lattice, int direction, Rows<Weight>& rows, Weight zero,
                      Weight one, Step step) {
  const Index item = blockIdx.x, length = lattice.lengths[item];
  const Index labels = lattice.target_lengths[item], first = direction > 0 ? 0 : labels - 1;
  for (Index at = Index{threadIdx.x} - 1; at <= labels + 1; at += blockDim.x) {
    rows.blanks[at] = at == first ? one : zero;
    rows.labels[at] = rows.next_labels[at] = zero;
  }
  const auto score = [&](Index turn, Index token) {
    const Index time = direction > 0 ? turn : length - 1 - turn;
    return turn < length ? lattice.log_softmax(lattice.logits_at(item, time)[token], item, time)
                         : T{};
  };
  const auto may_skip = [&](Index at) {
    return T(lattice.label(item, at) != lattice.label(item, at - direction));
  };
  // A thread's first position, which is usually its only one, has its scores loaded a frame ahead.
  const Index own = threadIdx.x, own_token = lattice.label(item, own);
  const T own_may_skip = may_skip(own);
  T next_blank_score = score(0, lattice.blank), next_score = score(0, own_token);
  for (Index turn = 0; turn < length; ++turn) {
    const T blank_score = next_blank_score, own_score = next_score;
    next_blank_score = score(turn + 1, lattice.blank);
    next_score = score(turn + 1, own_token);
    __syncthreads();  // the last frame's labels are complete, and the frame before it is done with
    for (Index at = own; at <= labels; at += blockDim.x) {
      Weight label = rows.labels[at];
      step(direction > 0 ? turn : length - 1 - turn, at, rows.blanks[at], label,
           rows.labels[at - direction], at == own ? own_may_skip : may_skip(at), blank_score,
           at == own ? own_score : score(turn, lattice.label(item, at)));
      rows.next_labels[at] = label;
    }
    Weight* const done = rows.labels;
    rows.labels = rows.next_labels;
    rows.next_labels = done;
  }
  __syncthreads();  // any thread may read the final frame
}

// Run after the loss is written: it turns NaN if a frame has no softmax.
template <class T>
__device__ void flag_faulty_frames(const Lattice<T>& lattice) {
  __syncthreads();  // thread 0's loss comes first
  for (Index time = threadIdx.x; time < lattice.lengths[blockIdx.x]; time += blockDim.x) {
    const T log_sum = lattice.normalisers[2 * lattice.frame_at(blockIdx.x, time) + 1];
    if (log_sum != log_sum) lattice.losses[blockIdx.x] = log_sum;
  }
}

template <class T>
__global__ void __launch_bounds__(kMaxWalkThreads, 1) sum_paths(const Walk<T> walk) {
  using Paths = AllPaths<DeviceMath<T>>;
  using Weight = Scaled<T>;
  const Lattice<T>& lattice = walk.lattice;
  const Index item = blockIdx.x, labels = lattice.target_lengths[item];
  Weight* const forward = reinterpret_cast<Weight*>(walk.item_scratch()) + 3 * walk.pitch();
  const Weight zero = Paths::constant(false), one = Paths::constant(true);
  Rows<Weight> rows(walk);

  Weight total = zero;
  for (int direction = 1; direction >= (lattice.cells ? -1 : 1); direction -= 2) {
    sweep(lattice, direction, rows, zero, one,
          [&](Index time, Index at, Weight& blank, Weight& label, Weight neighbour, T may_skip,
              T blank_score, T label_score) {
            Weight* const kept = lattice.cells ? forward + time * walk.pitch() + at : nullptr;
            const Weight earlier = direction < 0 ? *kept : zero;
            const Weight reached =
                Paths::step(blank, label, neighbour, may_skip, Paths::emission(blank_score),
                            Paths::emission(label_score));
            if (direction > 0 && kept) *kept = label;
            if (direction < 0 && at < labels) {
              lattice.cells_at(item, time)[at] = Paths::posterior(earlier, reached, total);
            }
          });
    if (direction > 0) total = Paths::plus(rows.blanks[labels], rows.labels[labels - 1]);
    __syncthreads();  // everyone has the total before the rows are reset
  }
  if (threadIdx.x == 0) lattice.losses[item] = loss_of(total);
  flag_faulty_frames(lattice);
}

template <class T>
__global__ void __launch_bounds__(kMaxWalkThreads, 1) best_path(const Walk<T> walk) {
  const Lattice<T>& lattice = walk.lattice;
  const Index item = blockIdx.x, labels = lattice.target_lengths[item];
  Rows<T> rows(walk);
  sweep(lattice, 1, rows, T(-HUGE_VAL), T(0),
        [&](Index time, Index at, T& blank, T& label, T neighbour, T may_skip, T blank_score,
            T label_score) {
          lattice.cells_at(item, time)[at] =
              best_step(blank, label, neighbour, may_skip, blank_score, label_score);
        });
  if (threadIdx.x == 0) trace_back(lattice, item, rows.blanks[labels], rows.labels[labels - 1]);
  flag_faulty_frames(lattice);
}

// A token can occur at several positions. The first subtracts the posteriors of all, following
// links: twice the next such position (0 for none), plus 1 if it is itself the first.
template <class T>
struct LinkedGradient {
  LossGradient<T> lattice;
  Index* links;  // (B, S)
};

template <class T>
__global__ void __launch_bounds__(kFrameThreads) link_repeats(const LinkedGradient<T> linked) {
  const LossGradient<T>& lattice = linked.lattice;
  const Index width = lattice.target_lengths.limit, thread = global_thread();
  if (thread >= lattice.batch * width) return;
  const Index item = thread / width, own = thread % width, token = lattice.label(item, own);
  Index next = 0, first = 1;
  for (Index at = lattice.target_lengths[item] - 1; at >= 0; --at) {
    if (lattice.label(item, at) != token) continue;
    if (at > own) next = at;
    if (at < own) first = 0;
  }
  linked.links[thread] = 2 * next + first;
}

template <class T>
__global__ void __launch_bounds__(kFrameThreads) differentiate(const LinkedGradient<T> linked) {
  const LossGradient<T>& lattice = linked.lattice;
  const Index frame = global_thread() / kWarp, steps = lattice.lengths.limit;
  if (frame >= lattice.batch * steps) return;
  const int lane = threadIdx.x % kWarp;
  const Index item = frame / steps, time = frame % steps;
  const T weight = time < lattice.lengths[item] ? lattice.weight(item) : 0;
  const T* const logits = lattice.logits_at(item, time);
  T* const gradient = lattice.dlogits + frame * lattice.tokens;
  for (Index i = lane; i < lattice.tokens; i += kWarp) {
    gradient[i] = weight == 0 ? 0 : weight * std::exp(lattice.log_softmax(logits[i], item, time));
  }
  if (weight == 0) return;
  __syncwarp();  // other lanes wrote the entries that are corrected next

  const T* const posteriors = lattice.cells_at(item, time);
  const Index* const links = linked.links + item * lattice.target_lengths.limit;
  T on_labels = 0;
  for (Index first = lane; first < lattice.target_lengths[item]; first += kWarp) {
    if (links[first] % 2 == 0) continue;
    T posterior = posteriors[first];
    for (Index at = links[first] / 2; at > 0; at = links[at] / 2) posterior += posteriors[at];
    gradient[lattice.label(item, first)] -= weight * posterior;
    on_labels += posterior;
  }
  on_labels = warp_sum(on_labels);
  if (lane == 0) gradient[lattice.blank] -= weight * (1 - on_labels);
}

}  // namespace

template <class T>
void lattice_cuda(const Lattice<T>& lattice, T* scratch, const Device& device) {
  const Gpu gpu(device);
  gpu.launch(normalise<T>, warp_per_frame(lattice), lattice);
  Walk<T> walk{lattice, scratch, false};
  walk.in_shared_memory = walk.row_bytes() <= 32 << 10;
  const Index threads = round_up(lattice.target_lengths.limit + 1, kWarp);
  gpu.launch(lattice.path ? best_path<T> : sum_paths<T>,
             {lattice.batch, static_cast<int>(std::min<Index>(threads, kMaxWalkThreads)),
              walk.in_shared_memory ? walk.row_bytes() : 0},
             walk);
}

template <class T>
void loss_gradient_cuda(const LossGradient<T>& lattice, Index* links, const Device& device) {
  const Gpu gpu(device);
  const LinkedGradient<T> linked{lattice, links};
  const Index positions = lattice.batch * lattice.target_lengths.limit;
  gpu.launch(link_repeats<T>, {ceil_div(positions, kFrameThreads), kFrameThreads}, linked);
  gpu.launch(differentiate<T>, warp_per_frame(lattice), linked);
}

template void lattice_cuda(const Lattice<float>&, float*, const Device&);
template void lattice_cuda(const Lattice<double>&, double*, const Device&);
template void loss_gradient_cuda(const LossGradient<float>&, Index*, const Device&);
template void loss_gradient_cuda(const LossGradient<double>&, Index*, const Device&);

}  // namespace slr::ctc
