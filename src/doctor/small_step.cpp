#include "doctor/small_step.h"

#include "core/stopwatch.h"
#include "formats/arrays.h"
#include "step/step.h"

namespace lockstep {
namespace {

constexpr int64_t kBatch = 16, kSide = 32;

void write_noise(const fs::path& folder) {
  const TensorMap arrays{{"images", at::randint(256, {kBatch, kSide, kSide, 3}, at::kInt)},
                         {"labels", at::arange(kBatch, at::kInt) % 2}};
  for (const auto& [name, array] : arrays)
    write_file(folder / (name + ".npy"), npy_header(array.sizes(), at::kInt).append(bytes_of(array)));
}

Value small_config(const fs::path& data) {
  return to_value({{"task", "classification"},
                   {"data", {{"path", data.string()}, {"split", "none"}}},
                   {"model", {{"name", "resnet10"}, {"width", 8}, {"stem", "standard"}, {"dropout", 0.1}}},
                   {"train", {{"batch_size", kBatch}, {"loss_scale", 128}}}},
                  "the doctor's config");
}

}  // namespace

Json time_small_step(const TaskKinds& tasks, const Device& device) {
  constexpr int kWarmUps = 3, kTimedSteps = 10;
  const ScratchFolder data(fs::temp_directory_path() / ("lockstep-doctor-" + fresh_token()));
  write_noise(data.path());
  RunConfig config(Scope(small_config(data.path())), tasks);
  Job job(config, device, {});
  job.place_data();

  Group alone({}, device.get());
  Step step(job, alone, device.is_cuda() ? cuda::make_recorder() : nullptr);
  Clock clock = job.clock();
  Loader loader(*job.dataset, device, job.workers, job.plan.from(job.stream(), clock));
  const auto take_steps = [&](int count) {
    for (int i = 0; i < count; ++i, clock.advance()) step.run(clock, [&] { return loader.next(); }, {});
    device.synchronize();
  };

  take_steps(kWarmUps);
  const Stopwatch timing;
  take_steps(kTimedSteps);
  return {{"milliseconds", 1e3 * timing.seconds() / kTimedSteps},
          {"precision", *config.train.precision},
          {"replayed", step.replayer().replays_everything()},
          {"graph_failure", step.replayer().failure()}};
}

}  // namespace lockstep
