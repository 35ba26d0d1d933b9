#include "device/device.h"
#include "support/scratch.h"

namespace lockstep {
namespace {

TEST(HiddenGpus, AreNamedOnlyIfTheBusHasOneOfNvidias) {
  if (cuda::count() > 0 || std::getenv("CUDA_VISIBLE_DEVICES") != nullptr)
    GTEST_SKIP() << "CUDA sees a GPU, or was told to hide them";
  const Scratch bus;
  const auto plug_in = [&](const std::string& slot, const char* vendor, const char* kind) {
    fs::create_directory(bus / slot);
    write_file(bus / slot / "vendor", vendor);
    write_file(bus / slot / "class", kind);
  };
  plug_in("other graphics", "0x8086\n", "0x030000\n");
  plug_in("sound", "0x10de\n", "0x040300\n");
  EXPECT_EQ(hidden_gpus_problem(bus / ""), "");
  EXPECT_EQ(hidden_gpus_problem(bus / "absent"), "");

  plug_in("gpu", "0x10de\n", "0x030200\n");
  EXPECT_THAT(hidden_gpus_problem(bus / ""), ::testing::HasSubstr("this machine has an NVIDIA GPU"));
}

}  // namespace

}  // namespace lockstep
