// NCCL, for ranks on one machine. They leave their parts for each other in files.
#include <ATen/ATen.h>
#include <nccl.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "hollow_gpu/gpu.h"
#include "support/aten_call.h"

struct ncclComm {
  std::filesystem::path folder;
  int rank, ranks;
  long round = 0;

  [[nodiscard]] std::filesystem::path file(long of_round, int of_rank) const {
    return folder / (std::to_string(of_round) + "-" + std::to_string(of_rank));
  }

  /// Every rank's elements, as [ranks, count].
  at::Tensor gather(const at::Tensor& mine) {
    const auto size = static_cast<std::streamsize>(mine.nbytes());
    std::ofstream(file(-1, rank), std::ios::binary).write(static_cast<const char*>(mine.const_data_ptr()), size);
    std::filesystem::rename(file(-1, rank), file(++round, rank));

    at::Tensor all = mine.new_empty({ranks, mine.numel()});
    for (int other = 0; other < ranks; ++other) {
      while (!std::filesystem::exists(file(round, other))) std::this_thread::sleep_for(std::chrono::microseconds(200));
      std::ifstream(file(round, other), std::ios::binary).read(static_cast<char*>(all[other].data_ptr()), size);
    }
    std::filesystem::remove(file(round - 1, rank));  // All have read it, or they would not have begun this round.
    return all;
  }
};

namespace hollow {
namespace {

at::Tensor elements_at(const void* address, size_t count, ncclDataType_t type) {
  static const std::map<ncclDataType_t, at::ScalarType> kTypes{
      {ncclInt8, at::kChar},     {ncclUint8, at::kByte},     {ncclInt64, at::kLong},       {ncclFloat16, at::kHalf},
      {ncclFloat32, at::kFloat}, {ncclFloat64, at::kDouble}, {ncclBfloat16, at::kBFloat16}};
  return at::from_blob(readable(address), static_cast<int64_t>(count), kTypes.at(type));
}

/// `choose` takes all ranks' elements to what this rank receives.
ncclResult_t collective(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t group,
                        cudaStream_t stream, const std::function<at::Tensor(const at::Tensor&)>& choose) {
  if (is_capturing(stream)) refuse(cudaErrorStreamCaptureUnsupported, "collective in a graph");
  if (is_faulty("launch", "nccl")) return ncclSystemError;
  while (is_faulty("hang", "nccl")) std::this_thread::sleep_for(std::chrono::seconds(1));

  const auto exchange = [=] {
    const aten_call::Unobserved unobserved;
    const at::Tensor received = choose(group->gather(elements_at(from, count, type))).flatten();
    if (!is_faulty("wrong", "nccl")) elements_at(to, received.numel(), type).copy_(received);
  };
  return enqueue(stream, {"nccl", exchange}) == cudaSuccess ? ncclSuccess : ncclUnhandledCudaError;
}

}  // namespace

extern "C" {

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::string folder = std::filesystem::temp_directory_path() / "nccl-XXXXXX";
  *id = {};
  if (folder.size() >= sizeof id->internal || ::mkdtemp(folder.data()) == nullptr) return ncclSystemError;
  folder.copy(id->internal, folder.size());
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* group, int ranks, ncclUniqueId id, int rank, ncclConfig_t*) {
  *group = new ncclComm{id.internal, rank, ranks};
  return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t group, int* count) {
  *count = group->ranks;
  return ncclSuccess;
}

ncclResult_t ncclCommUserRank(ncclComm_t group, int* rank) {
  *rank = group->rank;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t, ncclComm_t group,
                           cudaStream_t stream) {
  return collective(from, to, count, type, group, stream, [](const at::Tensor& all) { return all.sum(0); });
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t group,
                           cudaStream_t stream) {
  return collective(from, to, count, type, group, stream, [](const at::Tensor& all) { return all; });
}

ncclResult_t ncclAlltoAll(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t group,
                          cudaStream_t stream) {
  return collective(from, to, count * group->ranks, type, group, stream,
                    [group](const at::Tensor& all) { return all.chunk(group->ranks, 1)[group->rank]; });
}

}  // extern "C"

SUCCEEDS(ncclGroupStart)
SUCCEEDS(ncclGroupEnd)
SUCCEEDS(ncclCommRegister)
SUCCEEDS(ncclCommDeregister)
SUCCEEDS(ncclCommFinalize)
SUCCEEDS(ncclCommDestroy)
SUCCEEDS(ncclCommAbort)

}  // namespace hollow
