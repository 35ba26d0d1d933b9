// Starts other programs, such as sweep trials and the Python adapters, and talks to them line by line.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/files.h"

namespace lockstep {

/// Another program, in its own process group, with pipes to its standard input and output. The programs that lockstep
/// starts end when their input does, which also happens if this process is killed.
class Child {
 public:
  /// Starts the command line `words`, with `variables` added to this process's environment. The child's standard error
  /// is appended to `log`, or shared with this process if there is no log.
  explicit Child(std::vector<std::string> words, const std::map<std::string, std::string>& variables = {},
                 const std::optional<fs::path>& log = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// The command line that runs one of lockstep's Python modules.
  static std::vector<std::string> python(const std::string& module);

  /// Writes `line` and a newline to the child's standard input.
  void send(const std::string& line) const;

  void close_input();

  /// The next line of the child's output. Empty if the child is silent for `seconds`, or its output has ended.
  std::optional<std::string> receive(double seconds);

  /// The child's exit code, or 128 plus the signal that ended it. Empty if it is still running after `seconds`.
  std::optional<int> wait(double seconds);

  /// Sends SIGKILL to the child and to every process that it started.
  void kill() const;

 private:
  pid_t pid_ = 0;
  int input_ = -1;
  int output_ = -1;
  std::string unread_;  ///< Output that has been read from the pipe but not yet returned.
  std::optional<int> status_;
};

}  // namespace lockstep
