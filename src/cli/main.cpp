#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <malloc.h>
#include <torch/version.h>

#include <climits>
#include <clocale>
#include <csignal>
#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/signals.h"
#include "core/text.h"
#include "core/version.h"
#include "distributed/launcher.h"
#include "kernels/kernels.h"
#include "tasks/registry.h"

namespace lockstep::cli {
namespace {

void set_up_process() {
  exit_on_stop_signals();
  std::signal(SIGXFSZ, SIG_IGN);        // A file size limit then fails the write, which is reported.
  std::setlocale(LC_CTYPE, "C.UTF-8");  // For the names of archive members.
  // Keep freed activations in the process: taking them back from the kernel costs page faults in every step.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

Ending dispatch(Invocation& invocation, const std::vector<std::string>& arguments) {
  CLI::App app("Trains models from a config file: fast, exact and clear. `lockstep COMMAND --help` says more.",
               "lockstep");
  app.set_version_flag("--version", fmt::format("lockstep {} (torch {}, {} fused CUDA kernels)", version(),
                                                TORCH_VERSION, kernels::built() ? "with" : "without"));
  app.require_subcommand(0, 1);
  for (const auto add : {add_train, add_check, add_eval, add_predict, add_score, add_convert, add_options})
    add(app, invocation);
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::Success& request) {
    return {app.exit(request)};
  } catch (const CLI::ParseError& error) {
    throw InputError("{}; see `lockstep {}--help`", error.what(),
                     app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ");
  }
  if (!invocation.action) throw InputError("name a command\n\n{}", app.help());

  const Context context{all_tasks(), invocation.takes_ranks ? Placement::from_environment() : Placement{},
                        invocation.device};
  if (context.placement.launched && invocation.ranks.value_or(context.placement.ranks) != context.placement.ranks) {
    throw InputError("--ranks differs from WORLD_SIZE, which the launcher set; leave it out");
  }
  if (invocation.takes_ranks && !context.placement.launched) {
    const int64_t ranks = invocation.ranks.value_or(Device::means_cuda(context.device) ? cuda::count() : 1);
    if (ranks > 1) return launch_ranks(ranks, arguments);
  }
  if (context.placement.rank != 0) console::mute();
  return {invocation.action(context)};
}

Ending run(Invocation& invocation, const std::vector<std::string>& arguments) {
  try {
    return dispatch(invocation, arguments);
  } catch (const InputError& error) {
    return {kBadInput, error.what()};
  } catch (const DivergedError& error) {
    return {kDiverged, error.what()};
  } catch (const PeerError& error) {
    return {kCrashed, error.what(), true};
  } catch (const c10::OutOfMemoryError&) {
    return {kCrashed,
            "the GPU is out of memory; lower train.micro_batch_size or eval.batch_size, or set train.capture=false or, "
            "for images, data.resident=false"};
  } catch (const c10::Error& error) {
    return {kCrashed, error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {kCrashed, error.what()};
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): only if reporting an error fails.
  using namespace lockstep;
  cli::set_up_process();
  cli::Invocation invocation;
  const Ending ending = cli::run(invocation, {arguments, arguments + count});
  if (ending.error.empty() || tell_launcher(ending)) return ending.code;
  console::print_error(ending.error);
  if (invocation.json) std::cout << to_text({{"error", ending.error}, {"exit_code", ending.code}}) << '\n';
  return ending.code;
}
