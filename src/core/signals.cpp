#include "core/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "core/error.h"

namespace lockstep {
namespace {

std::atomic<bool> asked_to_stop = false;
std::atomic<bool> interrupted = false;

void on_stop_signal(int signal) {
  asked_to_stop = true;
  if (signal == SIGINT && interrupted.exchange(true)) ::_exit(kStopped);
}

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(signal, &action, nullptr);
}

}  // namespace

void exit_on_stop_signals() {
  handle_stop_signals([](int) { ::_exit(kStopped); });
}

void catch_stop_signals() { handle_stop_signals(on_stop_signal); }

bool stop_requested() { return asked_to_stop; }

}  // namespace lockstep
