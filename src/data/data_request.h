#pragma once

#include "data/data_config.h"
#include "device/device.h"

namespace lockstep {

/// What the engine tells a task about the dataset that it is to make.
struct DataRequest {
  const DataConfig& config;
  at::Device device;
  int64_t seed, workers;
  bool own;       ///< Whether it is the data of the config, not other data for a trained model.
  bool labelled;  ///< If not, the dataset lists bare inputs, for `predict`.
  /// Whether it is the data of a run that began in storage format 1. Such a run goes on with the samples and labels
  /// that it had, even where a new run would read them otherwise or refuse them.
  bool legacy = false;
};

}  // namespace lockstep
