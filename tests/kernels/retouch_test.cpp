#include "kernels/retouch.h"

#include "support/devices.h"

namespace lockstep {
namespace {

// The CPU's side of this is held against torchvision in test_augmentation.py.
TEST_F(KernelTest, RetouchMatchesTheCpuForEveryPairOfOperations) {
  const std::vector operations{Retouch{},
                               Retouch::of(Touch::kWarp, 0.75, 0.25, -1.5, -0.25, 1.25, 2),
                               Retouch::of(Touch::kErase, 3, 9, 2, 30),
                               Retouch::of(Touch::kSaturation, 1.5),
                               Retouch::of(Touch::kSharpness, 0.25),
                               Retouch::of(Touch::kBrightness, 1.25),
                               Retouch::of(Touch::kContrast, 0.5),
                               Retouch::of(Touch::kHue, -0.25),
                               Retouch::of(Touch::kPosterize, 5),
                               Retouch::of(Touch::kSolarize, 100),
                               Retouch::of(Touch::kAutocontrast),
                               Retouch::of(Touch::kEqualize)};
  std::vector<Retouch> programs;
  for (const Retouch& first : operations) {
    for (const Retouch& second : operations) programs.insert(programs.end(), {first, second});
  }
  const int64_t count = std::ssize(programs) / 2;
  const Tensor images = at::randint(20, 200, {count, 23, 37, 3}, at::kByte), table = retouch_table(programs, count);
  const Tensor expected = retouch_images(images, table).to(at::kInt);
  const Tensor found = fused_retouch_images(images.to(device), table.to(device)).cpu();
  EXPECT_EQ((expected != images).flatten(1).any(1).sum().item<int64_t>(), count - 1);
  // A GPU fuses multiplications with additions, so a value on the edge between two levels may fall the other way.
  EXPECT_LE((found != expected).flatten(1).to(at::kDouble).mean(1).max().item<double>(), device.is_cuda() ? 0.05 : 0);
}

}  // namespace
}  // namespace lockstep
