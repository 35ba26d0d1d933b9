#include "kernels/emulated/threads.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <random>
#include <ranges>
#include <regex>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace emulation {

/// Saves this fiber's registers on its stack and that stack in `from`, and goes on with the fiber `to`. glibc's
/// swapcontext makes a system call each time, which would take most of the emulation's time.
extern "C" void switch_fiber(void** from, void* to);
asm(R"(
  .pushsection .text
  .globl switch_fiber
  .hidden switch_fiber
switch_fiber:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace {

constexpr unsigned kWarpSize = 32, kMostThreads = 1024;

enum class Waiting : uint8_t { kNo, kForWarp, kForBlock, kDone };

struct Fiber {
  std::vector<void*> stack = std::vector<void*>(4096 + 24);  // The odd size spreads the stacks over the cache.
  void* top = nullptr;
  Waiting waiting = Waiting::kNo;
  unsigned exchanges = 0;
  double offered[2] = {};  ///< In turns, so that one wait is enough for an exchange.
};

struct Block {
  std::vector<Fiber> fibers = std::vector<Fiber>(kMostThreads);
  void* scheduler = nullptr;
  const std::function<void()>* kernel = nullptr;
};

Block& block() {
  static Block instance;
  return instance;
}

void yield(Waiting reason) {
  Fiber& fiber = block().fibers[threadIdx.x];
  fiber.waiting = reason;
  switch_fiber(&fiber.top, block().scheduler);
}

void run_thread() {
  (*block().kernel)();
  yield(Waiting::kDone);
}

void prepare(Fiber& fiber) {
  constexpr int kSavedRegisters = 6;
  void** entry =
      &fiber.stack[fiber.stack.size() - 2];  // As after a call, the stack is then 8 bytes off a multiple of 16.
  *entry = reinterpret_cast<void*>(run_thread);
  fiber.top = static_cast<void*>(entry - kSavedRegisters);
  fiber.waiting = Waiting::kNo;
  fiber.exchanges = 0;
}

std::vector<unsigned> in_order(unsigned count) {
  static std::mt19937 shuffler(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  std::vector<unsigned> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (settings().order == Order::kBackward) std::ranges::reverse(numbers);
  if (settings().order == Order::kShuffled) std::ranges::shuffle(numbers, shuffler);
  return numbers;
}

/// Until each of its threads has returned or waits for the block. False if all have returned.
bool run_warp(unsigned warp, const std::vector<unsigned>& lanes) {
  const std::span fibers = std::span(block().fibers).subspan(size_t{warp} * kWarpSize, kWarpSize);
  const auto count = [&](Waiting reason) { return std::ranges::count(fibers, reason, &Fiber::waiting); };
  for (bool more = true; more; more = count(Waiting::kForWarp) > 0) {
    for (const unsigned lane : lanes) {
      threadIdx.x = warp * kWarpSize + lane;
      if (fibers[lane].waiting != Waiting::kDone) switch_fiber(&block().scheduler, fibers[lane].top);
    }
    if (count(Waiting::kForWarp) % kWarpSize != 0) throw std::logic_error("only a part of a warp reached a shuffle");
  }
  return count(Waiting::kForBlock) > 0;
}

}  // namespace

Settings& settings() {
  static Settings instance;
  return instance;
}

void run_grid(Shape grid, unsigned threads, const std::function<void()>& kernel) {
  if (threads % kWarpSize != 0 || threads > kMostThreads) throw std::logic_error("a block must be 1 to 32 whole warps");
  block().kernel = &kernel;
  for (const unsigned number : in_order(grid.x * grid.y)) {
    blockIdx = {number % grid.x, number / grid.x};
    std::ranges::for_each(block().fibers | std::views::take(threads), prepare);
    for (bool more = true; std::exchange(more, false);) {
      const std::vector<unsigned> lanes = in_order(kWarpSize);
      for (const unsigned warp : in_order(threads / kWarpSize)) more = run_warp(warp, lanes) || more;
    }
  }
}

void wait_for_block(const char* file, int line) {
  const std::string& lost = settings().lost_barrier;
  if (lost.empty() || !(file + (":" + std::to_string(line))).ends_with(lost)) yield(Waiting::kForBlock);
}

double exchange_in_warp(double value, unsigned lane_mask) {
  Fiber& fiber = block().fibers[threadIdx.x];
  const unsigned turn = fiber.exchanges++ % 2;
  fiber.offered[turn] = value;
  yield(Waiting::kForWarp);
  return block().fibers[threadIdx.x ^ lane_mask].offered[turn];
}

std::map<std::string, Binder>& catalogue() {
  static std::map<std::string, Binder> kernels;
  return kernels;
}

std::string kernel_name(const char* symbol) {
  static const std::regex kNoise(R"(\(anonymous namespace\)::|\s)");
  const std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
  const std::string_view whole = plain ? plain.get() : "", prefix = "lockstep::kernels::";
  const size_t start = whole.find(prefix);
  if (start == std::string_view::npos) return {};

  std::string name;
  int depth = 0;
  for (const char letter : std::regex_replace(std::string(whole.substr(start + prefix.size())), kNoise, "")) {
    if (depth == 0 && (letter == '(' || letter == '>')) break;
    depth += static_cast<int>(letter == '<') - static_cast<int>(letter == '>');
    name += letter;
  }
  return name;
}

}  // namespace emulation
