#pragma once

#include <gmock/gmock.h>

#include <ranges>

#include "commands/commands.h"
#include "core/console.h"
#include "storage/checkpoint.h"

namespace lockstep {

/// Trains in `out`, and returns the last checkpoint. No phase may fall back to running uncaptured.
inline Checkpoint train_to_the_end(const Context& context, const fs::path& out,
                                   const std::vector<std::string>& overrides) {
  const auto earlier = std::ssize(console::warnings());
  const Json summary = train_run(context, {.out = out, .overrides = overrides});
  for (const std::vector all = console::warnings(); const std::string& warning : all | std::views::drop(earlier))
    EXPECT_THAT(warning, ::testing::Not(::testing::HasSubstr("uncaptured")));
  return Checkpoint::read(checkpoint_path(out, summary.at("step")));
}

inline void expect_same_bits(const Checkpoint& a, const Checkpoint& b) {
  for (const auto part : {&Checkpoint::model, &Checkpoint::average, &Checkpoint::best, &Checkpoint::state}) {
    ASSERT_EQ((a.*part).size(), (b.*part).size());
    for (const auto& [name, tensor] : a.*part) EXPECT_TRUE(tensor.equal((b.*part).at(name))) << name;
  }
}

}  // namespace lockstep
