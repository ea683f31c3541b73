// Viterbi on the GPU: a block for each sequence and model, and a thread for each state.
#include "common/cuda.h"
#include "hmm/viterbi.h"

namespace slr::hmm {
namespace {

template <class T>
__global__ void __launch_bounds__(kMaxStates, 1) walk(const Viterbi<T> v) {
  const Trellis<T> trellis(v, blockIdx.x);
  const int states = v.states, j = threadIdx.x;
  T* const rows = shared_memory<T>();
  const auto row = [&](Index t) { return rows + (t & 1) * states; };
  for (Index t = 0; t < trellis.length; ++t) {
    if (j < states) {
      T top = t ? row(t - 1)[0] + trellis.transitions[j] : trellis.start[j];
      for (int i = 1; t && i < states; ++i) {
        const T value = row(t - 1)[i] + trellis.transitions[i * states + j];
        top = value > top ? value : top;
      }
      top += trellis.emissions[t * trellis.pitch + j];
      row(t)[j] = top;
      if (trellis.best) trellis.best[t * states + j] = top;
    }
    __syncthreads();  // the next step reads this row, and overwrites the other
  }
  if (j == 0) v.scores[blockIdx.x] = trellis.length ? trellis.finish(row(trellis.length - 1)) : 0;
}

}  // namespace

template <class T>
void viterbi_cuda(const Viterbi<T>& v, const Device& device) {
  const int threads = static_cast<int>(round_up(v.states, kWarp));
  Gpu(device).launch(walk<T>, {v.sequences * v.columns, threads, 2 * v.states * Index{sizeof(T)}},
                     v);
}

template void viterbi_cuda(const Viterbi<float>&, const Device&);
template void viterbi_cuda(const Viterbi<double>&, const Device&);

}  // namespace slr::hmm
