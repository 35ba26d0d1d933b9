#include "core/child.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/error.h"
#include "core/stopwatch.h"

namespace lockstep {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    if (!variables.contains({*entry, std::strcspn(*entry, "=")})) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

}  // namespace

Child::Child(std::vector<std::string> words, const std::map<std::string, std::string>& variables,
             const std::optional<fs::path>& log) {
  std::array<int, 2> in{}, out{};
  if (::pipe2(in.data(), O_CLOEXEC) != 0 || ::pipe2(out.data(), O_CLOEXEC) != 0)
    throw Error("cannot start {}: {}", words[0], std::strerror(errno));
  posix_spawn_file_actions_t actions{};
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in[0], STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, out[1], STDOUT_FILENO);
  if (log)
    ::posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log->c_str(), O_WRONLY | O_CREAT | O_APPEND, 0666);
  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<std::string> environment = environment_with(variables);
  const int failure = ::posix_spawnp(&pid_, words[0].c_str(), &actions, &attributes, pointers_to(words).data(),
                                     pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  for (const int theirs : {in[0], out[1]}) ::close(theirs);
  std::tie(input_, output_) = std::pair(in[1], out[0]);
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
  if (input_ >= 0) ::close(std::exchange(input_, -1));
}

std::optional<std::string> Child::receive(double seconds) {
  std::array<char, 1 << 14> block{};
  while (unread_.find('\n') == std::string::npos) {
    pollfd watched{output_, POLLIN};
    const ssize_t size =
        ::poll(&watched, 1, static_cast<int>(1000 * seconds)) > 0 ? ::read(output_, block.data(), block.size()) : 0;
    if (size <= 0) return std::nullopt;
    unread_.append(block.data(), size);
  }
  std::string line = unread_.substr(0, unread_.find('\n'));
  unread_.erase(0, line.size() + 1);
  return line;
}

std::optional<int> Child::wait(double seconds) {
  for (const Stopwatch waiting; !status_; std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    if (int status = 0; ::waitpid(pid_, &status, WNOHANG) == pid_)
      status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (waiting.seconds() >= seconds) break;
  }
  return status_;
}

void Child::kill() const {
  if (!status_) ::kill(-pid_, SIGKILL);
}

}  // namespace lockstep
