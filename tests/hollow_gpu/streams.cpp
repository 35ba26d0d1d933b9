// Streams, events and graphs. Work is done as it is queued, so no race between streams can show.
#include <algorithm>
#include <map>
#include <vector>

#include "hollow_gpu/gpu.h"

namespace hollow {
namespace {

struct Graph {
  std::vector<Node> nodes;
  bool is_spoilt = false;  ///< By an illegal call during its capture.
};

struct Stream {
  Graph* capture = nullptr;
  long queued = 0;
  bool computes = false;  ///< Whether it has been given more than copies from the host.
};

struct Event {
  Graph* capture = nullptr;
  cudaStream_t stream = nullptr;
  long queued = 0;  ///< On that stream, when the event was recorded.
};

struct Queues {
  std::map<cudaStream_t, Stream> streams;
  std::map<cudaEvent_t, Event> events;
  bool has_crashed = false;
};

Queues& queues() {
  static Queues& instance = *new Queues;
  return instance;
}

thread_local Graph* own_capture = nullptr;
thread_local cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;

}  // namespace

bool is_capturing(cudaStream_t stream) {
  const auto locked = lock();
  return queues().streams[stream].capture != nullptr;
}

cudaError_t enqueue(cudaStream_t stream, Node node) {
  const auto locked = lock();
  if (queues().has_crashed) return fail(cudaErrorIllegalAddress);
  Stream& queue = queues().streams[stream];

  if (Graph* graph = queue.capture) {
    graph->is_spoilt = graph->is_spoilt || (!node.name.empty() && is_faulty("capture", node.name));
    if (graph->is_spoilt) return fail(cudaErrorStreamCaptureInvalidated);
    graph->nodes.push_back(std::move(node));
    return cudaSuccess;
  }

  if (own_capture != nullptr) return refuse(cudaErrorStreamCaptureImplicit, node.name + " beside the captured stream");
  if (!node.name.empty()) {
    note("launch " + node.name);
    ++queue.queued;
    queue.computes = queue.computes || node.name != "copy to device";
    queues().has_crashed = is_faulty("crash", node.name);
  }
  if (node.effect) node.effect();
  return cudaSuccess;
}

cudaError_t blocking_call(const std::string& what) {
  const auto locked = lock();
  if (is_faulty("busy")) return fail(cudaErrorDevicesUnavailable);
  if (queues().has_crashed) return fail(cudaErrorIllegalAddress);
  if (own_capture == nullptr || capture_mode == cudaStreamCaptureModeRelaxed) return cudaSuccess;
  own_capture->is_spoilt = true;
  return refuse(cudaErrorStreamCaptureUnsupported, what + " during a capture");
}

cudaError_t drain(const std::string& what) {
  note("wait " + what);
  return blocking_call(what);
}

extern "C" {

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  if (is_faulty("busy")) return fail(cudaErrorDevicesUnavailable);
  *stream = fresh_handle<cudaStream_t>();
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  *event = fresh_handle<cudaEvent_t>();
  return cudaSuccess;
}

cudaError_t cudaDeviceSynchronize() { return drain("cudaDeviceSynchronize"); }

/// The loader's threads wait for their own copies, which holds nothing up.
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto locked = lock();
  return (queues().streams[stream].computes ? drain : blocking_call)("cudaStreamSynchronize");
}

/// The device has more to do if work was queued behind the event.
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const auto locked = lock();
  const Event& mark = queues().events[event];
  return (queues().streams[mark.stream].queued == mark.queued ? drain : blocking_call)("cudaEventSynchronize");
}

cudaError_t cudaEventQuery(cudaEvent_t) { return blocking_call("cudaEventQuery"); }

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  const auto locked = lock();
  const Stream& queue = queues().streams[stream];
  const bool is_external = flags == cudaEventRecordExternal;
  if (is_external && queue.capture == nullptr) return refuse(cudaErrorIllegalState, "external event outside a capture");
  queues().events[event] = {is_external ? nullptr : queue.capture, stream, queue.queued};
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  const auto locked = lock();
  if (Graph* graph = queues().events[event].capture) {
    queues().streams[stream].capture = graph;
  } else if (is_capturing(stream) && flags != cudaEventWaitExternal) {
    return refuse(cudaErrorStreamCaptureIsolation, "wait in a graph for an event from outside it");
  }
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  const auto locked = lock();
  if (stream == nullptr) return refuse(cudaErrorStreamCaptureUnsupported, "capture of the default stream");
  queues().streams[stream].capture = own_capture = new Graph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* result) {
  const auto locked = lock();
  Graph* graph = queues().streams[stream].capture;
  if (graph == nullptr) return refuse(cudaErrorIllegalState, "end of a capture that had not begun");
  own_capture = nullptr;
  for (auto& [handle, queue] : queues().streams) queue.capture = queue.capture == graph ? nullptr : queue.capture;
  std::erase_if(queues().events, [&](const auto& entry) { return entry.second.capture == graph; });
  *result = graph->is_spoilt ? nullptr : reinterpret_cast<cudaGraph_t>(graph);
  if (graph->is_spoilt) return fail(cudaErrorStreamCaptureInvalidated);

  note("graph");
  for (const Node& node : graph->nodes) {
    if (!node.name.empty()) note("node " + node.name);
  }
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  const auto locked = lock();
  const Graph* graph = queues().streams[stream].capture;
  *status = graph == nullptr ? cudaStreamCaptureStatusNone : cudaStreamCaptureStatusActive;
  if (graph != nullptr && graph->is_spoilt) *status = cudaStreamCaptureStatusInvalidated;
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status, unsigned long long* id,
                                     cudaGraph_t*, const cudaGraphNode_t**, const cudaGraphEdgeData**, size_t*) {
  const auto locked = lock();
  if (id != nullptr) *id = reinterpret_cast<uintptr_t>(queues().streams[stream].capture);
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
  *count = reinterpret_cast<Graph*>(graph)->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* runnable, cudaGraph_t graph, unsigned long long) {
  *runnable = reinterpret_cast<cudaGraphExec_t>(graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
  const auto locked = lock();
  const std::vector<Node>& nodes = reinterpret_cast<Graph*>(runnable)->nodes;
  note("replay " + std::to_string(std::ranges::count_if(nodes, [](const Node& node) { return !node.name.empty(); })));
  ++queues().streams[stream].queued;
  for (const Node& node : nodes) {
    if (node.effect && !is_faulty("replay", node.name)) node.effect();
  }
  return cudaSuccess;
}

}  // extern "C"

SUCCEEDS(cudaEventDestroy)
SUCCEEDS(cudaStreamQuery)
SUCCEEDS(cudaStreamDestroy)
SUCCEEDS(cudaGraphDestroy)
SUCCEEDS(cudaGraphExecDestroy)

}  // namespace hollow
