// The arguments and output of `lockstep doctor`.
#include "doctor/doctor.h"

#include <iostream>

#include "cli/command.h"
#include "core/text.h"
#include "distributed/launcher.h"

namespace lockstep::cli {
namespace {

void print_line(const char* title, const std::string& text) { std::cout << fmt::format("{:8}{}\n", title, text); }

double gigabytes(const Json& device) { return device.at("memory_bytes").get<double>() / 1e9; }

void print_device(const Json& device, size_t rank) {
  if (device.contains("capability")) {
    print_line("gpu", fmt::format("{}: {}, {:.0f} GB, compute capability {}", rank, device.value("name", ""),
                                  gigabytes(device), device.value("capability", "")));
  }

  if (device.contains("kernels")) {
    const Json& kernels = device.at("kernels");
    const int64_t checked = kernels.at("checked");
    print_line("kernels",
               fmt::format("{} of {} agree with their twins, checked in {:.1f} s",
                           checked - std::ssize(kernels.at("faults")), checked, kernels.value("seconds", 0.0)));
  }

  if (!device.contains("step")) return;

  const Json& step = device.at("step");
  const bool is_replayed = step.at("replayed");
  print_line("step", fmt::format("{:.2f} ms for a small ResNet in {} on {}{}", step.value("milliseconds", 0.0),
                                 step.value("precision", ""), device.value("name", ""),
                                 is_replayed ? "; its graphs equal the uncaptured step" : ""));
}

void print_report(const Json& report) {
  const auto version_of = [&](const char* name) { return report.at("versions").value(name, ""); };
  print_line("build", fmt::format("lockstep {} {} fused kernels; torch {}, CUDA {}, cuDNN {}, NCCL {}",
                                  version_of("lockstep"), report.at("fused_kernels") == true ? "with" : "without",
                                  version_of("torch"), version_of("cuda"), version_of("cudnn"), version_of("nccl")));

  const Json& cpu = report.at("cpu");
  print_line("cpu", fmt::format("{}, {}, {:.0f} GB, {} kernels", cpu.value("name", ""),
                                counted(cpu.at("cores"), "core"), gigabytes(cpu), cpu.value("kernels", "")));

  print_line("driver", version_of("driver") == "none" ? "none" : "for CUDA " + version_of("driver"));
  if (!report.at("devices")[0].contains("capability")) print_line("gpu", "none in use");
  const Json& devices = report.at("devices");
  for (size_t rank = 0; rank < devices.size(); ++rank) print_device(devices[rank], rank);

  if (const Json& sum = report.at("all_reduce"); sum.contains("right")) {
    print_line("sum", fmt::format("{} over {}; {:.0f} MB take {:.2f} ms", sum.at("right") == true ? "right" : "wrong",
                                  counted(sum.at("ranks"), "rank"), sum.value("bytes", 0.0) / 1e6,
                                  sum.value("milliseconds", 0.0)));
  }

  for (const std::string problem : report.at("problems")) print_line("problem", problem);
  if (report.at("problems").empty()) std::cout << "no problems found\n";
}

ExitCode run_doctor(const Invocation& invocation, const Context& context) {
  constexpr double kLongestSum = 60;
  const Json report = examine_machine(context, std::min(invocation.timeout, kLongestSum));
  invocation.report(context, report, [&] { print_report(report); });

  // Only the first rank fails, or a launcher might end it before it has printed.
  const ExitCode code = report.at("problems").empty() || context.placement.rank != 0 ? kDone : kBadInput;
  if (code != kDone) tell_launcher({code});
  if (!report.at("all_reduce").contains("error")) return code;

  // After a sum that failed or hung, any clean-up would hang too. So the process ends here.
  std::cout.flush();
  watchdog::leave({code});
  std::_Exit(code);
}

}  // namespace

void add_doctor(CLI::App& app, Invocation& invocation) {
  CLI::App* command =
      invocation.add_command(app, "doctor", "Show what this machine has, and test its GPUs", /*with_ranks=*/true,
                             [&invocation](const Context& context) { return run_doctor(invocation, context); });
  command->preparse_callback([&invocation](size_t) { invocation.tests_collectives = true; });
}

}  // namespace lockstep::cli
