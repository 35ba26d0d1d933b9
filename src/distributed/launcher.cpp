#include "distributed/launcher.h"

#include <arpa/inet.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <list>
#include <optional>
#include <system_error>
#include <thread>

#include "core/error.h"
#include "core/files.h"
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
  RankProcess(int64_t rank, std::vector<std::string> arguments)
      : rank_(rank),
        error_file_(fmt::format("/proc/self/fd/{}", checked(::memfd_create("error", 0), "cannot start a rank"))) {
    export_variable("RANK", rank);
    export_variable("LOCAL_RANK", rank);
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
      if (number == SIGINT || number == SIGTERM) return Ending{kStopped};  // Too early for it to have a handler.
      return Ending{kCrashed, fmt::format("rank {} was ended by signal {} ({}){}", rank_, number, ::strsignal(number),
                                          number == SIGKILL ? "; the machine may have run out of memory" : "")};
    }
    const int code = WEXITSTATUS(status);
    const std::string note = read_file(error_file_);
    if (code == kDone || code == kStopped) return Ending{code};
    if (note.empty()) return Ending{kCrashed, fmt::format("rank {} exited with status {}", rank_, code)};
    const std::string who = code == kCrashed ? fmt::format("rank {}: ", rank_) : "";
    return Ending{code, who + note.substr(1), note[0] == kConsequenceLetter};
  }

 private:
  int64_t rank_;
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
      for (const RankProcess& process : running) process.signal(SIGTERM);
    }
    for (const Ending& ending : reap(running)) {
      if (ending.code != kStopped && !ending.is_consequence) return ending;
      if (job.code != kStopped) job = ending;
      if (!grace) grace.emplace();
    }
  }
  return job;
}

}  // namespace

int bind_store_socket() {
  const int listener = checked(::socket(AF_INET, SOCK_STREAM, 0), "cannot open a socket");
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  checked(::bind(listener, reinterpret_cast<sockaddr*>(&address), length), "cannot bind a loopback port");
  checked(::listen(listener, SOMAXCONN), "cannot listen on loopback");
  checked(::getsockname(listener, reinterpret_cast<sockaddr*>(&address), &length), "cannot read the port");
  export_variable("MASTER_ADDR", kLoopback);
  export_variable("MASTER_PORT", ntohs(address.sin_port));
  export_variable(kStoreSocketVariable, listener);
  ::setenv("NCCL_SOCKET_IFNAME", "lo", 0);
  return listener;
}

Ending launch_ranks(int64_t ranks, const std::vector<std::string>& arguments) {
  catch_stop_signals();
  const int listener = bind_store_socket();
  export_variable("WORLD_SIZE", ranks);
  export_variable("LOCAL_WORLD_SIZE", ranks);
  ::setenv("TORCH_CPP_LOG_LEVEL", "ERROR", 0);  // c10d's warnings about a lost peer would bury the cause.
  std::list<RankProcess> running;
  for (int64_t rank = 0; rank < ranks; ++rank) running.emplace_back(rank, arguments);
  ::unsetenv(kErrorFileVariable);  // This process prints its own.
  ::close(listener);
  return watch(running);
}

bool tell_launcher(const Ending& ending) {
  const char* path = std::getenv(kErrorFileVariable);
  if (path != nullptr) write_file(path, (ending.is_consequence ? kConsequenceLetter : kCauseLetter) + ending.error);
  return path != nullptr;
}

}  // namespace lockstep
