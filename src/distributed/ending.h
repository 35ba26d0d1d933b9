#pragma once

#include <string>

namespace lockstep {

/// How a process or a job ended.
struct Ending {
  int code = 0;
  std::string error;
  bool is_consequence = false;  ///< Of another rank's failure.
  bool is_echo = false;         ///< Another rank on this machine reports it.
};

}  // namespace lockstep
