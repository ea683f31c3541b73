// Prefix beam search on the GPU (beam.h has the maths). One launch summarises every frame, a warp
// each; a second walks each item with a block, whose beam lives in shared memory. Candidates arrive
// in any order but are ranked by a total one, so the result is the CPU's.
#include <cfloat>

#include "common/cuda.h"
#include "ctc/search_cuda.h"

namespace slr::ctc {
namespace {

constexpr int kThreads = 2 * kMaxCudaBeam;
constexpr int kPoolSize = kMaxCudaBeam + kThreads;  // a beam, and one more offer from each thread
constexpr int kTokenRound = 4 * kThreads;

template <class T>
__global__ void __launch_bounds__(kThreads) summarise(const CudaSearch<T> search) {
  const Index frame = global_thread() / kWarp, steps = search.lengths.limit;
  if (frame >= search.batch * steps || frame % steps >= search.lengths[frame / steps]) return;
  const T* const log_probs =
      search.log_probs + frame / steps * search.item_stride + frame % steps * search.frame_stride;
  const int lane = threadIdx.x % kWarp, blank = search.settings.blank;

  T best = -HUGE_VAL, second = -HUGE_VAL;
  int token = kNoToken, nans = 0;
  for (Index at = lane; at < search.settings.tokens; at += kWarp) {
    const T value = log_probs[at];
    nans |= value != value;
    if (at == blank || !(value > second)) continue;
    second = value > best ? best : value;
    if (value > best) best = value, token = static_cast<int>(at);
  }
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  const T overall = warp_fold(best, larger);
  const int likeliest = warp_fold(best == overall ? token : kNoToken, larger);
  const T runner_up = warp_fold(token == likeliest ? second : best, larger);
  nans = warp_sum(nans);
  const T largest = larger(log_probs[blank], overall);
  if (lane == 0) search.summaries[frame] = {largest, runner_up, likeliest, fault_of(largest, nans)};
}

struct SharedBeam {
  Candidate pools[2][kPoolSize];
  Prefix beams[2][kMaxCudaBeam];
  Stay stays[kMaxCudaBeam];
  int tokens[kTokenRound];
  int pool_size, token_count, record_count;
};

// One thread's view of its block's search. All threads hold the same values and take the same
// branches, except inside offer(), offer_growth() and the tests on `thread`.
template <class T>
struct BlockSearch {
  const SearchSettings& settings;
  SharedBeam& shared;
  const int thread = threadIdx.x;
  int beam_index = 0, pool_index = 0;
  int size = 1, ranked = 0;  // of the beam, and of the pool's sorted start
  bool has_been_full = false;
  double floor = 0;

  __device__ const Prefix* beam() const { return shared.beams[beam_index]; }

  // A counter's value once everyone has added to it, read before anyone adds again.
  __device__ int settled(const int& counter) const {
    __syncthreads();
    const int value = counter;
    __syncthreads();
    return value;
  }

  __device__ void offer(const Candidate& candidate) {
    if (candidate.mass >= floor)
      shared.pools[pool_index][atomicAdd(&shared.pool_size, 1)] = candidate;
  }

  __device__ void offer_growth(const Frame<T>& frame, int slot, int token) {
    const double mass = frame.grown(beam()[slot], token, frame.probability(token));
    if (mass < floor) return;
    // A child that is in the beam has already taken this mass as it stayed.
    for (int child = 0; child < size; ++child) {
      if (beam()[child].parent == slot && beam()[child].last == token) return;
    }
    offer({mass, slot, token});
  }

  // Sorts the pool by counting, and drops what could not enter the beam if the frame ended now.
  __device__ void raise_floor() {
    const int count = settled(shared.pool_size);
    if (count == ranked) return;
    const Candidate* const pool = shared.pools[pool_index];
    Candidate* const sorted = shared.pools[pool_index ^= 1];
    for (int own = thread; own < count; own += kThreads) {
      const Candidate candidate = pool[own];
      int rank = 0;
      for (int other = 0; other < count; ++other) rank += pool[other].beats(candidate);
      sorted[rank] = candidate;
    }
    __syncthreads();  // `sorted` is complete
    ranked = count < settings.beam_size ? count : settings.beam_size;
    if (ranked == settings.beam_size) floor = fmax(floor, sorted[ranked - 1].mass);
    if (has_been_full && ranked >= settings.nbest) {
      floor = fmax(floor, sorted[settings.nbest - 1].mass * settings.keep_ratio);
    }
    while (ranked > 0 && sorted[ranked - 1].mass < floor) --ranked;
    if (thread == 0) shared.pool_size = ranked;
    __syncthreads();  // offers may now overwrite what was dropped
  }

  __device__ void offer_other_tokens(const Frame<T>& frame, int likeliest) {
    for (Index first = 0; first < settings.tokens; first += kTokenRound) {
      const double cutoff = frame.token_cutoff(beam()[0].mass(), floor);
      for (Index token = first + thread; token < first + kTokenRound && token < settings.tokens;
           token += kThreads) {
        if (token != settings.blank && token != likeliest && frame.log_probs[token] >= cutoff) {
          shared.tokens[atomicAdd(&shared.token_count, 1)] = static_cast<int>(token);
        }
      }
      const int pairs = settled(shared.token_count) * size;
      if (thread == 0) shared.token_count = 0;
      for (int pair = thread; pair - thread < pairs; pair += kThreads) {
        if (pair < pairs) offer_growth(frame, pair % size, shared.tokens[pair / size]);
        raise_floor();
      }
      __syncthreads();  // the count is back at zero
    }
  }

  __device__ void step(const Frame<T>& frame, const FrameSummary& summary, Record* records) {
    floor = DBL_MIN;
    ranked = 0;
    if (thread < size) {
      const int last = beam()[thread].last;
      const Stay stay = frame.stay(beam(), thread, last == kNoToken ? 0 : frame.probability(last));
      shared.stays[thread] = stay;
      offer({stay.mass(), thread, kNoToken});
    } else if (thread >= kThreads - size && summary.likeliest != kNoToken) {
      offer_growth(frame, kThreads - 1 - thread, summary.likeliest);
    }
    raise_floor();
    if (summary.runner_up >= frame.token_cutoff(beam()[0].mass(), floor)) {
      offer_other_tokens(frame, summary.likeliest);
    }

    Prefix* const next = shared.beams[beam_index ^ 1];
    if (thread < ranked) {
      next[thread] = frame.realize(beam(), shared.stays, shared.pools[pool_index][thread],
                                   [&](const Record& record) {
                                     const int index = atomicAdd(&shared.record_count, 1);
                                     records[index] = record;
                                     return index;
                                   });
    }
    if (thread == 0) shared.pool_size = 0;
    beam_index ^= 1;
    size = ranked;
    has_been_full |= size == settings.beam_size;
    __syncthreads();  // the next beam's hashes are complete
    if (thread < size) {
      int parent = -1;
      for (int slot = 0; slot < size; ++slot) {
        if (next[slot].hash == next[thread].parent_hash) parent = slot;
      }
      next[thread].parent = parent;
    }
    __syncthreads();  // and so are its parents
  }
};

template <class T>
__global__ void __launch_bounds__(kThreads, 1) walk(const CudaSearch<T> search) {
  const SearchSettings& settings = search.settings;
  const Index item = blockIdx.x, steps = search.lengths.limit, length = search.lengths[item];
  SharedBeam& shared = *shared_memory<SharedBeam>();
  BlockSearch<T> block{settings, shared};
  if (threadIdx.x == 0) {
    shared.beams[0][0] = empty_prefix(settings);
    shared.pool_size = shared.token_count = shared.record_count = 0;
  }
  __syncthreads();

  FinalBeam result = {};
  for (Index time = 0; time < length; ++time) {
    const FrameSummary summary = search.summaries[item * steps + time];
    if (summary.fault != Fault::kNone) {
      result.fault = summary.fault;
      result.fault_time = time;
      break;
    }
    if (block.size == 0) continue;  // the word list has ruled everything out
    const Frame<T> frame(settings,
                         search.log_probs + item * search.item_stride + time * search.frame_stride,
                         time, summary.largest + rescaling(block.beam()[0].mass()));
    result.log_scale += frame.shift;
    block.step(frame, summary, search.records + item * steps * settings.beam_size);
  }

  result.records = shared.record_count;
  result.size = block.size;
  auto* const out = reinterpret_cast<FinalBeam*>(search.final_beams +
                                                 item * final_beam_bytes(settings.beam_size));
  if (threadIdx.x == 0) *out = result;
  if (block.thread < block.size)
    reinterpret_cast<Prefix*>(out + 1)[block.thread] = block.beam()[block.thread];
}

}  // namespace

template <class T>
void search_cuda(const CudaSearch<T>& search, const Device& device) {
  const Gpu gpu(device);
  const Index frames = search.batch * search.lengths.limit;
  gpu.launch(summarise<T>, {ceil_div(frames * kWarp, kThreads), kThreads}, search);
  gpu.launch(walk<T>, {search.batch, kThreads, sizeof(SharedBeam)}, search);
}

template void search_cuda(const CudaSearch<float>&, const Device&);
template void search_cuda(const CudaSearch<double>&, const Device&);

}  // namespace slr::ctc
