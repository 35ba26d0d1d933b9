// A recorder for the CPU that freezes what a CUDA graph freezes. It stores each ATen call with its tensors and scalars,
// and each launch of an emulated kernel with its addresses. A replay repeats those, and none of the code between them.
#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/ScopeExit.h>

#include <mutex>
#include <thread>

#include "kernels/emulated/threads.h"
#include "support/aten_call.h"
#include "support/devices.h"

namespace lockstep {
namespace {

/// The calls have to be run while they are recorded, since each needs the results of the last. This knows where the
/// tensors of a thread lie, so that they can be put back afterwards.
class ListingAllocator : public c10::Allocator {
 public:
  using Pool = std::vector<std::shared_ptr<void>>;

  /// If set, it keeps the memory of this thread's new tensors, whose addresses a recording holds.
  static inline thread_local Pool* pool = nullptr;

  static ListingAllocator& instance() {
    static ListingAllocator& allocator = *new ListingAllocator;  // Some tensors outlive `main`.
    return allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<void> memory(data, c10::free_cpu);
    blocks_[data] = {memory, bytes, std::this_thread::get_id(), ++made_};
    if (pool != nullptr) pool->push_back(memory);
    return {data, data, release, at::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  /// Returns a function that puts back what this thread's tensors hold now.
  std::function<void()> save() {
    const std::scoped_lock lock(mutex_);
    std::map<int64_t, std::string> contents;
    for (const auto& [data, block] : blocks_) {
      if (block.owner == std::this_thread::get_id())
        contents[block.number].assign(static_cast<char*>(data), block.bytes);
    }
    return [this, contents = std::move(contents)] {
      const std::scoped_lock again(mutex_);
      for (const auto& [data, block] : blocks_) {
        if (contents.contains(block.number)) contents.at(block.number).copy(static_cast<char*>(data), block.bytes);
      }
    };
  }

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes;
    std::thread::id owner;
    int64_t number;
  };

  static void release(void* data) {
    const std::scoped_lock lock(instance().mutex_);
    instance().blocks_.erase(data);
  }

  std::mutex mutex_;
  std::map<void*, Block> blocks_;
  int64_t made_ = 0;
};

using Tape = std::vector<std::function<void()>>;

Tape* active_tape = nullptr;

void record_call(const c10::OperatorHandle& op, c10::DispatchKeySet keys, aten_call::Values* stack) {
  // An alias keeps the shape that the tensor has now, and holds no history.
  const auto as_they_are = [&](size_t count) {
    const aten_call::Unobserved unobserved;
    return aten_call::with_tensors(aten_call::last(*stack, count), [](const Tensor& tensor) {
      return tensor.unsafeGetTensorImpl()->is_wrapped_number() ? tensor : tensor.alias();
    });
  };
  if (aten_call::does_no_work(op)) {
    aten_call::pass_on(op, keys, stack);

    return;
  }

  const aten_call::Values arguments = as_they_are(op.schema().arguments().size());
  const c10::impl::ExcludeDispatchKeyGuard as_a_whole(aten_call::kKey);
  aten_call::pass_on(op, keys, stack);
  active_tape->emplace_back([op, arguments, results = as_they_are(op.schema().returns().size())] {
    aten_call::Values found = arguments;
    op.callBoxed(found);
    aten_call::fill_results(found, results);
  });
}

class CpuRecorder : public Recorder {
 public:
  Work record(const Work& work) override {
    at::Generator draws = at::detail::getDefaultCPUGenerator();
    const auto undo =
        c10::make_scope_exit([&, state = draws.get_state(), restore = ListingAllocator::instance().save()] {
          emulation::settings().observer = nullptr;
          restore();
          draws.set_state(state);
        });

    const auto tape = std::make_shared<Tape>();
    active_tape = tape.get();
    emulation::settings().observer = [&](const Work& launch) { tape->push_back(launch); };
    const c10::impl::IncludeDispatchKeyGuard recording(aten_call::kKey);
    run_in_pool(work);

    return [tape] {
      const aten_call::Unobserved unobserved;
      for (const Work& call : *tape) call();
    };
  }

  void run_in_pool(const Work& work) override {
    const auto leave = c10::make_scope_exit([] { ListingAllocator::pool = nullptr; });
    ListingAllocator::pool = &pool_;
    work();
  }

 private:
  ListingAllocator::Pool pool_;
};

[[gnu::constructor]] void install_recorder() {
  c10::SetCPUAllocator(&ListingAllocator::instance(), /*priority=*/1);
  static torch::Library library(torch::Library::IMPL, "_", aten_call::kKey, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<record_call>());
}

}  // namespace

std::optional<at::Device> kernel_device() { return at::kCPU; }

std::unique_ptr<Recorder> kernel_recorder() { return std::make_unique<CpuRecorder>(); }

}  // namespace lockstep
