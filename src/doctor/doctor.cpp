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

/// Sets `device` if it can be used.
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
    if (const std::string failure = report["step"]["graph_failure"]; !failure.empty())
      report["problems"].push_back(failure + ". Runs will go on uncaptured");
  } catch (const std::exception& error) {
    report["problems"].push_back(first_line(error.what()));
    device.reset();
  }
  return report;
}

/// Whole numbers, so that the sum is exact in any order.
Json try_all_reduce(Group& group, const Device& device) {
  constexpr int64_t kFloats = 1 << 22, kPeriod = 1000;
  const Tensor pattern = (at::arange(kFloats) % kPeriod).to(at::kFloat),
               values = (pattern + group.rank()).to(device.get());
  group.all_reduce(values);
  const bool is_right = values.cpu().equal(pattern * group.size() + group.size() * (group.size() - 1) / 2);

  const Stopwatch timing;  // The first one also made the connections.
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
  if (result.wait_for(std::chrono::duration<double>(seconds)) != std::future_status::ready)
    return {{"error", fmt::format("it did not end within {:g} seconds", seconds)}};
  try {
    return result.get();
  } catch (const std::exception& error) {
    return {{"error", first_line(error.what())}};
  }
}

std::vector<std::string> problems_of_the_setup(const std::string& choice) {
  if (choice == "cpu") return {};
  std::vector problems{cuda::driver_problem(), cuda::compiler_problem()};
  if (problems[0].empty()) problems[0] = hidden_gpus_problem();
  if (problems[0].empty() && choice == "cuda" && cuda::count() == 0) problems[0] = "no GPU is visible";
  std::erase(problems, "");
  return problems;
}

}  // namespace

Json examine_machine(const Context& context, double patience) {
  const bool on_gpu = context.device != "cpu" && cuda::count() > 0;
  Json report = describe_machine();
  report["problems"] = problems_of_the_setup(context.device);

  std::optional<Device> device;
  const Json own = examine_device(context, on_gpu, device);
  auto held = std::make_unique<Group>(context.placement, device ? device->get() : at::Device(at::kCPU));
  Group& group = *held;
  for (int64_t rank = 0; const std::string& text : group.gather_bytes(to_text(own))) {
    Json found = Json::parse(text);
    for (const std::string problem : found["problems"])
      report["problems"].push_back(group.size() > 1 ? fmt::format("rank {}: {}", rank, problem) : problem);
    found.erase("problems");
    report["devices"].push_back(found);
    ++rank;
  }

  report["all_reduce"] = nullptr;
  if (group.any(!device) || !device || group.alone()) return report;
  const Json sum = report["all_reduce"] = try_all_reduce_within(patience, group, *device);
  if (sum.value("right", false)) return report;

  if (sum.contains("error")) std::ignore = held.release();
  report["problems"].push_back(
      fmt::format("the ranks' sum {}. NCCL_DEBUG=INFO says more. Try NCCL_P2P_DISABLE=1, or in a container a larger "
                  "/dev/shm; until it works, train with --ranks 1",
                  sum.contains("error") ? "failed: " + sum.value("error", "") : "is wrong"));
  return report;
}

}  // namespace lockstep
