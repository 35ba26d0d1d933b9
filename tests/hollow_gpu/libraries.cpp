// cuBLAS, cuFFT and the older interface of cuDNN. A call counts as one kernel, and operators.cpp does its work.
#include <cublasLt.h>
#include <cudnn.h>

#include <cstdlib>

#include "hollow_gpu/gpu.h"

namespace hollow {
namespace {

thread_local cudaStream_t library_stream = nullptr;

[[gnu::constructor]] void choose_the_older_cudnn() { ::setenv("TORCH_CUDNN_V8_API_DISABLED", "1", 1); }

/// The three kinds of result have one layout.
int offer_one_algorithm(int* count, cudnnConvolutionFwdAlgoPerf_t* found) {
  *count = 1;
  *found = {.algo = CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
            .determinism = CUDNN_DETERMINISTIC,
            .mathType = CUDNN_FMA_MATH};
  return 0;
}

}  // namespace

#define CREATES(name)                \
  STAND_IN(name, void** handle) {    \
    *handle = fresh_handle<void*>(); \
    return 0;                        \
  }
#define SETS_STREAM(name)                      \
  STAND_IN(name, void*, cudaStream_t stream) { \
    library_stream = stream;                   \
    return 0;                                  \
  }
#define LAUNCHES(name) \
  STAND_IN(name) { return enqueue(library_stream, {#name, {}}); }
#define NEEDS_NO_ROOM(name, ...)               \
  STAND_IN(name, __VA_ARGS__, size_t* bytes) { \
    *bytes = 0;                                \
    return 0;                                  \
  }
#define CONVOLUTION(pass)                                                                                        \
  LAUNCHES(cudnnConvolution##pass)                                                                               \
  NEEDS_NO_ROOM(cudnnGetConvolution##pass##WorkspaceSize, void*, void*, void*, void*, void*, int)                \
  STAND_IN(cudnnGetConvolution##pass##Algorithm_v7, void*, void*, void*, void*, void*, int, int* count,          \
           cudnnConvolutionFwdAlgoPerf_t* found) {                                                               \
    return offer_one_algorithm(count, found);                                                                    \
  }                                                                                                              \
  STAND_IN(cudnnFindConvolution##pass##AlgorithmEx, void*, void*, void*, void*, void*, void*, void*, void*, int, \
           int* count, cudnnConvolutionFwdAlgoPerf_t* found) {                                                   \
    return drain("cuDNN's search") | offer_one_algorithm(count, found);                                          \
  }

CREATES(cudnnCreate)
SETS_STREAM(cudnnSetStream)
SUCCEEDS(cudnnSetConvolutionNdDescriptor)  // The real one refuses bfloat16, which depthwise layers bring here.
CONVOLUTION(Forward)
CONVOLUTION(BackwardData)
CONVOLUTION(BackwardFilter)
NEEDS_NO_ROOM(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize, void*, int, int, void*, void*, void*, void*,
              void*)
NEEDS_NO_ROOM(cudnnGetBatchNormalizationBackwardExWorkspaceSize, void*, int, int, void*, void*, void*, void*, void*,
              void*, void*)
NEEDS_NO_ROOM(cudnnGetBatchNormalizationTrainingExReserveSpaceSize, void*, int, int, void*, void*)
LAUNCHES(cudnnBatchNormalizationForwardTrainingEx)
LAUNCHES(cudnnBatchNormalizationForwardInference)
LAUNCHES(cudnnBatchNormalizationBackwardEx)
LAUNCHES(cudnnSpatialTfSamplerForward)
LAUNCHES(cudnnSpatialTfGridGeneratorForward)

CREATES(cublasCreate_v2)
SETS_STREAM(cublasSetStream_v2)
LAUNCHES(cublasSgemm_v2)
LAUNCHES(cublasDgemm_v2)
LAUNCHES(cublasGemmEx)
LAUNCHES(cublasSgemmEx)
LAUNCHES(cublasSgemmStridedBatched)
LAUNCHES(cublasDgemmStridedBatched)
LAUNCHES(cublasGemmStridedBatchedEx)
LAUNCHES(cublasSgemv_v2)
LAUNCHES(cublasDgemv_v2)
LAUNCHES(cublasSdot_v2)
LAUNCHES(cublasDdot_v2)
LAUNCHES(cublasDotEx)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasGetMathMode)
SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasGetPointerMode_v2)
SUCCEEDS(cublasSetPointerMode_v2)

STAND_IN(cublasLtMatmulAlgoGetHeuristic, void*, void*, void*, void*, void*, void*, void*, int,
         cublasLtMatmulHeuristicResult_t* found, int* count) {
  *found = {};
  *count = 1;
  return 0;
}

STAND_IN(cublasLtMatmul, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
         void*, size_t, cudaStream_t stream) {
  return enqueue(stream, {"cublasLtMatmul", {}});
}

SETS_STREAM(cufftSetStream)
NEEDS_NO_ROOM(cufftXtMakePlanMany, int, int, void*, void*, long, long, int, void*, long, long, int, long)
LAUNCHES(cufftXtExec)
SUCCEEDS(cufftCreate)
SUCCEEDS(cufftDestroy)
SUCCEEDS(cufftSetAutoAllocation)
SUCCEEDS(cufftSetWorkArea)

}  // namespace hollow
