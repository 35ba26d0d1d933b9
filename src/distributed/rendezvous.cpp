#include "distributed/rendezvous.h"

#include <sys/mman.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <set>
#include <thread>

#include "core/console.h"
#include "core/error.h"
#include "core/stopwatch.h"
#include "core/text.h"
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
  const Socket listener = Socket::listen(0);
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

/// How long rank 0 waits to see whether all ranks are on its machine, if the launcher does not say.
constexpr double kSecondsToCount = 10;

/// Rank 0's part on one machine. Empty if the others turn out to be elsewhere.
std::optional<std::vector<watchdog::Link>> gather_locally(const Placement& placement) {
  const Socket listener = Socket::listen_locally(local_job_name());
  std::set<int64_t> awaited;
  for (int64_t rank = 1; rank < placement.ranks; ++rank) awaited.insert(rank);

  std::vector<watchdog::Link> links;
  bool told = false;
  for (const Stopwatch waiting; !awaited.empty();) {
    if (!placement.on_one_machine() && waiting.seconds() > kSecondsToCount) return std::nullopt;
    if (waiting.seconds() > seconds_to_meet())
      throw Error("rank {} did not come in {} seconds; see its log", fmt::join(awaited, ", "), seconds_to_meet());
    if (waiting.seconds() > watchdog::timeout() / 2 && !std::exchange(told, true))
      say("waiting for rank {}", fmt::join(awaited, ", "));

    auto caller = listener.accept(kPause);
    if (!caller || !caller->is_own_user()) continue;
    const int64_t rank = parse_number<int64_t>(caller->receive(std::chrono::seconds(2)).value_or("")).value_or(0);
    if (awaited.erase(rank) > 0) links.push_back({rank, std::move(*caller)});
  }
  return links;
}

bool is_listening(const MeetingPoint& point) try {
  Socket::connect(point.host, point.port);
  return true;
} catch (const Error&) {
  return false;
}

/// The other ranks' part. Empty if rank 0 has gone on to wait for ranks on other machines.
std::optional<Socket> call_locally(const Placement& placement) {
  const bool may_be_spread = !placement.on_one_machine() && std::getenv("MASTER_ADDR") != nullptr;
  for (const Stopwatch waiting; waiting.seconds() < seconds_to_meet(); std::this_thread::sleep_for(kPause)) {
    if (auto socket = Socket::connect_locally(local_job_name())) {
      socket->send(std::to_string(placement.rank));
      return socket;
    }
    if (may_be_spread && is_listening(MeetingPoint::from_environment())) return std::nullopt;
  }
  throw Error("rank 0 did not come in {} seconds", seconds_to_meet());
}

/// The store is a file in memory, which rank 0 hands to the others. Empty if the ranks are on several machines.
std::optional<Rendezvous> meet_locally(Placement& placement) {
  std::vector<watchdog::Link> links;
  std::optional<int> file;
  if (placement.rank == 0) {
    auto gathered = gather_locally(placement);
    if (!gathered) return std::nullopt;
    links = std::move(*gathered);
    file = ::memfd_create("store", MFD_CLOEXEC);
    for (const watchdog::Link& link : links) link.socket.send_descriptor(*file);
  } else if (auto socket = call_locally(placement)) {
    file = socket->receive_descriptor();
    links.push_back({0, std::move(*socket)});
  }
  if (!file && placement.on_one_machine()) throw PeerError("the ranks could not meet: rank 0 gave up");
  if (!file) return std::nullopt;

  if (!placement.on_one_machine())
    std::tie(placement.local_rank, placement.local_ranks) = std::pair(placement.rank, placement.ranks);
  watchdog::watch(placement, std::move(links));
  return Rendezvous{c10::make_intrusive<c10d::FileStore>(fmt::format("/proc/self/fd/{}", *file), -1), kLoopback};
}

bool may_all_be_here(const Placement& placement) {
  if (placement.on_one_machine() || placement.local_ranks_are_known) return placement.on_one_machine();
  const char* first_host = std::getenv("MASTER_ADDR");
  return first_host == nullptr || is_this_machine(first_host);
}

}  // namespace

Rendezvous meet(Placement& placement) try {
  if (auto met = may_all_be_here(placement) ? meet_locally(placement) : std::nullopt) return *met;

  const MeetingPoint point = MeetingPoint::from_environment();
  c10d::TCPStoreOptions options;
  options.port = point.port;
  options.isServer = placement.rank == 0 && !point.served_by_launcher;
  options.timeout = std::chrono::milliseconds(std::llround(1100 * seconds_to_meet()));  // Rank 0 gives up first.
  if (options.isServer) options.masterListenFd = Socket::listen(point.port).release();  // It names a busy port.
  std::string address = wait_for_store(point);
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
  address = outward_address(*own_store, placement, address, point);
  watchdog::watch(placement, std::move(links));
  return {own_store, address};
} catch (const c10::DistError& error) {
  throw PeerError("the ranks could not meet: {}", first_line(error.what_without_backtrace()));
}

}  // namespace lockstep
