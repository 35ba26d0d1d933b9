#include "distributed/rendezvous.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <thread>

#include "core/console.h"
#include "core/error.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "distributed/launcher.h"
#include "distributed/watchdog.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kPause{10};

/// Ranks may start minutes apart, as when a pod fetches its image.
double seconds_to_meet() { return 10 * watchdog::timeout(); }

/// Waits until the store listens. Returns this machine's address on the way there.
std::string wait_for_store(const MeetingPoint& point) {
  for (const Stopwatch waiting;; std::this_thread::sleep_for(kPause * (waiting.seconds() < 5 ? 1 : 50))) {
    try {
      return Socket::connect(point.host, point.port).address();
    } catch (const Error& error) {
      if (waiting.seconds() > seconds_to_meet())
        throw Error("rank 0 did not come in {} seconds: {}", seconds_to_meet(), error.what());
    }
  }
}

/// A machine's own name often stands for its loopback address. Its ranks then take the address that the others used.
std::string outward_address(c10d::Store& store, const Placement& placement, const std::string& route,
                            const MeetingPoint& point) {
  const auto key = [](int64_t rank) { return fmt::format("seen-at/{}", rank); };
  store.set(key(placement.rank), address_of(point.host));
  for (int64_t rank = 0; route.starts_with("127.") && rank < placement.ranks; ++rank) {
    if (std::string seen = store.get_to_str(key(rank)); !seen.starts_with("127.")) return seen;
  }
  return route;
}

/// Rank 0's part. torchrun's store keeps the keys of earlier attempts, so each rank asks under a token of its own, and
/// is answered with this attempt's token and a port. It has arrived when it has called at that port.
std::vector<watchdog::Link> welcome(c10d::Store& store, const Placement& placement, const std::string& host,
                                    const std::string& token) {
  const Socket listener = Socket::listen(placement.on_one_machine(), 0);
  std::map<std::string, int64_t> awaited;  // By what it will say.
  for (int64_t rank = 1; rank < placement.ranks; ++rank) awaited[fmt::format("{} {}", token, rank)] = rank;
  std::vector<watchdog::Link> links;
  bool told = false;
  for (const Stopwatch waiting; !awaited.empty();) {
    if (waiting.seconds() > seconds_to_meet()) {
      throw Error("rank {} did not come in {} seconds; see the log of its machine",
                  fmt::join(awaited | std::views::values, ", "), seconds_to_meet());
    }
    if (waiting.seconds() > watchdog::timeout() / 2 && !std::exchange(told, true))
      say("waiting for rank {}", fmt::join(awaited | std::views::values, ", "));
    for (const auto& [words, rank] : awaited) {
      if (const std::string key = fmt::format("hello/{}", rank); store.check({key}))
        store.set("reply/" + store.get_to_str(key), fmt::format("{} {} {}", token, host, listener.port()));
    }
    while (auto caller = listener.accept(kPause)) {
      const auto found = awaited.extract(caller->receive(std::chrono::seconds(2)).value_or(""));
      if (found) links.push_back({found.mapped(), std::move(*caller)});
    }
  }
  store.set(token, "all are here");
  return links;
}

}  // namespace

Rendezvous meet(const Placement& placement) try {
  const MeetingPoint point = MeetingPoint::from_environment(placement);
  c10d::TCPStoreOptions options;
  options.port = point.port;
  options.isServer = placement.rank == 0 && !point.served_by_launcher;
  options.timeout = std::chrono::milliseconds(std::llround(1100 * seconds_to_meet()));  // Rank 0 gives up first.
  if (options.isServer) {  // Left to itself, the store would listen on every interface.
    const auto inherited = number_variable(kStoreSocketVariable);
    options.masterListenFd = inherited ? *inherited : Socket::listen(placement.on_one_machine(), point.port).release();
  }
  const std::string route = wait_for_store(point);
  std::string address = placement.on_one_machine() ? kLoopback : route;
  const auto store =
      c10::make_intrusive<c10d::PrefixStore>("lockstep", c10::make_intrusive<c10d::TCPStore>(point.host, options));

  std::string token = fresh_token();
  std::vector<watchdog::Link> links;
  if (placement.rank == 0) {
    links = welcome(*store, placement, address, token);
  } else {
    store->set(fmt::format("hello/{}", placement.rank), token);
    const std::vector<std::string> reply = split_words(store->get_to_str("reply/" + token), " ");
    token = reply.at(0);
    links.push_back(
        {0, Socket::connect(reply.at(1).starts_with("127.") ? point.host : reply.at(1), std::stoi(reply.at(2)))});
    links[0].socket.send(fmt::format("{} {}", token, placement.rank));
    store->wait({token});
  }
  const auto own_store = c10::make_intrusive<c10d::PrefixStore>(token, store);
  if (!placement.on_one_machine()) address = outward_address(*own_store, placement, address, point);
  watchdog::watch(placement, std::move(links));
  return {own_store, address};
} catch (const c10::DistError& error) {
  throw PeerError("the ranks could not meet: {}", split_words(error.what_without_backtrace(), "\n").at(0));
}

}  // namespace lockstep
