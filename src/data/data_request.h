// What the engine tells a task about the dataset that it is to open.
#pragma once

#include "data/data_config.h"
#include "device/device.h"

namespace lockstep {

/// The bytes that a rank may spend on keeping its data ready. On CPU the two are the same memory.
struct MemoryBudget {
  int64_t device = 0, host = 0;
};

struct DataRequest {
  const DataConfig& config;
  at::Device device;
  int64_t seed;
  int64_t workers;  ///< The number of threads that may read and decode.
  MemoryBudget budget;
  bool own;       ///< Whether it is the data of the config, not other data for a trained model.
  bool labelled;  ///< If not, the dataset lists bare inputs, for `predict`.
  /// Whether it is the data of a run that began in storage format 1. Such a run goes on with the samples and labels
  /// that it had, even where a new run would read them otherwise or refuse them.
  bool legacy = false;
};

}  // namespace lockstep
