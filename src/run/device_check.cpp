#include "run/device_check.h"

#include <set>

#include "core/cache.h"
#include "core/console.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/json.h"
#include "kernels/check/check.h"
#include "kernels/kernels.h"

namespace lockstep {
namespace {

using Faults = std::map<std::string, std::string>;  // What is wrong with each kernel, by its name.

/// The name of the cache entry for this executable, GPU, driver and set of skipped kernels.
std::string entry_name(const Device& device, const std::vector<std::string>& skipped) {
  const std::string setting =
      fmt::format("{} {} {} {}", device.name(), device.info().serial, cuda::driver_release(), skipped);
  return "kernels-" + to_hex(hash_bytes(setting, checksum_of("/proc/self/exe")));
}

Faults faults_unless_cached(const Device& device, const std::vector<std::string>& skipped) {
  if (is_cached(entry_name(device, skipped))) return {};
  Faults faults = find_kernel_faults(device, skipped);
  if (faults.empty()) remember_sound_kernels(device, skipped);
  return faults;
}

}  // namespace

Faults find_kernel_faults(const Device& device, const std::vector<std::string>& skipped) {
  Faults faults;
  uint8_t number = 0;
  for (const std::string& name : kernel_names()) {
    const auto kernel = static_cast<Kernel>(number);
    ++number;
    if (std::ranges::count(skipped, name) > 0) continue;

    const std::string fault = find_fault(kernel, device.get());
    if (fault.empty()) continue;

    // After a crash, this process cannot use the GPU again.
    if (cuda::has_crashed()) {
      std::vector<std::string> all = skipped;
      all.push_back(name);
      throw Error(
          "the fused kernel {} crashed on this GPU ({}). Run again with train.skip_kernels='[{}]', which gives the "
          "same results more slowly. {}",
          name, fault, fmt::join(all, ", "), kWhatToReport);
    }
    faults[name] = fault;
  }
  return faults;
}

void remember_sound_kernels(const Device& device, const std::vector<std::string>& skipped) try {
  cached(entry_name(device, skipped), [](const fs::path& path) { write_file(path, "passed\n"); });
} catch (const std::runtime_error& error) {
  warn("the kernels will be checked again at each start, since {}", error.what());
}

std::vector<std::string> choose_kernels(const Device& device, Group& group, const std::vector<std::string>& skipped) {
  if (!device.is_cuda() || !kernels::built()) return {};

  std::set<std::string> names(skipped.begin(), skipped.end());
  const Json own = faults_unless_cached(device, {names.begin(), names.end()});

  // All ranks skip the same kernels: those that have failed on any of them.
  std::vector<std::string> reports;
  int64_t rank = 0;
  for (const std::string& text : group.gather_bytes(to_text(own))) {
    const std::string where = group.size() > 1 ? fmt::format(" on rank {}", rank) : "";
    for (const auto& [name, fault] : Json::parse(text).get<Faults>()) {
      if (names.insert(name).second) reports.push_back(fmt::format("{}{}: {}", name, where, fault));
    }
    ++rank;
  }

  std::vector<std::string> all(names.begin(), names.end());
  skip_kernels(all);
  if (!reports.empty()) {
    warn(
        "these fused kernels failed their check, so plain operators run in their place{}. The results are right, but "
        "it is slower. {}\n  {}",
        uses_a_twin_that_waits() ? ", some of them uncaptured" : "", kWhatToReport, fmt::join(reports, "\n  "));
  }
  return all;
}

std::vector<std::string> choose_kernels_of_run(const Device& device, Group& group,
                                               const std::vector<std::string>& skipped) {
  if (!skipped.empty() && device.is_cuda()) {
    const std::set<std::string> names(skipped.begin(), skipped.end());
    say("note    plain operators stand in for the kernels {}", fmt::join(names, ", "));
  }
  return choose_kernels(device, group, skipped);
}

}  // namespace lockstep
