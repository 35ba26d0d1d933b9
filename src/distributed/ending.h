// The exit code and error message with which a process, or a whole job, ends.
#pragma once

#include <string>

namespace lockstep {

struct Ending {
  int code = 0;
  std::string error;
  bool is_consequence = false;  ///< This process failed only because another rank had failed.
  bool is_echo = false;         ///< Another rank on this machine prints the same error, so this one need not.
};

}  // namespace lockstep
