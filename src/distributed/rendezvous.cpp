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

/// How long to pause between two looks for another rank.
constexpr std::chrono::milliseconds kPause{10};

/// How long a rank that has connected gets to say who it is.
constexpr std::chrono::seconds kGreetingTimeout{2};

/// Ranks may start minutes apart, as when a pod fetches its image.
double seconds_to_meet() { return 10 * watchdog::timeout(); }

/// After this long, rank 0 prints which ranks it is still waiting for.
double seconds_until_notice() { return watchdog::timeout() / 2; }

bool is_loopback_address(const std::string& address) { return address.starts_with("127."); }

// The ranks of one machine meet over a Unix socket, and their store is a file in memory.

/// Rank 0 waits until all others have connected. Returns nothing if some turn out to be on other machines.
std::optional<std::vector<watchdog::Link>> accept_local_ranks(const Placement& placement) {
  // If the launcher does not say where the ranks are, those that take longer than this are taken to be elsewhere.
  constexpr double kSecondsToCount = 10;

  const Socket listener = Socket::listen_locally(local_job_name());
  std::set<int64_t> awaited;
  for (int64_t rank = 1; rank < placement.ranks; ++rank) awaited.insert(rank);

  std::vector<watchdog::Link> links;
  bool gave_notice = false;
  const Stopwatch waiting;
  while (!awaited.empty()) {
    if (!placement.on_one_machine() && waiting.seconds() > kSecondsToCount) return std::nullopt;
    if (waiting.seconds() > seconds_to_meet()) {
      throw Error("rank {} did not come in {} seconds; see its log", fmt::join(awaited, ", "), seconds_to_meet());
    }
    if (waiting.seconds() > seconds_until_notice() && !gave_notice) {
      gave_notice = true;
      say("waiting for rank {}", fmt::join(awaited, ", "));
    }

    auto caller = listener.accept(kPause);
    if (!caller || !caller->is_own_user()) continue;

    const std::string greeting = caller->receive(kGreetingTimeout).value_or("");
    const int64_t rank = parse_number<int64_t>(greeting).value_or(0);
    if (awaited.erase(rank) > 0) links.push_back({.rank = rank, .socket = std::move(*caller)});
  }
  return links;
}

bool is_listening(const MeetingPoint& point) {
  try {
    Socket::connect(point.host, point.port);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Each other rank connects to rank 0. Returns nothing if rank 0 has gone on to wait for ranks on other machines.
std::optional<Socket> connect_to_local_rank_zero(const Placement& placement) {
  const bool may_be_spread = !placement.on_one_machine() && std::getenv("MASTER_ADDR") != nullptr;

  const Stopwatch waiting;
  while (waiting.seconds() < seconds_to_meet()) {
    if (auto socket = Socket::connect_locally(local_job_name())) {
      socket->send(std::to_string(placement.rank));
      return socket;
    }
    if (may_be_spread && is_listening(MeetingPoint::from_environment())) return std::nullopt;

    std::this_thread::sleep_for(kPause);
  }
  throw Error("rank 0 did not come in {} seconds", seconds_to_meet());
}

/// Rank 0 creates the store's file, and hands it to the others. Returns nothing if the ranks are on several machines.
std::optional<Rendezvous> meet_locally(Placement& placement) {
  std::vector<watchdog::Link> links;
  std::optional<int> store_file;
  if (placement.rank == 0) {
    auto accepted = accept_local_ranks(placement);
    if (!accepted) return std::nullopt;

    links = std::move(*accepted);
    store_file = ::memfd_create("store", MFD_CLOEXEC);
    for (const watchdog::Link& link : links) link.socket.send_descriptor(*store_file);
  } else if (auto socket = connect_to_local_rank_zero(placement)) {
    store_file = socket->receive_descriptor();
    links.push_back({.rank = 0, .socket = std::move(*socket)});
  }

  if (!store_file && placement.on_one_machine()) throw PeerError("the ranks could not meet: rank 0 gave up");
  if (!store_file) return std::nullopt;

  // The launcher did not say so, but all ranks have turned out to be here.
  if (!placement.on_one_machine()) {
    placement.local_rank = placement.rank;
    placement.local_ranks = placement.ranks;
  }
  watchdog::watch(placement, std::move(links));

  const std::string path = fmt::format("/proc/self/fd/{}", *store_file);
  return Rendezvous{.store = c10::make_intrusive<c10d::FileStore>(path, /*numWorkers=*/-1), .address = kLoopback};
}

bool may_all_be_here(const Placement& placement) {
  if (placement.on_one_machine()) return true;
  if (placement.local_ranks_are_known) return false;

  const char* first_host = std::getenv("MASTER_ADDR");
  return first_host == nullptr || is_this_machine(first_host);
}

// The ranks of several machines meet through a TCP store. The one that torchrun hosts keeps the keys of earlier
// attempts, so the ranks first agree on a fresh token, under which this attempt then keeps its keys:
//
// 1. Each other rank sets "hello/RANK" to a random token of its own.
// 2. Rank 0 sets "reply/THAT_TOKEN" to the attempt's token, and the address and port at which it listens.
// 3. The rank connects there and sends the attempt's token and its number. The watchdog keeps that connection.
// 4. When all have connected, rank 0 sets the attempt's token as a key, which the others wait for.

/// What a rank has once that handshake is over.
struct Handshake {
  std::string token;
  std::vector<watchdog::Link> links;
};

/// Waits until the store listens. Returns this machine's address on the route to it.
std::string wait_for_store(const MeetingPoint& point) {
  constexpr double kSecondsOfQuickRetries = 5;
  constexpr std::chrono::milliseconds kLongPause{500};

  const Stopwatch waiting;
  while (true) {
    try {
      return Socket::connect(point.host, point.port).address();
    } catch (const Error& error) {
      if (waiting.seconds() > seconds_to_meet()) {
        throw Error("rank 0 did not come in {} seconds: {}", seconds_to_meet(), error.what());
      }
    }
    std::this_thread::sleep_for(waiting.seconds() < kSecondsOfQuickRetries ? kPause : kLongPause);
  }
}

/// Does rank 0's part of the handshake. `own_address` is where the others are told to connect.
Handshake accept_remote_ranks(c10d::Store& store, const Placement& placement, const std::string& own_address) {
  const std::string token = fresh_token();
  const Socket listener = Socket::listen(/*port=*/0);
  std::map<std::string, int64_t> awaited;  // Maps the greeting that a rank will send to its number.
  for (int64_t rank = 1; rank < placement.ranks; ++rank) awaited[fmt::format("{} {}", token, rank)] = rank;

  std::vector<watchdog::Link> links;
  bool gave_notice = false;
  const Stopwatch waiting;
  while (!awaited.empty()) {
    if (waiting.seconds() > seconds_to_meet()) {
      throw Error("rank {} did not come in {} seconds; see the log of its machine",
                  fmt::join(awaited | std::views::values, ", "), seconds_to_meet());
    }
    if (waiting.seconds() > seconds_until_notice() && !gave_notice) {
      gave_notice = true;
      say("waiting for rank {}", fmt::join(awaited | std::views::values, ", "));
    }

    for (const auto& [greeting, rank] : awaited) {
      const std::string hello = fmt::format("hello/{}", rank);
      if (!store.check({hello})) continue;
      store.set("reply/" + store.get_to_str(hello), fmt::format("{} {} {}", token, own_address, listener.port()));
    }

    while (auto caller = listener.accept(kPause)) {
      const std::string greeting = caller->receive(kGreetingTimeout).value_or("");
      const auto found = awaited.extract(greeting);
      if (found) links.push_back({.rank = found.mapped(), .socket = std::move(*caller)});
    }
  }

  store.set(token, "all are here");
  return {.token = token, .links = std::move(links)};
}

/// Does another rank's part of the handshake.
Handshake connect_to_remote_rank_zero(c10d::Store& store, const Placement& placement, const MeetingPoint& point) {
  const std::string own_token = fresh_token();
  store.set(fmt::format("hello/{}", placement.rank), own_token);

  const std::vector<std::string> reply = split_words(store.get_to_str("reply/" + own_token), " ");
  const std::string& token = reply.at(0);
  const std::string& host = is_loopback_address(reply.at(1)) ? point.host : reply.at(1);
  const int port = std::stoi(reply.at(2));

  Socket socket = Socket::connect(host, port);
  socket.send(fmt::format("{} {}", token, placement.rank));
  store.wait({token});

  Handshake handshake{.token = token};
  handshake.links.push_back({.rank = 0, .socket = std::move(socket)});
  return handshake;
}

/// Returns the address at which other machines can reach this one, which is normally `own_address`. But on rank 0's
/// machine the host's name often resolves to a loopback address. Its ranks then take the address that another one saw.
std::string outward_address(c10d::Store& store, const Placement& placement, const std::string& own_address,
                            const MeetingPoint& point) {
  const auto key_of = [](int64_t rank) { return fmt::format("seen-at/{}", rank); };
  store.set(key_of(placement.rank), address_of(point.host));
  if (!is_loopback_address(own_address)) return own_address;

  for (int64_t rank = 0; rank < placement.ranks; ++rank) {
    std::string seen = store.get_to_str(key_of(rank));
    if (!is_loopback_address(seen)) return seen;
  }
  return own_address;
}

Rendezvous meet_over_network(const Placement& placement) {
  const MeetingPoint point = MeetingPoint::from_environment();

  c10d::TCPStoreOptions options;
  options.port = point.port;
  options.isServer = placement.rank == 0 && !point.served_by_launcher;
  // The store waits a tenth longer than rank 0 does, which can name the ranks that are missing.
  options.timeout = std::chrono::milliseconds(std::llround(1100 * seconds_to_meet()));
  // The socket is opened here and not by c10d, so that a busy port gives a clear error.
  if (options.isServer) options.masterListenFd = Socket::listen(point.port).release();

  const std::string own_address = wait_for_store(point);
  const auto tcp_store = c10::make_intrusive<c10d::TCPStore>(point.host, options);
  const auto store = c10::make_intrusive<c10d::PrefixStore>("lockstep", tcp_store);

  Handshake handshake = placement.rank == 0 ? accept_remote_ranks(*store, placement, own_address)
                                            : connect_to_remote_rank_zero(*store, placement, point);
  const auto attempt_store = c10::make_intrusive<c10d::PrefixStore>(handshake.token, store);
  const std::string address = outward_address(*attempt_store, placement, own_address, point);

  watchdog::watch(placement, std::move(handshake.links));
  return {.store = attempt_store, .address = address};
}

}  // namespace

Rendezvous meet(Placement& placement) {
  try {
    if (may_all_be_here(placement)) {
      if (const auto rendezvous = meet_locally(placement)) return *rendezvous;
    }
    return meet_over_network(placement);
  } catch (const c10::DistError& error) {
    throw PeerError("the ranks could not meet: {}", first_line(error.what_without_backtrace()));
  }
}

}  // namespace lockstep
