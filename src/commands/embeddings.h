// The embeddings that `predict` writes. A sample's embedding is the input of the model's last layer.
#pragma once

#include "job/job.h"

namespace lockstep {

inline constexpr const char* kEmbeddingsFile = "embeddings.npy";

/// The job's scorer of results, with "embedding" [N, D] added to its rows. Refuses a model that has no embeddings.
std::shared_ptr<const Scorer> scorer_with_embeddings(const Job& job);

/// The embeddings of an ensemble: those of its members, side by side.
Tensor join_embeddings(const std::vector<TensorMap>& members);

/// Writes `kEmbeddingsFile` as float32, with a row for each of `ids`. A sample with no prediction gets NaN.
void write_embeddings(const fs::path& folder, const Job& job, const SampleIds& ids, const Tensor& embeddings);

}  // namespace lockstep
