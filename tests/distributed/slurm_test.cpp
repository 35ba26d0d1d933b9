#include "distributed/slurm.h"

#include <gtest/gtest.h>

#include "core/error.h"

namespace lockstep::slurm {
namespace {

TEST(Slurm, TheFirstHostKeepsItsZerosAndItsHyphens) {
  EXPECT_EQ(first_host("rack[0-1]_n[08-10,15],other"), "rack0_n08");
  EXPECT_EQ(first_host("gpu-a,gpu-[1-4]"), "gpu-a");
  EXPECT_EQ(first_host("gpu-[7,9]-ib"), "gpu-7-ib");
}

TEST(Slurm, PackedTaskCounts) {
  for (int64_t node = 0; const int64_t tasks : {2, 2, 2, 1, 12, 12})
    EXPECT_EQ(tasks_on_node("2(x3),1,12(x2)", node++), tasks);
  EXPECT_THROW(tasks_on_node("2(x3),1", 4), InputError);
}

}  // namespace
}  // namespace lockstep::slurm
