#include "doctor/doctor.h"

#include <sys/utsname.h>
#include <torch/version.h>

#include <future>
#include <thread>

#include "core/stopwatch.h"
#include "core/text.h"
#include "core/threads.h"
#include "core/version.h"
#include "distributed/nccl.h"
#include "doctor/small_step.h"
#include "kernels/cpu/choice.h"
#include "kernels/kernels.h"
#include "run/device_check.h"

namespace lockstep {
namespace {

std::string cudnn_release() {
  if (!at::Context::hasCuDNN()) return "none";

  const int64_t number = at::Context::versionCuDNN();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Json describe_machine() {
  utsname system{};
  ::uname(&system);
  const DeviceInfo processor = describe_cpu();
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");

  return {{"versions",
           {{"lockstep", version()},
            {"torch", TORCH_VERSION},
            {"cuda", cuda::release()},
            {"cudnn", cudnn_release()},
            {"nccl", nccl_release()},
            {"driver", cuda::driver_release()},
            {"linux", system.release}}},
          {"fused_kernels", kernels::built()},
          {"cpu",
           {{"name", processor.name},
            {"cores", usable_cores()},
            {"memory_bytes", processor.memory_bytes},
            {"kernels", cpu::instruction_sets()[0].name}}},
          {"cuda_visible_devices", visible != nullptr ? Json(visible) : Json()}};
}

/// Compares each fused kernel with its ATen twin, and turns off those that disagree.
void check_kernels(const Device& device, Json& report) {
  const Stopwatch checking;
  const std::map<std::string, std::string> faults = find_kernel_faults(device, {});
  report["kernels"] = {{"checked", kernel_names().size()}, {"faults", faults}, {"seconds", checking.seconds()}};
  if (faults.empty()) remember_sound_kernels(device);

  std::vector<std::string> failed;
  for (const auto& [name, fault] : faults) {
    failed.push_back(name);
    report["problems"].push_back(
        fmt::format("the fused kernel {} fails: {}. Runs will use plain operators in its place", name, fault));
  }
  skip_kernels(failed);
}

/// Describes this rank's device, checks the kernels on it, and times a small step. Sets `device` if it can be used.
Json examine_device(const Context& context, bool on_gpu, std::optional<Device>& device) {
  Json report = {{"name", "CPU"}, {"problems", Json::array()}};
  try {
    if (on_gpu) {
      const DeviceInfo gpu = cuda::describe({at::kCUDA, static_cast<at::DeviceIndex>(context.gpu)});
      report.update({{"name", gpu.name},
                     {"memory_bytes", gpu.memory_bytes},
                     {"capability", fmt::format("{}.{}", gpu.capability / 10, gpu.capability % 10)}});
    }

    device.emplace(on_gpu ? "cuda" : "cpu", context.gpu);
    if (on_gpu && kernels::built()) check_kernels(*device, report);

    report["step"] = time_small_step(context.tasks, *device);
    const std::string graph_failure = report["step"]["graph_failure"];
    if (!graph_failure.empty()) report["problems"].push_back(graph_failure + ". Runs will go on uncaptured");
  } catch (const std::exception& error) {
    report["problems"].push_back(first_line(error.what()));
    device.reset();
  }
  return report;
}

/// Checks and times an all-reduce. It adds whole numbers, so that the sum is exact in any order.
Json try_all_reduce(Group& group, const Device& device) {
  constexpr int64_t kFloats = 1 << 22;
  constexpr int64_t kPeriod = 1000;
  const Tensor pattern = (at::arange(kFloats) % kPeriod).to(at::kFloat);
  const Tensor values = (pattern + group.rank()).to(device.get());
  group.all_reduce(values);

  const int64_t sum_of_ranks = group.size() * (group.size() - 1) / 2;
  const bool is_right = values.cpu().equal(pattern * group.size() + sum_of_ranks);

  // A second all-reduce is timed, because the first one also made the connections.
  const Stopwatch timing;
  group.all_reduce(values);
  device.synchronize();
  const double seconds = timing.seconds();

  return {{"ranks", group.size()},
          {"bytes", values.nbytes()},
          {"milliseconds", 1e3 * seconds},
          {"right", !group.any(!is_right)}};
}

/// Links between GPUs that are set up wrongly tend to hang. So the sum gets a thread of its own, which is left behind
/// if it takes too long. After an "error" the group must not be shut down, since that would hang too.
Json try_all_reduce_within(double seconds, Group& group, const Device& device) {
  std::packaged_task<Json()> task(
      [&group, kind = device.kind(), gpu = device.get().index()] { return try_all_reduce(group, Device(kind, gpu)); });
  std::future<Json> result = task.get_future();
  std::thread(std::move(task)).detach();

  if (result.wait_for(std::chrono::duration<double>(seconds)) != std::future_status::ready) {
    return {{"error", fmt::format("it did not end within {:g} seconds", seconds)}};
  }

  try {
    return result.get();
  } catch (const std::exception& error) {
    return {{"error", first_line(error.what())}};
  }
}

/// Lists what is wrong with the driver and the CUDA installation. `choice` is the value of --device.
std::vector<std::string> problems_of_the_setup(const std::string& choice) {
  if (choice == "cpu") return {};

  std::string gpu_problem = cuda::driver_problem();
  const std::string compiler_problem = cuda::compiler_problem();

  // A faulty driver would also explain missing GPUs, so only the first such problem is named.
  if (gpu_problem.empty()) gpu_problem = hidden_gpus_problem();
  if (gpu_problem.empty() && choice == "cuda" && cuda::count() == 0) gpu_problem = "no GPU is visible";

  std::vector<std::string> problems{gpu_problem, compiler_problem};
  std::erase(problems, "");
  return problems;
}

/// Adds every rank's findings to the "devices" and "problems" of the report.
void gather_devices(Group& group, const Json& own_findings, Json& report) {
  const std::vector<std::string> texts = group.gather_bytes(to_text(own_findings));
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    Json findings = Json::parse(texts[rank]);
    for (const std::string problem : findings["problems"]) {
      report["problems"].push_back(group.size() > 1 ? fmt::format("rank {}: {}", rank, problem) : problem);
    }
    findings.erase("problems");
    report["devices"].push_back(findings);
  }
}

std::string describe_bad_sum(const Json& sum) {
  return fmt::format(
      "the ranks' sum {}. NCCL_DEBUG=INFO says more. Try NCCL_P2P_DISABLE=1, or in a container a larger "
      "/dev/shm; until it works, train with --ranks 1",
      sum.contains("error") ? "failed: " + sum.value("error", "") : "is wrong");
}

}  // namespace

Json examine_machine(const Context& context, double patience) {
  const bool on_gpu = context.device != "cpu" && cuda::count() > 0;
  Json report = describe_machine();
  report["problems"] = problems_of_the_setup(context.device);

  std::optional<Device> device;
  const Json own_findings = examine_device(context, on_gpu, device);
  auto group = std::make_unique<Group>(context.placement, device ? device->get() : at::Device(at::kCPU));
  gather_devices(*group, own_findings, report);

  report["all_reduce"] = nullptr;
  const bool any_device_failed = group->any(!device);
  if (any_device_failed || !device || group->alone()) return report;

  const Json sum = try_all_reduce_within(patience, *group, *device);
  report["all_reduce"] = sum;
  if (!sum.value("right", false)) report["problems"].push_back(describe_bad_sum(sum));

  // The group is leaked on purpose, since shutting it down after an error would hang.
  if (sum.contains("error")) std::ignore = group.release();
  return report;
}

}  // namespace lockstep
