#include "distributed/launcher.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <list>
#include <optional>
#include <system_error>
#include <thread>

#include "core/console.h"
#include "core/error.h"
#include "core/files.h"
#include "core/json.h"
#include "core/signals.h"
#include "core/stopwatch.h"

namespace lockstep {
namespace {

/// Names an inherited in-memory file in which a rank leaves its error for the launcher. The file holds one of the two
/// letters below, and then the message.
constexpr const char* kErrorFileVariable = "LOCKSTEP_ERROR_FILE";
constexpr char kCauseLetter = 'C';
constexpr char kConsequenceLetter = 'P';

/// How long the other ranks get to end by themselves, after one has stopped or has only lost its peers.
constexpr double kGraceSeconds = 5;

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

void export_variable(const char* name, const auto& value) {
  ::setenv(name, fmt::to_string(value).c_str(), /*replace=*/1);
}

/// The process of one rank. The destructor kills it if it is still running.
class RankProcess {
 public:
  RankProcess(int64_t rank, int64_t local_rank, std::vector<std::string> arguments)
      : rank_(rank),
        descriptor_(checked(::memfd_create("error", 0), "cannot start a rank")),
        error_file_(fmt::format("/proc/self/fd/{}", descriptor_)) {
    export_variable("RANK", rank);
    export_variable("LOCAL_RANK", local_rank);
    export_variable(kErrorFileVariable, error_file_);

    std::vector<char*> pointers(arguments.size() + 1);
    std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
    const fs::path program = fs::read_symlink("/proc/self/exe");
    const pid_t launcher = ::getpid();

    pid_ = checked(::fork(), "cannot start a rank");
    if (pid_ != 0) return;

    // This is the child. It dies with the launcher, and checks that the launcher has not died already.
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (::getppid() == launcher) ::execv(program.c_str(), pointers.data());
    ::_exit(kCrashed);
  }
  RankProcess(const RankProcess&) = delete;
  RankProcess& operator=(const RankProcess&) = delete;
  ~RankProcess() {
    signal(SIGKILL);
    if (pid_ != 0) ::waitpid(pid_, nullptr, 0);
    ::close(descriptor_);
  }

  void signal(int number) const {
    if (pid_ != 0) ::kill(pid_, number);
  }

  /// Returns how the process ended, or nothing while it is still running.
  std::optional<Ending> poll() {
    int status = 0;
    const pid_t ended = checked(::waitpid(pid_, &status, WNOHANG), "cannot watch a rank");
    if (ended == 0) return std::nullopt;

    pid_ = 0;
    return WIFSIGNALED(status) ? ending_by_signal(WTERMSIG(status)) : ending_by_exit(WEXITSTATUS(status));
  }

 private:
  [[nodiscard]] Ending ending_by_signal(int number) const {
    // A request to stop kills a rank only if it comes before the rank has installed its handler.
    if (number == SIGINT || number == SIGTERM || number == SIGUSR1) return {.code = kStopped};

    std::string error = fmt::format("rank {} was ended by signal {} ({})", rank_, number, ::strsignal(number));
    if (number == SIGKILL) {
      error +=
          "; if the machine ran out of memory, lower train.micro_batch_size or eval.batch_size, or set "
          "data.resident=false";
    }
    return {.code = kCrashed, .error = error};
  }

  [[nodiscard]] Ending ending_by_exit(int code) const {
    const std::string note = read_file(error_file_);
    if (code == kDone || code == kStopped) return {.code = code};
    if (note.empty()) return {.code = kCrashed, .error = fmt::format("rank {} exited with status {}", rank_, code)};

    std::string error = note.substr(1);
    if (code == kCrashed && !error.starts_with("rank ")) error = fmt::format("rank {}: {}", rank_, error);
    return {.code = code, .error = error, .is_consequence = note[0] == kConsequenceLetter};
  }

  int64_t rank_;
  int descriptor_;
  std::string error_file_;
  pid_t pid_ = 0;
};

/// Removes the ranks that have ended from `running`. Returns the endings of those that stopped or failed.
std::vector<Ending> reap(std::list<RankProcess>& running) {
  std::vector<Ending> endings;
  running.remove_if([&](RankProcess& process) {
    const auto ending = process.poll();
    if (ending && ending->code != kDone) endings.push_back(*ending);
    return ending.has_value();
  });
  return endings;
}

void forward_stop_signal(const std::list<RankProcess>& running) {
  // A terminal sends Ctrl-C to the ranks too, and a second SIGINT would end them without a checkpoint.
  const int number = stop_signal() == SIGINT ? SIGTERM : stop_signal();
  for (const RankProcess& process : running) process.signal(number);
}

/// Waits until all ranks have ended, one has failed by its own fault, or the grace period is over.
Ending wait_for_ranks(std::list<RankProcess>& running) {
  Ending job;
  std::optional<Stopwatch> grace;
  bool told_to_stop = false;

  while (!running.empty() && (!grace || grace->seconds() < kGraceSeconds)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));

    if (stop_requested() && !told_to_stop) {
      told_to_stop = true;
      forward_stop_signal(running);
    }

    for (const Ending& ending : reap(running)) {
      const bool is_root_cause = ending.code != kStopped && !ending.is_consequence;
      if (is_root_cause) return ending;

      if (job.code != kStopped) job = ending;
      if (!grace) grace.emplace();
    }
  }
  return job;
}

Ending launch_once(const Launch& launch, const std::vector<std::string>& arguments) {
  const Pod pod = launch.pod.value_or(Pod{.number = 0, .pods = 1});
  export_variable(kJobVariable, fresh_token());
  if (pod.pods > 1) {
    export_variable("MASTER_ADDR", pod.first_host);
    export_variable("MASTER_PORT", pod.port);
  }
  export_variable("WORLD_SIZE", pod.pods * launch.ranks);
  export_variable("LOCAL_WORLD_SIZE", launch.ranks);

  std::list<RankProcess> running;
  for (int64_t local_rank = 0; local_rank < launch.ranks; ++local_rank) {
    const int64_t rank = pod.number * launch.ranks + local_rank;
    running.emplace_back(rank, local_rank, arguments);
  }
  ::unsetenv(kErrorFileVariable);  // The launcher itself prints its errors.

  return wait_for_ranks(running);
}

}  // namespace

Ending launch_ranks(const Launch& launch, const std::vector<std::string>& arguments) {
  catch_stop_signals();
  ::setenv("TORCH_CPP_LOG_LEVEL", "ERROR", /*replace=*/0);  // c10d's warnings about a lost peer would bury the cause.
  export_variable(kLaunchVariable, fresh_token());

  for (int64_t restart = 1;; ++restart) {
    Ending ending = launch_once(launch, arguments);
    if (ending.code != kCrashed || restart > launch.restarts || stop_requested()) return ending;

    warn("{}\nstarting again, restart {} of {}", ending.error, restart, launch.restarts);
  }
}

void tell_torchrun(const Ending& ending) {
  const char* path = std::getenv("TORCHELASTIC_ERROR_FILE");
  if (path == nullptr || *path == 0) return;

  // torchrun takes the earliest error for the root cause, and compares whole seconds. So a consequence is dated later.
  const std::string time = std::to_string(std::time(nullptr) + (ending.is_consequence ? 2 : 0));
  const Json details = {{"py_callstack", ending.error}, {"timestamp", time}};

  // torchrun stops all ranks as soon as one has failed, and itself crashes on a file that is not whole.
  try {
    publish_file(path, to_text({{"message", {{"message", ending.error}, {"extraInfo", details}}}}));
  } catch (const std::exception& error) {
    warn("the error will be missing from torchrun's report: {}", error.what());
  }
}

bool has_launcher() { return std::getenv(kErrorFileVariable) != nullptr; }

bool tell_launcher(const Ending& ending) {
  const char* path = std::getenv(kErrorFileVariable);
  if (path == nullptr) return false;

  const char letter = ending.is_consequence ? kConsequenceLetter : kCauseLetter;
  write_file(path, letter + ending.error);
  return true;
}

}  // namespace lockstep
