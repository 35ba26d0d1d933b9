#pragma once

#include <gtest/gtest.h>

#include "train/storage/checkpoint.h"

namespace lockstep {

inline void expect_same_bits(const Checkpoint& a, const Checkpoint& b) {
  for (const auto part : {&Checkpoint::model, &Checkpoint::average, &Checkpoint::best, &Checkpoint::state}) {
    ASSERT_EQ((a.*part).size(), (b.*part).size());
    for (const auto& [name, tensor] : a.*part) EXPECT_TRUE(tensor.equal((b.*part).at(name))) << name;
  }
}

}  // namespace lockstep
