#include "distributed/group.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "distributed/launcher.h"
#include "distributed/nccl.h"

namespace lockstep {
namespace {

constexpr std::chrono::minutes kCollectiveTimeout{30};

std::string variable(const char* name, const char* fallback = nullptr) {
  const char* value = std::getenv(name);
  if (value == nullptr && fallback == nullptr) throw InputError("RANK and WORLD_SIZE are set, but {} is not", name);
  return value == nullptr ? fallback : value;
}

int number_variable(const char* name, const char* fallback = nullptr) {
  const std::string text = variable(name, fallback);
  const auto number = parse_number<int>(text);
  if (!number || *number < 0) throw InputError("the variable {} should be a whole number, but is '{}'", name, text);
  return *number;
}

c10::intrusive_ptr<c10d::Store> connect_to_store(const Placement& placement) {
  c10d::TCPStoreOptions options;
  options.port = number_variable("MASTER_PORT");
  options.isServer = placement.rank == 0 && variable("TORCHELASTIC_USE_AGENT_STORE", "") != "True";
  options.timeout = kCollectiveTimeout;
  if (std::getenv(kStoreSocketVariable) != nullptr) options.masterListenFd = number_variable(kStoreSocketVariable);
  return c10::make_intrusive<c10d::TCPStore>(variable("MASTER_ADDR"), options);
}

/// On CUDA, waiting only orders this thread's stream after the collective.
template <class Start>
void run_collective(const Start& start) {
  try {
    start()->wait();
  } catch (const std::exception& error) {
    throw PeerError("lost contact with another rank: {}", split_words(error.what(), "\n").at(0));
  }
}

}  // namespace

Placement Placement::from_environment() {
  if (std::getenv("RANK") == nullptr || std::getenv("WORLD_SIZE") == nullptr) return {};
  const Placement placement{number_variable("RANK"), number_variable("WORLD_SIZE"), number_variable("LOCAL_RANK", "0"),
                            std::max(1, number_variable("LOCAL_WORLD_SIZE", "1")), true};
  if (placement.rank >= placement.ranks) throw InputError("RANK must be below WORLD_SIZE");
  return placement;
}

struct Group::Backends {
  c10::intrusive_ptr<c10d::Backend> gloo, nccl;

  [[nodiscard]] c10d::Backend& of(const Tensor& tensor) const { return tensor.is_cuda() ? *nccl : *gloo; }
};

Group::Group(const Placement& placement, at::Device device) : placement_(placement) {
  if (!placement.launched) return;
  const auto store = connect_to_store(placement);
  const auto section = [&](const char* name) { return c10::make_intrusive<c10d::PrefixStore>(name, store); };
  const int rank = static_cast<int>(placement.rank), ranks = static_cast<int>(placement.ranks);
  const auto options = c10d::ProcessGroupGloo::Options::create(kCollectiveTimeout);
  options->devices = {placement.local_ranks == placement.ranks
                          ? c10d::ProcessGroupGloo::createDeviceForHostname(kLoopback)
                          : c10d::ProcessGroupGloo::createDefaultDevice()};
  backends_ = std::make_unique<Backends>();
  backends_->gloo = c10::make_intrusive<c10d::ProcessGroupGloo>(section("gloo"), rank, ranks, options);
  if (device.is_cuda()) backends_->nccl = make_nccl(section("nccl"), rank, ranks, kCollectiveTimeout);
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
  std::vector tensors{tensor};
  run_collective([&] { return backends_->of(tensor).allreduce(tensors); });
}

void Group::all_to_all(Tensor received, Tensor sent) {
  std::vector<int64_t> even;
  run_collective([&] { return backends_->of(sent).alltoall_base(received, sent, even, even); });
}

void Group::all_gather(Tensor whole, Tensor part) {
  run_collective([&] { return backends_->of(part)._allgather_base(whole, part); });
}

std::vector<std::string> Group::gather_bytes(const std::string& bytes) {
  if (alone()) return {bytes};
  const Tensor lengths = at::empty(size(), at::kLong);
  all_gather(lengths, at::tensor({std::ssize(bytes)}));
  const auto longest = std::max<int64_t>(1, lengths.max().item<int64_t>());
  const Tensor part = at::zeros(longest, at::kByte), whole = at::empty(size() * longest, at::kByte);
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
