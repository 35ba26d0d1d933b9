#include "distributed/watchdog.h"

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "core/error.h"
#include "core/json.h"

namespace lockstep::watchdog {
namespace {

constexpr std::chrono::milliseconds kTick{250};
constexpr std::chrono::seconds kWaitForTheCause{8};

/// The watchdog's state and its thread. Ranks send each other lines of JSON: {"step"} as a heartbeat, {"done"} when
/// they end well, and {"rank", "code", "error"} for a failure, which rank 0 passes on to all.
class Watch {
 public:
  void start(const Placement& placement, std::vector<Link> links) {
    const std::scoped_lock lock(mutex_);
    placement_ = placement;
    peers_.reserve(links.size());
    for (Link& link : links) peers_.push_back({std::move(link)});
    if (peers_.empty()) return;

    std::thread([this] {
      while (tick()) std::this_thread::sleep_for(kTick);
    }).detach();
  }

  void leave(const Ending& ending) {
    if (ending.is_consequence && !peers_.empty()) std::this_thread::sleep_for(kWaitForTheCause);

    const std::scoped_lock lock(mutex_);
    report(ending);
    if (ending.error.empty()) {
      tell_all({{"done", true}});
    } else {
      tell_all(failure(placement_.rank, ending.code, fmt::format("rank {}: {}", placement_.rank, ending.error)));
    }
    left_ = true;
  }

  double timeout = kDefaultTimeout;
  std::function<void(const Ending&)> report;
  std::atomic<int64_t> step = -1;

 private:
  struct Peer : Link {
    std::string unread;  ///< The bytes that do not yet make a whole line.
    int64_t step = -1;
    int64_t silent_ticks =
        0;  ///< Silence is counted in ticks, since seconds also pass while the whole job is suspended.
    bool done = false;

    [[nodiscard]] std::string when() const {
      return step < 0 ? "before its first step" : fmt::format("after step {}", step);
    }
  };

  static Json failure(int64_t rank, int code, const std::string& error) {
    constexpr size_t kLongestMessage = 4000;
    return {{"rank", rank}, {"code", code}, {"error", error.substr(0, kLongestMessage)}};
  }

  void tell_all(const Json& message) const {
    for (const Peer& peer : peers_) peer.socket.send(to_text(message) + "\n");
  }

  /// Passes another rank's failure on, reports it, and ends this process.
  [[noreturn]] void exit_because(const Json& cause, bool is_consequence) const {
    tell_all(cause);

    // One rank per machine prints the error. It is the first, or the second if the first is the one that failed.
    const int64_t failed_rank = cause.value("rank", 0);
    const int64_t first_rank_here = placement_.rank - placement_.local_rank;
    const int64_t printing_rank = failed_rank == first_rank_here ? first_rank_here + 1 : first_rank_here;

    const int code = cause.value("code", 1);
    report({.code = code,
            .error = cause.value("error", ""),
            .is_consequence = is_consequence,
            .is_echo = is_consequence && placement_.rank != printing_rank});
    ::_exit(code);
  }

  /// Takes in the bytes that have arrived, without waiting. Returns false if the peer has closed the connection.
  static bool receive_from(Peer& peer) {
    while (true) {
      const std::optional<std::string> bytes = peer.socket.receive(std::chrono::milliseconds(0));
      if (!bytes) return false;
      if (bytes->empty()) return true;
      peer.unread += *bytes;
    }
  }

  void handle_messages(Peer& peer) const {
    while (true) {
      const size_t newline = peer.unread.find('\n');
      if (newline == std::string::npos) return;

      const Json message = Json::parse(peer.unread.substr(0, newline + 1), nullptr, /*allow_exceptions=*/false);
      peer.unread.erase(0, newline + 1);
      if (!message.is_object()) continue;

      if (message.contains("error")) exit_because(message, /*is_consequence=*/true);
      if (message.contains("done")) peer.done = true;
      peer.step = message.value("step", peer.step);
      peer.silent_ticks = 0;
    }
  }

  void check_on(Peer& peer) const {
    ++peer.silent_ticks;
    const bool is_connected = receive_from(peer);
    handle_messages(peer);
    if (peer.done) return;

    if (!is_connected) {
      const std::string error = fmt::format("rank {} died {}", peer.rank, peer.when());
      exit_because(failure(peer.rank, kCrashed, error), /*is_consequence=*/true);
    }

    // A frozen rank reports nothing itself, so this report counts as the root cause.
    if (kTick * peer.silent_ticks > std::chrono::duration<double>(timeout)) {
      const std::string error = fmt::format("rank {} has been silent for {} seconds, {}; it is frozen or cut off",
                                            peer.rank, timeout, peer.when());
      exit_because(failure(peer.rank, kCrashed, error), /*is_consequence=*/false);
    }
  }

  /// Sends one heartbeat and checks on every peer. Returns false once this rank has left the job.
  bool tick() {
    const std::scoped_lock lock(mutex_);
    if (left_) return false;

    tell_all({{"step", step.load()}});
    for (Peer& peer : peers_) check_on(peer);
    return true;
  }

  std::mutex mutex_;
  Placement placement_;
  std::vector<Peer> peers_;
  bool left_ = false;
};

Watch& the_watch() {
  static Watch& watch = *new Watch;  // Never destroyed, since its thread runs until the process ends.
  return watch;
}

}  // namespace

void arm(std::function<void(const Ending&)> report) { the_watch().report = std::move(report); }

void set_timeout(double seconds) { the_watch().timeout = seconds; }

double timeout() { return the_watch().timeout; }

void watch(const Placement& placement, std::vector<Link> links) {
  if (the_watch().report) the_watch().start(placement, std::move(links));
}

void note_step(int64_t step) { the_watch().step = step; }

void leave(const Ending& ending) { the_watch().leave(ending); }

}  // namespace lockstep::watchdog
