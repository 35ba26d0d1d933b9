#include "kernels/check/check.h"

#include "kernels/dropout.h"
#include "support/devices.h"

namespace lockstep {
namespace {

TEST_F(KernelTest, EveryKernelPassesTheCheckThatRunsMake) {
  for (uint8_t number = 0; const std::string& name : kernel_names())
    EXPECT_EQ(find_fault(static_cast<Kernel>(number++), device), "") << name;
}

TEST(KeyedDropout, KeepsTheMeanAndDrawsEachElementByItself) {
  const Tensor x = at::ones({2000, 30});
  const auto kept_by = [&](int64_t key) {
    return (Dropout{0.25, at::scalar_tensor(key, at::kLong)}(x) > 0).to(at::kDouble);
  };
  const Tensor kept = kept_by(5);
  EXPECT_FLOAT_EQ((Dropout{0.25, at::scalar_tensor(5, at::kLong)}(x).max().item<float>()), 4.0F / 3);
  EXPECT_NEAR(kept.mean().item<double>(), 0.75, 0.008);  // Four standard deviations, here and below.
  for (const Tensor& other : {kept.roll(1, 0), kept.roll(1, 1), kept.roll(4, 1), kept_by(6)})
    EXPECT_NEAR((kept * other).mean().item<double>(), 0.75 * 0.75, 0.012);
}

}  // namespace

}  // namespace lockstep
