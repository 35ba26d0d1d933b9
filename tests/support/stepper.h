#pragma once

#include "step/step.h"
#include "support/scratch.h"

namespace lockstep {

/// Steps of a job on the CPU, each on freshly loaded micro-batches.
struct Stepper {
  Stepper(const TaskKinds& tasks, const std::vector<std::string>& overrides)
      : config(Scope(config_from(overrides)), tasks), step(job, group, nullptr) {
    job.place_data();
  }

  [[nodiscard]] std::vector<TensorMap> load() const {
    SampleStream stream = job.stream();
    std::vector<TensorMap> loaded(job.plan.micro_batches());
    for (int64_t i = 0; i < std::ssize(loaded); ++i) loaded[i] = job.dataset->load(job.plan.pick(stream, clock, i));
    return loaded;
  }

  QueuedStep run(const std::vector<TensorMap>& loaded) {
    size_t next = 0;
    QueuedStep queued = step.run(clock, [&] { return loaded.at(next++); }, {});
    clock.advance();
    return queued;
  }

  RunConfig config;
  Device device{"cpu", 0};
  Group group{{}, at::kCPU};
  Job job{config, device, {}};
  Step step;
  Clock clock = job.clock();
};

}  // namespace lockstep
