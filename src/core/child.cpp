#include "core/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/error.h"
#include "core/stopwatch.h"

namespace lockstep {
namespace {

/// The null-terminated array that exec takes. It points into `words`.
std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

/// This process's environment as NAME=VALUE entries, with `variables` added or replaced.
std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!variables.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

struct Pipe {
  int read_end;
  int write_end;
};

Pipe open_pipe(const std::string& program) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw Error("cannot start {}: {}", program, std::strerror(errno));
  return {.read_end = ends[0], .write_end = ends[1]};
}

/// The exit code that a shell would give for a status of `waitpid`.
int shell_exit_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

}  // namespace

Child::Child(std::vector<std::string> words, const std::map<std::string, std::string>& variables,
             const std::optional<fs::path>& log) {
  const Pipe input = open_pipe(words[0]);
  const Pipe output = open_pipe(words[0]);
  input_ = input.write_end;
  output_ = output.read_end;

  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, input.read_end, STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, output.write_end, STDOUT_FILENO);
  if (log) {
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log->c_str(), O_WRONLY | O_CREAT | O_APPEND, 0666);
  }

  // In a session of its own, the child does not get the terminal's Ctrl-C, and `kill` reaches all its descendants.
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::vector<std::string> environment = environment_with(variables);
  const int failure = ::posix_spawnp(&pid_, words[0].c_str(), &actions, &attributes, pointers_to(words).data(),
                                     pointers_to(environment).data());

  ::posix_spawn_file_actions_destroy(&actions);
  ::close(input.read_end);
  ::close(output.write_end);
  if (failure != 0) throw Error("cannot start {}: {}", words[0], std::strerror(failure));
}

Child::~Child() {
  close_input();
  ::close(output_);
}

std::vector<std::string> Child::python(const std::string& module) {
  const char* interpreter = std::getenv("LOCKSTEP_PYTHON");  // The `lockstep` command sets it.
  return {interpreter == nullptr ? "python3" : interpreter, "-P", "-m", "lockstep." + module};
}

void Child::send(const std::string& line) const { ::dprintf(input_, "%s\n", line.c_str()); }

void Child::close_input() {
  if (input_ < 0) return;
  ::close(input_);
  input_ = -1;
}

std::optional<std::string> Child::receive(double seconds) {
  const int milliseconds = static_cast<int>(1000 * seconds);
  std::array<char, 1 << 14> block{};
  while (unread_.find('\n') == std::string::npos) {
    pollfd watched{.fd = output_, .events = POLLIN};
    if (::poll(&watched, 1, milliseconds) <= 0) return std::nullopt;

    const ssize_t size = ::read(output_, block.data(), block.size());
    if (size <= 0) return std::nullopt;
    unread_.append(block.data(), size);
  }

  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::optional<int> Child::wait(double seconds) {
  const Stopwatch waiting;
  while (!status_) {
    int status = 0;
    if (::waitpid(pid_, &status, WNOHANG) == pid_) status_ = shell_exit_code(status);
    if (waiting.seconds() >= seconds) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return status_;
}

void Child::kill() const {
  if (!status_) ::kill(-pid_, SIGKILL);
}

}  // namespace lockstep
