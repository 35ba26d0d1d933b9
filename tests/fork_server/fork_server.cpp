// Turns a program into a fork server, when it is loaded with LD_PRELOAD. tests/e2e/fork_server.py is the client.
//
// Most of a short command's time goes into loading LibTorch and the CUDA libraries. So the program is loaded once and
// held just before its own static initialisers and `main`. Each request then runs those in a fork of that process.
//
// The server's standard input is a socket. A request is one packet of strings that each end with a zero byte: "1" if
// the fork is to lead a new session, the working folder, the number of arguments, the arguments, and the environment's
// entries. The packet also carries the three standard streams. The replies are the fork's process id and, once it has
// ended, its status from waitpid.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace {

constexpr size_t kLargestRequest = size_t{1} << 18;

struct Request {
  std::vector<std::string> strings;
  std::array<int, 3> streams{};
};

void check(bool succeeded, const char* action) {
  if (succeeded) return;
  std::perror(action);
  std::_Exit(EXIT_FAILURE);
}

/// Returns nothing once the client has closed the socket.
std::optional<Request> receive_request() {
  Request request;
  std::string packet(kLargestRequest, '\0');
  iovec place{packet.data(), packet.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof request.streams)> control{};
  msghdr message{.msg_iov = &place, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};

  const ssize_t size = ::recvmsg(STDIN_FILENO, &message, 0);
  if (size <= 0) return std::nullopt;
  check(message.msg_flags == 0, "the request is too large");

  std::memcpy(request.streams.data(), CMSG_DATA(reinterpret_cast<cmsghdr*>(control.data())), sizeof request.streams);
  for (ssize_t start = 0; start < size; start += std::ssize(request.strings.back()) + 1) {
    request.strings.emplace_back(&packet[start]);
  }
  return request;
}

void reply(int number) { check(::write(STDIN_FILENO, &number, sizeof number) == sizeof number, "cannot reply"); }

/// Returns only in a fork, with the request that the fork is to carry out.
Request serve() {
  while (const std::optional<Request> request = receive_request()) {
    const pid_t fork = ::fork();
    check(fork >= 0, "cannot fork");
    if (fork == 0) return *request;

    for (const int stream : request->streams) ::close(stream);
    reply(fork);

    int status = 0;
    check(::waitpid(fork, &status, 0) == fork, "cannot wait for a fork");
    reply(status);
  }
  std::_Exit(EXIT_SUCCESS);
}

/// Takes on the request's streams, session, folder and environment. Returns its arguments, with a null pointer after
/// the last.
std::vector<char*> adopt(Request& request) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    check(::dup2(request.streams.at(standard), standard) >= 0, "cannot take over a stream");
    ::close(request.streams.at(standard));
  }

  auto next = request.strings.begin();
  if (*next++ == "1") ::setsid();
  check(::chdir((next++)->c_str()) == 0, "cannot enter the working folder");

  const auto count = std::stoul(*next++);
  std::vector<char*> arguments;
  while (arguments.size() < count) arguments.push_back((next++)->data());
  arguments.push_back(nullptr);

  ::unsetenv("LD_PRELOAD");  // The variables that libraries have set while loading stay.
  for (; next != request.strings.end(); ++next) ::putenv(next->data());
  return arguments;
}

using Main = int (*)(int count, char** arguments, char** environment);

Main main_of_the_program = nullptr;

/// Ends without running the libraries' static destructors, which take half as long as loading them.
[[noreturn]] int run_main_and_exit(int count, char** arguments, char** environment) {
  const int code = main_of_the_program(count, arguments, environment);
  std::fflush(nullptr);
  std::_Exit(code);
}

}  // namespace

/// The C library's entry point, which runs the program's static initialisers and then its `main`.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming): the name is the C library's.
extern "C" int __libc_start_main(Main main, int, char**, void* init, void* fini, void* loader_fini, void* stack_end) {
  const auto start = reinterpret_cast<decltype(&__libc_start_main)>(::dlsym(RTLD_NEXT, "__libc_start_main"));
  main_of_the_program = main;

  Request request = serve();
  std::vector<char*> arguments = adopt(request);
  const int count = static_cast<int>(arguments.size()) - 1;
  return start(run_main_and_exit, count, arguments.data(), init, fini, loader_fini, stack_end);
}

/// `--ranks` forks each rank and executes the program again in it. That rank enters `main` with the libraries that are
/// loaded already.
extern "C" int execv(const char* path, char* const* argv) noexcept {
  std::error_code no_such_file;
  if (!std::filesystem::equivalent(path, "/proc/self/exe", no_such_file)) return ::execve(path, argv, environ);

  int count = 0;
  while (argv[count] != nullptr) ++count;
  run_main_and_exit(count, const_cast<char**>(argv), environ);
}
