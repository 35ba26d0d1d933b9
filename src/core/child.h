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
  /// Its standard error is added to `log`, or else is ours.
  explicit Child(std::vector<std::string> words, const std::map<std::string, std::string>& variables = {},
                 const std::optional<fs::path>& log = {});
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// The words that run one of lockstep's Python modules.
  static std::vector<std::string> python(const std::string& module);

  void send(const std::string& line) const;
  void close_input();

  /// The next line of its output. Empty if none is whole within this time, or the output has ended.
  std::optional<std::string> receive(double seconds);

  /// Its exit code, or 128 plus the signal that ended it. Empty if it is still running after this time.
  std::optional<int> wait(double seconds);

  /// It and all that it started.
  void kill() const;

 private:
  pid_t pid_ = 0;
  int input_ = -1, output_ = -1;
  std::string unread_;
  std::optional<int> status_;
};

}  // namespace lockstep
