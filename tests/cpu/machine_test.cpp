#include "core/random.h"
#include "core/threads.h"
#include "cpu/oracle.h"
#include "device/arena.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

TEST(Workers, EachTaskRunsOnceAndNoTwoShareAWorker) {
  on_any_threads([] {
    std::vector<std::atomic<int>> runs(1000), busy(cpu::worker_count());
    cpu::for_each_task(std::ssize(runs), [&](int64_t task, int64_t worker) {
      EXPECT_EQ(++busy.at(worker), 1);
      ++runs[task];
      --busy[worker];
    });
    EXPECT_TRUE(std::ranges::all_of(runs, [](const auto& count) { return count == 1; }));
    return std::vector<Tensor>();
  });
}

TEST(Workers, BlocksCoverTheLengthInOrder) {
  Random random(0, Purpose::kDraw);
  for (int i = 0; i < 500; ++i) {
    const int64_t length = random.below(300), longest = random.below(50), unit = 1 + random.below(16);
    const cpu::Blocks blocks(length, longest, unit);
    int64_t next = 0;
    for (int64_t block = 0; block < blocks.count(); next = blocks[block++].end()) {
      ASSERT_EQ(blocks[block].first, next);
      ASSERT_EQ(next % unit, 0);
      ASSERT_GT(blocks[block].count, 0);
      ASSERT_LE(blocks[block].count, blocks.longest());
    }
    ASSERT_EQ(next, length);
    ASSERT_LE(blocks.longest(), cpu::round_up(std::max<int64_t>(longest, 1), unit));
  }
}

TEST(Workers, ALayerIsCutFinelyEnoughForEveryWorker) {
  on_any_threads([] {
    const cpu::TaskGrid grid = cpu::cut_into_tasks({128, 144, 2, 10}, {512, 512, 16, 10});
    EXPECT_EQ(grid.count(), cpu::worker_count());
    return std::vector<Tensor>();
  });
}

/// Takes and gives back blocks in a random order, and checks that none is written over. Returns their places.
std::vector<std::byte*> churn(Arena& arena) {
  Random random(0, Purpose::kDraw);
  std::vector<std::byte*> places;
  std::vector<std::pair<std::span<std::byte>, std::byte>> held;
  for (int i = 0; i < 400 || !held.empty(); ++i) {
    if (i < 400 && (held.empty() || random.below(5) < 3)) {
      const size_t bytes = 64 * (1 + random.below(2000));
      held.emplace_back(std::span(places.emplace_back(arena.take(bytes)), bytes), static_cast<std::byte>(i));
      std::ranges::fill(held.back().first, held.back().second);
      continue;
    }
    const auto chosen = held.begin() + random.below(std::ssize(held));
    EXPECT_EQ(std::ranges::count(chosen->first, chosen->second), chosen->first.size());
    arena.give_back(chosen->first.data(), chosen->first.size());
    held.erase(chosen);
  }
  return places;
}

TEST(Arena, ARepeatedStepFindsItsPlacesAgainAndTakesNoMore) {
  Arena arena;
  churn(arena);
  const size_t reserved = arena.reserved_bytes();
  const std::vector<std::byte*> places = churn(arena);
  EXPECT_EQ(churn(arena), places);
  EXPECT_EQ(arena.reserved_bytes(), reserved);
}

TEST(Arena, SaysWhenTheSystemHasNoMore) { EXPECT_EQ(Arena().take(size_t{1} << 60), nullptr); }

TEST(Cores, AContainersQuotaIsReadInBothVersions) {
  const auto quota_with = [](const std::map<std::string, std::string>& files) {
    const Scratch scratch;
    fs::create_directory(scratch / "cpu");
    for (const auto& [name, text] : files) write_file(scratch / name, text);
    return core_quota(scratch / "");
  };
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(quota_with({{"cpu.max", "250000 100000\n"}}), 3);
  EXPECT_EQ(quota_with({{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}), std::nullopt);
  EXPECT_EQ(quota_with({{"cpu/cpu.cfs_quota_us", "400000\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}), 4);
}

}  // namespace
}  // namespace lockstep
