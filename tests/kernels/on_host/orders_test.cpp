// A GPU may run blocks and warps in any order, so the kernels' results must not depend on it.
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <ranges>
#include <sstream>

#include "core/files.h"
#include "kernels/check/trial.h"
#include "kernels/emulated/threads.h"
#include "support/devices.h"

namespace lockstep {
namespace {

using emulation::Order;

std::string bits_of(Kernel kernel, const emulation::Settings& settings) {
  const auto restore = c10::make_scope_exit([] { emulation::settings() = {}; });
  emulation::settings() = settings;
  Trial trial(Backend::kKernel, at::kCPU);
  run_cases(kernel, trial);
  std::string bits;
  for (const auto& [name, result] : trial.results) bits += bytes_of(result.contiguous());
  return bits;
}

bool depends_on_the_order(Kernel kernel, const std::string& lost_barrier = {}) {
  const std::string forward = bits_of(kernel, {Order::kForward, lost_barrier});
  return bits_of(kernel, {Order::kBackward, lost_barrier}) != forward ||
         bits_of(kernel, {Order::kShuffled, lost_barrier}) != forward;
}

TEST(Orders, EveryKernelGivesTheSameBitsInEach) {
  for (uint8_t number = 0; const std::string& name : kernel_names())
    EXPECT_FALSE(depends_on_the_order(static_cast<Kernel>(number++))) << name;
}

/// The lines of a kernel's file that have a barrier, as in "packs.cuh:70".
std::vector<std::string> barriers_in(const std::string& name) {
  std::istringstream source(read_file(fs::path(__FILE__).parent_path() / "../../../src/kernels" / name));
  std::vector<std::string> places;
  int number = 1;
  for (std::string line; std::getline(source, line); ++number) {
    if (line.find("__syncthreads()") != std::string::npos) places.push_back(fmt::format("{}:{}", name, number));
  }
  return places;
}

/// In a process of its own, since a broken kernel may leave the blocks' counters wrong.
void expect_loss_to_show(Kernel kernel, const std::string& place) {
  const auto exit_code = [&] {
    try {
      return depends_on_the_order(kernel, place) ? 3 : 0;
    } catch (const std::logic_error&) {
      return 3;  // The threads of a warp went different ways.
    }
  };
  EXPECT_EXIT(std::_Exit(exit_code()), ::testing::ExitedWithCode(3), "") << place;
}

TEST(OrdersDeathTest, ALostBarrierShows) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::vector<std::string> of_blocks = barriers_in("packs.cuh"), of_columns = barriers_in("column_sums.cuh");
  ASSERT_EQ(of_blocks.size() + of_columns.size(), 6);
  for (const std::string& place : of_blocks) expect_loss_to_show(Kernel::kVerdict, place);

  // The first of these guards against another block, and the emulation runs one block at a time.
  for (const std::string& place : of_columns | std::views::drop(1)) expect_loss_to_show(Kernel::kGeluGrn, place);
}

}  // namespace
}  // namespace lockstep
