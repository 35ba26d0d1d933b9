#include "distributed/group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "distributed/nccl.h"
#include "distributed/rendezvous.h"

namespace lockstep {
namespace {

constexpr std::chrono::minutes kStepWait{30};
constexpr std::chrono::days kLongestWait{7};

/// Between machines, Gloo uses the first interface in GLOO_SOCKET_IFNAME if that is set. Otherwise it uses `address`.
auto gloo_device(const Placement& placement, const std::string& address) {
  const char* interfaces = std::getenv("GLOO_SOCKET_IFNAME");
  if (interfaces != nullptr && !placement.on_one_machine()) {
    const std::string first_interface(interfaces, std::strcspn(interfaces, ","));
    return c10d::ProcessGroupGloo::createDeviceForInterface(first_interface);
  }
  return c10d::ProcessGroupGloo::createDeviceForHostname(address);
}

/// Runs a call that talks to other ranks, and turns its failure into a PeerError.
template <class Call>
auto with_peers(const Call& call) {
  try {
    return call();
  } catch (const std::exception& error) {
    throw PeerError("lost contact with another rank: {}", first_line(error.what()));
  }
}

/// Starts a collective and waits for it. On CUDA, waiting only orders this thread's stream after the collective.
template <class Start>
void run_collective(const Start& start) {
  with_peers([&] { start()->wait(); });
}

}  // namespace

struct Group::Backends {
  c10::intrusive_ptr<c10d::Backend> gloo, nccl;

  [[nodiscard]] c10d::Backend& of(const Tensor& tensor) const { return tensor.is_cuda() ? *nccl : *gloo; }
};

Group::Group(const Placement& placement, at::Device device) : placement_(placement) {
  if (!placement.launched) return;

  const Rendezvous rendezvous = meet(placement_);
  const auto store_for = [&](const char* name) {
    return c10::make_intrusive<c10d::PrefixStore>(name, rendezvous.store);
  };
  const int rank = static_cast<int>(placement.rank);
  const int ranks = static_cast<int>(placement.ranks);

  const auto options = c10d::ProcessGroupGloo::Options::create(kLongestWait);
  options->devices = {gloo_device(placement_, rendezvous.address)};
  backends_ = std::make_unique<Backends>();
  backends_->gloo = c10::make_intrusive<c10d::ProcessGroupGloo>(store_for("gloo"), rank, ranks, options);

  if (placement_.on_one_machine()) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  if (device.is_cuda()) backends_->nccl = make_nccl(store_for("nccl"), rank, ranks, device, kStepWait);

  // Ranks that describe their cores alike run on the same ones, and so must share them.
  const std::string cores = describe_cores();
  placement_.core_sharers = std::ranges::count(gather_bytes(cores), cores);
}

Group::~Group() {
  if (!backends_ || !backends_->nccl) return;

  if (std::uncaught_exceptions() > 0) {
    backends_->nccl->abort();  // A shutdown would wait for collectives that other ranks may never join.
  } else {
    backends_->nccl->shutdown();
  }
}

void Group::all_reduce(const Tensor& tensor) {
  if (alone()) return;

  const auto wait = start_all_reduce(tensor);
  wait();
}

std::function<void()> Group::start_all_reduce(const Tensor& tensor) {
  std::vector tensors{tensor};
  const auto work = with_peers([&] { return backends_->of(tensor).allreduce(tensors, {.timeout = kStepWait}); });
  return [work] { with_peers([&] { work->wait(); }); };
}

void Group::all_to_all(Tensor received, Tensor sent) {
  std::vector<int64_t> equal_splits;  // To c10d, an empty list of sizes means equal ones.
  run_collective([&] {
    return backends_->of(sent).alltoall_base(received, sent, equal_splits, equal_splits, {.timeout = kStepWait});
  });
}

void Group::all_gather(Tensor whole, Tensor part) {
  run_collective([&] { return backends_->of(part)._allgather_base(whole, part); });
}

std::vector<std::string> Group::gather_bytes(const std::string& bytes) {
  if (alone()) return {bytes};

  // An all-gather needs parts of one size, so the ranks first find the longest and pad to that.
  const Tensor lengths = at::empty(size(), at::kLong);
  all_gather(lengths, at::tensor({std::ssize(bytes)}));
  const auto longest = std::max<int64_t>(1, lengths.max().item<int64_t>());

  const Tensor part = at::zeros(longest, at::kByte);
  const Tensor whole = at::empty(size() * longest, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(part.data_ptr()));
  all_gather(whole, part);

  std::vector<std::string> all;
  all.reserve(size());
  for (int64_t rank = 0; rank < size(); ++rank) {
    all.emplace_back(static_cast<const char*>(whole.const_data_ptr()) + rank * longest, lengths[rank].item<int64_t>());
  }
  return all;
}

}  // namespace lockstep
