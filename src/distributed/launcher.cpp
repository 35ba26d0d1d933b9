#include "distributed/launcher.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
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

/// Names an inherited file in memory where a rank leaves its error: one letter, then the message.
constexpr const char* kErrorFileVariable = "LOCKSTEP_ERROR_FILE";
constexpr char kCauseLetter = 'C', kConsequenceLetter = 'P';

/// How long the others get to end by themselves, after a rank that stopped or that only lost its peers.
constexpr double kGraceSeconds = 5;

int checked(int result, const char* action) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), action);
  return result;
}

void export_variable(const char* name, const auto& value) { ::setenv(name, fmt::to_string(value).c_str(), 1); }

/// A rank's process, killed on destruction if it still runs.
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

  /// How the process ended, once it has.
  std::optional<Ending> poll() {
    int status = 0;
    if (checked(::waitpid(pid_, &status, WNOHANG), "cannot watch a rank") == 0) return std::nullopt;
    pid_ = 0;
    if (WIFSIGNALED(status)) {
      const int number = WTERMSIG(status);
      if (number == SIGINT || number == SIGTERM || number == SIGUSR1)
        return Ending{kStopped};  // Too early for it to have a handler.
      return Ending{kCrashed,
                    fmt::format("rank {} was ended by signal {} ({}){}", rank_, number, ::strsignal(number),
                                number == SIGKILL ? "; if the machine ran out of memory, lower train.micro_batch_size "
                                                    "or eval.batch_size, or set data.resident=false"
                                                  : "")};
    }
    const int code = WEXITSTATUS(status);
    const std::string note = read_file(error_file_);
    if (code == kDone || code == kStopped) return Ending{code};
    if (note.empty()) return Ending{kCrashed, fmt::format("rank {} exited with status {}", rank_, code)};
    const std::string who =
        code == kCrashed && !note.substr(1).starts_with("rank ") ? fmt::format("rank {}: ", rank_) : "";
    return Ending{code, who + note.substr(1), note[0] == kConsequenceLetter};
  }

 private:
  int64_t rank_;
  int descriptor_;
  std::string error_file_;
  pid_t pid_ = 0;
};

/// Takes the ranks that have ended out of `running`, and returns how those ended that were not done.
std::vector<Ending> reap(std::list<RankProcess>& running) {
  std::vector<Ending> endings;
  running.remove_if([&](RankProcess& process) {
    const auto ending = process.poll();
    if (ending && ending->code != kDone) endings.push_back(*ending);
    return ending.has_value();
  });
  return endings;
}

Ending watch(std::list<RankProcess>& running) {
  Ending job;
  std::optional<Stopwatch> grace;
  bool told_to_stop = false;
  while (!running.empty() && (!grace || grace->seconds() < kGraceSeconds)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    if (stop_requested() && !std::exchange(told_to_stop, true)) {
      // A terminal sends Ctrl-C to the ranks too, and a second would end them at once.
      for (const RankProcess& process : running) process.signal(stop_signal() == SIGINT ? SIGTERM : stop_signal());
    }
    for (const Ending& ending : reap(running)) {
      if (ending.code != kStopped && !ending.is_consequence) return ending;
      if (job.code != kStopped) job = ending;
      if (!grace) grace.emplace();
    }
  }
  return job;
}

Ending launch_once(const Launch& launch, const std::vector<std::string>& arguments) {
  const Pod pod = launch.pod.value_or(Pod{0, 1});
  export_variable(kJobVariable, fresh_token());
  if (pod.pods > 1) {
    export_variable("MASTER_ADDR", pod.first_host);
    export_variable("MASTER_PORT", pod.port);
  }
  export_variable("WORLD_SIZE", pod.pods * launch.ranks);
  export_variable("LOCAL_WORLD_SIZE", launch.ranks);
  std::list<RankProcess> running;
  for (int64_t rank = 0; rank < launch.ranks; ++rank)
    running.emplace_back(pod.number * launch.ranks + rank, rank, arguments);
  ::unsetenv(kErrorFileVariable);  // This process prints its own.

  return watch(running);
}

}  // namespace

Ending launch_ranks(const Launch& launch, const std::vector<std::string>& arguments) {
  catch_stop_signals();
  ::setenv("TORCH_CPP_LOG_LEVEL", "ERROR", 0);  // c10d's warnings about a lost peer would bury the cause.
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
  // torchrun takes the earliest for the cause, by whole seconds.
  const std::string time = std::to_string(std::time(nullptr) + (ending.is_consequence ? 2 : 0));
  const Json details = {{"py_callstack", ending.error}, {"timestamp", time}};
  std::ofstream(path) << to_text({{"message", {{"message", ending.error}, {"extraInfo", details}}}});
}

bool has_launcher() { return std::getenv(kErrorFileVariable) != nullptr; }

bool tell_launcher(const Ending& ending) {
  const char* path = std::getenv(kErrorFileVariable);
  if (path != nullptr) write_file(path, (ending.is_consequence ? kConsequenceLetter : kCauseLetter) + ending.error);
  return path != nullptr;
}

}  // namespace lockstep
