#include "kernels/crop.h"

#include "support/devices.h"

namespace lockstep {
namespace {

constexpr int64_t kSide = 20;
constexpr Canvas kCanvas{kSide, 24};  // Wider than any crop, which leaves padding.

/// Images of several sizes in one buffer, each with a crop, and what ATen's operators make of those crops.
struct CropCases {
  CropCases() {
    at::manual_seed(1);
    add(20, 20, 3, {0, 20, 20, 0, 0}, {0, 20, 20, 0, 0});    // A copy.
    add(20, 20, 1, {0, 20, 20, -3, 1}, {0, 20, 20, 4, 0});   // Shifted and mirrored.
    add(61, 47, 3, {5, 50, 20, 0, 0}, {11, 33, 20, 0, 1});   // Shrunk.
    add(9, 13, 3, {1, 7, 20, 0, 0}, {2, 5, 20, 0, 0});       // Enlarged.
    add(150, 97, 1, {0, 150, 35, 8, 0}, {0, 97, 23, 2, 0});  // The centre of a resized image.
    add(1, 1, 3, {0, 1, 20, 0, 0}, {0, 1, 20, 0, 0});
  }

  void add(int64_t height, int64_t width, int64_t channels, const CropAxis& y, const CropAxis& x) {
    const Tensor image = at::randint(256, {height, width, channels}, at::kByte);
    crops.push_back({pixels.numel(), width, channels, y, x});
    pixels = at::cat({pixels, image.flatten()});
    const Tensor box =
        image.narrow(0, y.start, y.length).narrow(1, x.start, x.length).permute({2, 0, 1}).to(at::kDouble);
    Tensor view = at::_upsample_bilinear2d_aa(box.unsqueeze(0).contiguous(), {y.resized, x.resized}, false)[0];
    view = at::constant_pad_nd(view, {kSide, kSide, kSide, kSide})
               .narrow(1, kSide + y.shift, kSide)
               .narrow(2, kSide + x.shift, kCanvas.width);
    if (y.mirrored != 0) view = view.flip(1);
    if (x.mirrored != 0) view = view.flip(2);
    expected.push_back(view.expand({3, kSide, kCanvas.width}).permute({1, 2, 0}));
  }

  /// Bytes are within rounding of the exact values.
  void check(const Tensor& actual) const {
    for (int64_t i = 0; i < std::ssize(expected); ++i) {
      EXPECT_LE((actual[i].cpu() - expected[i]).abs().max().item<double>(), 0.501) << "crop " << i;
    }
  }

  Tensor pixels = at::empty(0, at::kByte);
  std::vector<Crop> crops;
  std::vector<Tensor> expected;
};

TEST(Crop, TwinMatchesAntialiasedResize) {
  const CropCases cases;
  cases.check(plain_crop_images(cases.pixels, crop_table(cases.crops), kCanvas));
}

TEST_F(KernelTest, CropNormalisesTheBytesThatItWouldGive) {
  const CropCases cases;
  const Tensor pixels = cases.pixels.to(device), table = crop_table(cases.crops).to(device);
  const Normaliser normalise{at::rand(3, device) / 50, at::randn(3, device)};
  EXPECT_LT(relative_error(fused_crop_images(pixels, table, kCanvas, &normalise),
                           normalise(fused_crop_images(pixels, table, kCanvas))),
            2e-7);
}

TEST_F(KernelTest, CropMatchesAntialiasedResize) {
  const CropCases cases;
  cases.check(fused_crop_images(cases.pixels.to(device), crop_table(cases.crops).to(device), kCanvas));
}

}  // namespace
}  // namespace lockstep
