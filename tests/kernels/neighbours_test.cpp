// The kernels that look at neighbouring pixels.
#include "kernels/centroids.h"
#include "kernels/depthwise.h"
#include "kernels/max_pool.h"
#include "support/same_function.h"

namespace lockstep {
namespace {

TEST_F(KernelTest, DepthwiseConvMatchesLibTorchs) {
  // A single pixel, sides around the length of a strip, several tiles, and enough strips for several parts.
  const std::vector<std::vector<int64_t>> shapes{{2, 4, 1, 1}, {1, 96, 8, 8}, {3, 132, 7, 17}, {5, 8, 34, 16}};
  for (const auto& [side, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    const auto conv = [stride = stride](Backend form) {
      return [=](const std::vector<Tensor>& in) {
        return depthwise_conv(in[0], in[1], in.size() > 2 ? in[2] : Tensor(), stride, form);
      };
    };
    for (const auto& shape : shapes) {
      const auto type = shape[0] == 1 ? at::kBFloat16 : at::kFloat;
      std::vector inputs{at::randn(shape).to(device, type), at::randn({shape[1], 1, side, side}).to(device, type)};
      if (shape[0] != 2) inputs.push_back(at::randn(shape[1]).to(device, type));
      expect_same_function(conv(Backend::kKernel), conv(Backend::kTwin), inputs);
    }
  }
}

TEST_F(KernelTest, MaxPoolMatchesLibTorchsWhereValuesTie) {
  const auto pool = [](Backend form) {
    return [form](const std::vector<Tensor>& in) { return halving_max_pool_by(form, in[0]); };
  };
  for (const auto type : {at::kFloat, at::kBFloat16}) {
    for (const std::vector<int64_t>& shape : {std::vector<int64_t>{2, 16, 8, 6}, {3, 5, 7, 9}, {1, 8, 1, 2}}) {
      expect_same_function(pool(Backend::kKernel), pool(Backend::kTwin), {at::randn(shape).round().to(device, type)});
    }
  }

  const Tensor x = at::zeros({1, 8, 3, 3}, device);
  x.select(2, 1).select(2, 1).fill_(NAN);
  EXPECT_TRUE(halving_max_pool_by(Backend::kKernel, x).isnan().all().item<bool>());
}

TEST_F(KernelTest, PlacesAreSummedForEachId) {
  const Tensor ids = at::zeros({1, 11, 4}, at::kLong);
  ids.slice(1, 6, 10).slice(2, 1, 3).fill_(2);  // Rows 6 to 9 of columns 1 and 2, across two threads' bands.
  const Tensor expected = at::tensor({0, 0, 60, 0, 0, 12, 0, 0, 8}, at::kLong).view({1, 3, 3});
  for (const Backend form : {Backend::kKernel, Backend::kTwin}) {
    EXPECT_TRUE(sums_of_places(ids.to(device), /*most_ids=*/2, form).cpu().equal(expected));
  }
}

}  // namespace
}  // namespace lockstep
