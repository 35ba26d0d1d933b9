#include "kernels/retouch.h"

#include "support/devices.h"

namespace lockstep {
namespace {

// The CPU's side of this is held against torchvision in test_augmentation.py.
void expect_like_the_cpu_for_every_pair_of_operations(Backend backend, at::Device device, double hue,
                                                      double share_allowed) {
  const std::vector operations{Retouch{},
                               Retouch::of(Touch::kWarp, 0.75, 0.25, -1.5, -0.25, 1.25, 2),
                               Retouch::of(Touch::kErase, 3, 9, 2, 30),
                               Retouch::of(Touch::kSaturation, 1.5),
                               Retouch::of(Touch::kSharpness, 0.25),
                               Retouch::of(Touch::kBrightness, 1.25),
                               Retouch::of(Touch::kContrast, 0.5),
                               Retouch::of(Touch::kHue, hue),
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
  const Tensor expected = retouch_images(images, table, Backend::kLoop).to(at::kInt);
  const Tensor found = retouch_images(images.to(device), table.to(device), backend).cpu();
  EXPECT_EQ((expected != images).flatten(1).any(1).sum().item<int64_t>(), count - 1);
  EXPECT_LE((found != expected).flatten(1).to(at::kDouble).mean(1).max().item<double>(), share_allowed);
}

// A GPU fuses multiplications with additions, so a value on the edge between two levels may fall the other way.
TEST_F(KernelTest, RetouchMatchesTheCpu) {
  expect_like_the_cpu_for_every_pair_of_operations(Backend::kKernel, device, /*hue=*/-0.25,
                                                   device.is_cuda() ? 0.05 : 0);
}

// So may one of the twin, which rounds in other places. A quarter turn of the hue puts many values on such an edge.
TEST_F(KernelTest, RetouchTwinMatchesTheCpu) {
  expect_like_the_cpu_for_every_pair_of_operations(Backend::kTwin, device, /*hue=*/-0.23, 0.05);
}

}  // namespace
}  // namespace lockstep
