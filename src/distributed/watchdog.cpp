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

  double timeout = kUsualTimeout;
  std::function<void(const Ending&)> report;
  std::atomic<int64_t> step = -1;

 private:
  struct Peer : Link {
    std::string unread;
    int64_t step = -1;
    int64_t silent_ticks = 0;  ///< Not seconds, which also pass while the whole job is suspended.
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

  [[noreturn]] void end(const Json& cause, bool is_consequence) const {
    tell_all(cause);
    const int64_t culprit = cause.value("rank", 0), first_here = placement_.rank - placement_.local_rank;
    const bool speaks = placement_.rank == first_here + (culprit == first_here ? 1 : 0);
    report({cause.value("code", 1), cause.value("error", ""), is_consequence, is_consequence && !speaks});
    ::_exit(cause.value("code", 1));
  }

  void listen_to(Peer& peer) const {
    ++peer.silent_ticks;
    auto bytes = peer.socket.receive({});
    for (; bytes && !bytes->empty(); bytes = peer.socket.receive({})) peer.unread += *bytes;
    for (size_t length = 0; (length = peer.unread.find('\n') + 1) > 0; peer.unread.erase(0, length)) {
      const Json message = Json::parse(peer.unread.substr(0, length), nullptr, false);
      if (!message.is_object()) continue;
      if (message.contains("error")) end(message, true);
      peer.step = message.value("step", peer.step);
      peer.done = peer.done || message.contains("done");
      peer.silent_ticks = 0;
    }
    if (peer.done) return;
    if (!bytes) end(failure(peer.rank, kCrashed, fmt::format("rank {} died {}", peer.rank, peer.when())), true);
    if (kTick * peer.silent_ticks > std::chrono::duration<double>(timeout)) {
      end(failure(peer.rank, kCrashed,
                  fmt::format("rank {} has been silent for {} seconds, {}; it is frozen or cut off", peer.rank, timeout,
                              peer.when())),
          false);
    }
  }

  bool tick() {
    const std::scoped_lock lock(mutex_);
    if (left_) return false;
    tell_all({{"step", step.load()}});
    for (Peer& peer : peers_) listen_to(peer);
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
