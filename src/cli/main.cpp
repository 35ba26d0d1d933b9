// The program's entry point. It parses the command line, starts ranks if the command needs them, runs the command, and
// turns any exception into a message and an exit code.
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <malloc.h>
#include <torch/version.h>

#include <climits>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "cli/command.h"
#include "core/console.h"
#include "core/signals.h"
#include "core/text.h"
#include "core/version.h"
#include "device/arena.h"
#include "device/out_of_memory.h"
#include "distributed/launcher.h"
#include "distributed/nccl.h"
#include "kernels/kernels.h"
#include "tasks/registry.h"

namespace lockstep::cli {
namespace {

constexpr const char* kNoMemory =
    "the machine is out of memory; lower train.micro_batch_size, eval.batch_size or data.workers, or for images set "
    "data.resident=false";

void set_up_process() {
  exit_on_stop_signals();
  std::signal(SIGXFSZ, SIG_IGN);        // A file size limit then fails the write, which is reported.
  std::setlocale(LC_CTYPE, "C.UTF-8");  // For the names of archive members.
  use_arena_for_tensors();

  // The loader's threads use malloc. It keeps their freed batches, since new memory from the kernel costs page faults.
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, INT_MAX);
}

/// Reports a failure once per job or machine: through the launcher if there is one, and otherwise by printing it.
void report_ending(const Invocation& invocation, const Ending& ending) {
  if (ending.error.empty()) return;
  if (tell_launcher(ending)) return;

  tell_torchrun(ending);
  if (ending.is_echo) return;

  console::print_error(ending.error);
  if (invocation.json) {
    std::cout << to_text({{"error", ending.error}, {"exit_code", ending.code}}) << '\n' << std::flush;
  }
}

/// Returns the ranks that this process must start, or nothing if it is to run the command itself.
std::optional<Launch> launch_needed(const Invocation& invocation, const Context& context) {
  if (!invocation.takes_ranks || has_launcher()) return std::nullopt;

  // Another launcher, such as torchrun, has started the ranks already.
  if (const Placement& place = context.placement; place.launched) {
    if (invocation.ranks.value_or(place.ranks) != place.ranks) {
      throw InputError("--ranks differs from the {} that the launcher started; leave it out", place.ranks);
    }
    if (invocation.restarts > 0) {
      throw InputError("--restarts is for --ranks; under a launcher, use that one's own option");
    }
    return std::nullopt;
  }

  const std::optional<Pod> pod = Pod::from_environment();
  const int64_t gpus = context.device == "cpu" ? 0 : cuda::count();
  const int64_t default_ranks = pod && pod->ranks ? *pod->ranks : std::max<int64_t>(1, gpus);
  const int64_t ranks = invocation.ranks.value_or(default_ranks);

  const bool needs_group = ranks > 1 || pod || (invocation.tests_collectives && gpus > 0);
  if (!needs_group && invocation.restarts <= 0) return std::nullopt;
  return Launch{.ranks = ranks, .restarts = invocation.restarts, .pod = pod};
}

void add_commands(CLI::App& app, Invocation& invocation) {
  app.set_version_flag("--version", [] {
    return fmt::format("lockstep {} (torch {}, CUDA {}, NCCL {}, {} fused CUDA kernels)", version(), TORCH_VERSION,
                       cuda::release(), nccl_release(), kernels::built() ? "with" : "without");
  });
  app.require_subcommand(/*min=*/0, /*max=*/1);

  add_train(app, invocation);
  add_crossval(app, invocation);
  add_check(app, invocation);
  add_eval(app, invocation);
  add_predict(app, invocation);
  add_score(app, invocation);
  add_sweep(app, invocation);
  add_report(app, invocation);
  add_export(app, invocation);
  add_convert(app, invocation);
  add_doctor(app, invocation);
  add_options(app, invocation);
  add_commands_for_python(app, invocation);
}

/// Runs the chosen command, either in this process or in ranks that this process starts with the same `arguments`.
Ending run_command(const Invocation& invocation, const std::vector<std::string>& arguments) {
  watchdog::set_timeout(invocation.timeout);
  Context context{.tasks = all_tasks(),
                  .placement = invocation.takes_ranks ? Placement::from_environment() : Placement{},
                  .device = invocation.device};
  if (const auto launch = launch_needed(invocation, context)) return launch_ranks(*launch, arguments);

  // Another launcher may show each rank only its own GPU.
  context.gpu = cuda::count() == 1 && !has_launcher() ? 0 : context.placement.local_rank;
  if (context.placement.rank != 0) console::mute();

  const ExitCode code = invocation.action(context);
  if (!std::cout.flush()) throw Error("cannot write the result to standard output");
  return {.code = code};
}

Ending parse_and_run(Invocation& invocation, const std::vector<std::string>& arguments) {
  CLI::App app("Trains models from a config file: fast, exact and clear. `lockstep COMMAND --help` says more.",
               "lockstep");
  add_commands(app, invocation);

  try {
    // CLI11 takes the arguments in reverse order, and without the program's name.
    app.parse(std::vector(arguments.rbegin(), arguments.rend() - 1));
  } catch (const CLI::Success& request) {
    return {.code = app.exit(request)};  // This prints the help or the version.
  } catch (const CLI::ParseError& error) {
    invocation.json = std::ranges::count(arguments, "--json") > 0;
    throw InputError("{}; see `lockstep {}--help`", error.what(),
                     app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ");
  }
  if (!invocation.action) throw InputError("name a command\n\n{}", app.help());

  return run_command(invocation, arguments);
}

/// Turns an error from LibTorch or another library into an ending, with advice where the cause is a known one.
Ending explain(const std::exception& error) {
  if (is_out_of_gpu_memory(error)) {
    return {kCrashed,
            "the GPU is out of memory; lower train.micro_batch_size or eval.batch_size, or set train.capture=false or, "
            "for images, data.resident=false"};
  }
  if (is_out_of_memory(error)) return {kCrashed, kNoMemory};

  const auto* of_torch = dynamic_cast<const c10::Error*>(&error);
  const std::string message = of_torch != nullptr ? of_torch->what_without_backtrace() : error.what();

  // LibTorch's message has the operator's name at the start of this line.
  const size_t end = message.find(" does not have a deterministic implementation");
  if (end == std::string::npos) return {kCrashed, message};

  const size_t start = message.rfind('\n', end) + 1;
  return {
      kBadInput,
      fmt::format("the model or its loss uses {}, which cannot repeat exactly on a GPU. Use another operator, or set "
                  "train.deterministic=false, with which the last bits vary from run to run",
                  message.substr(start, end - start))};
}

Ending run_and_catch(Invocation& invocation, const std::vector<std::string>& arguments) {
  try {
    return parse_and_run(invocation, arguments);
  } catch (const InputError& error) {
    return {kBadInput, error.what()};
  } catch (const DivergedError& error) {
    return {kDiverged, error.what()};
  } catch (const PeerError& error) {
    return {.code = kCrashed, .error = error.what(), .is_consequence = true};
  } catch (const std::bad_alloc&) {
    return {kCrashed, kNoMemory};
  } catch (const std::exception& error) {
    return explain(error);
  }
}

}  // namespace
}  // namespace lockstep::cli

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): only if reporting an error fails.
  using namespace lockstep;
  cli::set_up_process();

  cli::Invocation invocation;
  watchdog::arm([&invocation](const Ending& ending) { cli::report_ending(invocation, ending); });
  const Ending ending = cli::run_and_catch(invocation, {arguments, arguments + count});
  watchdog::leave(ending);

  if (cuda::has_started()) return ending.code;  // Profilers of GPUs write their traces in exit handlers.

  // LibTorch's static destructors unregister each operator, which takes a fifth of a short command's time.
  std::fflush(nullptr);
  std::_Exit(ending.code);
}
