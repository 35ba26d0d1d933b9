// Lets the Python tests see what a model is given: takes a number of steps and KEY=VALUE overrides, and writes each
// step's first micro-batch as safetensors.
#include <iostream>

#include "formats/safetensors.h"
#include "job/job.h"
#include "tasks/registry.h"

int main(int count, char** arguments) try {
  using namespace lockstep;
  Value given;
  apply_overrides(given, {arguments + 2, arguments + count});
  RunConfig config(Scope(given), all_tasks());
  const Device device("cpu", 0);
  const Job job(config, device, {});
  job.place_data();
  SampleStream stream = job.stream();
  TensorMap batches;
  for (Clock clock = job.clock(); clock.step < std::stoll(arguments[1]); clock.advance()) {
    for (const auto& [name, tensor] : job.dataset->prepare(job.dataset->load(job.plan.pick(stream, clock, 0))))
      batches[fmt::format("{}/{}", clock.step, name)] = tensor;
  }
  std::cout << encode_safetensors({batches});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
