#include "ctc/search_op.h"

#include <climits>
#include <utility>

#include "common/backend.h"
#include "common/threads.h"
#include "ctc/search_cuda.h"

namespace slr::ctc {
namespace {

constexpr Index kWord = sizeof(Index);

SearchSettings batch_settings(const Tensor& log_probs, const SearchOptions& options) {
  log_probs.require_rank("log_probs (batch, time, tokens)", 3);
  return options.settings(log_probs.sizes[2]);
}

template <class Body>
void naming_item(Index item, Body&& body) {
  try {
    body();
  } catch (const std::invalid_argument& error) {
    refuse("item ", item, ": ", error.what());
  }
}

}  // namespace

SearchSettings SearchOptions::settings(Index tokens) const {
  constexpr double kMaxWeight = 100;  // keeps one token's factor far inside a double's range
  require(tokens <= INT_MAX, "the vocabulary is too large");
  require(0 <= blank && blank < tokens, "blank must be one of the ", tokens, " tokens, not ",
          blank);
  require(1 <= beam_size && beam_size <= kMaxBeamSize, "beam_size must be from 1 to ", kMaxBeamSize,
          ", not ", beam_size);
  require(1 <= nbest && nbest <= beam_size, "nbest must be from 1 to beam_size (", beam_size,
          "), not ", nbest);
  require(beam_threshold >= 0, "beam_threshold must not be negative, but is ", beam_threshold);
  require(0 <= lm_weight && lm_weight <= kMaxWeight, "lm_weight must be from 0 to ", kMaxWeight,
          ", not ", lm_weight);
  require(std::abs(insertion_bonus) <= kMaxWeight, "insertion_bonus must be within ±", kMaxWeight,
          ", not ", insertion_bonus);
  const double log_factor_limit = insertion_bonus + (lm ? lm_weight * lm->score_limit() : 0);
  require(log_factor_limit <= 4 * kMaxWeight,
          "the language model's back-off weights are too large");
  const auto view = [&](const char* name, const Automaton* automaton) {
    if (!automaton) return AutomatonView{};
    require(automaton->tokens() == tokens, "the ", name, "'s vocabulary has ", automaton->tokens(),
            " tokens, but log_probs has ", tokens, " (both count the blank)");
    return automaton->view();
  };
  return {int(tokens),
          int(blank),
          int(beam_size),
          int(nbest),
          std::exp(-beam_threshold),
          lm_weight,
          insertion_bonus,
          log_factor_limit,
          view("language model", lm.get()),
          view("word list", words.get())};
}

std::vector<NBest> beam_search_cpu(const Tensor& log_probs, const Tensor& lengths,
                                   const SearchOptions& options, int threads) {
  const SearchSettings settings = batch_settings(log_probs, options);
  const Index batch = log_probs.sizes[0], steps = log_probs.sizes[1], tokens = log_probs.sizes[2];
  const Index* const length = lengths.dense_or_null<Index>("lengths", Device{}, {batch});
  check_lengths(length, batch, steps);

  std::vector<NBest> results(batch);
  with_real_type("log_probs", log_probs, [&](auto real) {
    const auto* const data = log_probs.rows<decltype(real)>("log_probs", Device{});
    const double work = double(batch) * steps * (tokens + 200 * settings.beam_size);
    parallel_for(batch, threads_for(work, threads), [&](Index item) {
      Search search(settings);
      naming_item(item, [&] {
        search.advance(data + item * log_probs.strides[0], length ? length[item] : steps,
                       log_probs.strides[1]);
      });
      results[item] = search.hypotheses(true);
    });
  });
  return results;
}

std::vector<std::vector<Index>> beam_search_cuda_shapes(const Tensor& log_probs,
                                                        const SearchOptions& options) {
  const Index beam_size = batch_settings(log_probs, options).beam_size;
  const Index batch = log_probs.sizes[0], steps = log_probs.sizes[1];
  require(beam_size <= kMaxCudaBeam && steps < INT_MAX / beam_size,
          "the beam is too wide or the sequence too long for the GPU");
  return {{batch, steps, sizeof(FrameSummary) / kWord},
          {batch, steps * beam_size, sizeof(Record) / kWord},
          {batch, final_beam_bytes(beam_size) / kWord}};
}

void beam_search_cuda(const Tensor& log_probs, const Tensor& lengths, const SearchOptions& options,
                      const CudaSearchTensors& tensors) {
  const Device& device = log_probs.device;
  const auto shapes = beam_search_cuda_shapes(log_probs, options);
  const auto view = [&](const Automaton* automaton, const Tensor& copy) {
    if (!automaton) return AutomatonView{};
    const Index size = automaton->bytes().size() / sizeof(int);
    return automaton->view(copy.dense<int>("an automaton", device, {size}));
  };
  with_real_type("log_probs", log_probs, [&](auto real) {
    CudaSearch<decltype(real)> search{};
    search.settings = batch_settings(log_probs, options);
    search.settings.lm = view(options.lm.get(), tensors.lm);
    search.settings.words = view(options.words.get(), tensors.words);
    search.batch = log_probs.sizes[0];
    search.lengths = {lengths.dense_or_null<Index>("lengths", device, {search.batch}),
                      log_probs.sizes[1]};
    search.log_probs = log_probs.rows<decltype(real)>("log_probs", device);
    search.item_stride = log_probs.strides[0];
    search.frame_stride = log_probs.strides[1];
    search.summaries = reinterpret_cast<FrameSummary*>(
        tensors.summaries.dense<Index>("summaries", device, shapes[0]));
    search.records =
        reinterpret_cast<Record*>(tensors.records.dense<Index>("records", device, shapes[1]));
    search.final_beams =
        reinterpret_cast<char*>(tensors.beams.dense<Index>("beams", device, shapes[2]));
    on_gpu(device, [&](auto) { search_cuda(search, device); });
  });
}

std::vector<NBest> read_beams(const Tensor& beams, const Tensor& records,
                              const SearchOptions& options, Index tokens) {
  const SearchSettings settings = options.settings(tokens);
  const Index batch = beams.sizes[0], pitch = final_beam_bytes(settings.beam_size) / kWord;
  const Index used = records.sizes[1];
  const Index* const words = beams.dense<Index>("beams", Device{}, {batch, pitch});
  const auto* const all_records = reinterpret_cast<const Record*>(
      records.dense<Index>("records", Device{}, {batch, used, sizeof(Record) / kWord}));
  std::vector<NBest> results;
  for (Index item = 0; item < batch; ++item) {
    const auto* const last = reinterpret_cast<const FinalBeam*>(words + item * pitch);
    if (last->fault != Fault::kNone) {
      naming_item(item, [&] { refuse_frame(last->fault, last->fault_time); });
    }
    const Beam beam{reinterpret_cast<const Prefix*>(last + 1), last->size,
                    all_records + item * used, last->log_scale, settings.lm.start};
    results.push_back(best_hypotheses(settings, beam, true));
  }
  return results;
}

Stream::Stream(const SearchOptions& options, Index tokens, Index commit_every)
    : options_(options),
      settings_(options.settings(tokens)),
      commit_every_(commit_every),
      search_(settings_) {
  require(commit_every > 0, "commit_every must be positive, not ", commit_every);
}

std::vector<Hypothesis> Stream::feed(const Tensor& log_probs) {
  log_probs.require_rank("log_probs (time, tokens)", 2);
  require(log_probs.sizes[1] == settings_.tokens, "log_probs must have ", settings_.tokens,
          " tokens, not ", log_probs.sizes[1]);
  const std::lock_guard<std::mutex> guard(lock_);
  std::vector<Hypothesis> committed;
  with_real_type("log_probs", log_probs, [&](auto real) {
    const auto* const data = log_probs.rows<decltype(real)>("log_probs", Device{});
    const Index frames = log_probs.sizes[0], stride = log_probs.strides[0];
    search_.check(data, frames, stride);
    for (Index frame = 0; frame < frames; ++frame) {
      if (search_.time() > 0 && search_.time() % commit_every_ == 0) {
        committed.push_back(search_.commit());
      }
      search_.advance(data + frame * stride, 1, stride);
    }
  });
  return committed;
}

NBest Stream::partial() const {
  const std::lock_guard<std::mutex> guard(lock_);
  return search_.hypotheses(false);
}

NBest Stream::finish() {
  const std::lock_guard<std::mutex> guard(lock_);
  return std::exchange(search_, Search(settings_)).hypotheses(true);
}

}  // namespace slr::ctc
