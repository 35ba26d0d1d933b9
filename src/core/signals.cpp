#include "core/signals.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/error.h"
#include "core/stopwatch.h"

namespace lockstep {
namespace {

const Stopwatch kSinceStart;
std::atomic<double> time_limit = INFINITY;
std::atomic<int> first_signal = 0;
std::atomic<bool> interrupted = false;

void on_stop_signal(int signal) {
  if (first_signal == 0) first_signal = signal;
  if (signal == SIGINT && interrupted.exchange(true)) ::_exit(kStopped);
}

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) ::sigaction(signal, &action, nullptr);

  // Under nohup, SIGHUP stays ignored.
  struct sigaction before{};
  ::sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

}  // namespace

void exit_on_stop_signals() {
  handle_stop_signals([](int) { ::_exit(kStopped); });
}

void catch_stop_signals() {
  handle_stop_signals(on_stop_signal);
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that takes the messages.
}

void stop_at_end_of_input() {
  std::thread([] {
    char byte = 0;
    while (::read(STDIN_FILENO, &byte, 1) > 0) {
      // Only the end matters, so the input is discarded.
    }
    ::kill(::getpid(), SIGTERM);
  }).detach();
}

void stop_after(double seconds) { time_limit = std::min(time_limit.load(), seconds); }

void lift_time_limit() { time_limit = INFINITY; }

bool stop_requested() { return first_signal != 0 || kSinceStart.seconds() >= time_limit; }

int stop_signal() { return first_signal; }

std::string stop_cause() {
  if (first_signal != 0) return std::string("SIG") + ::sigabbrev_np(first_signal);
  return stop_requested() ? kTimeLimit : "";
}

}  // namespace lockstep
