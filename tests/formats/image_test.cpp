#include "formats/image/image.h"

#include <gtest/gtest.h>

#include "core/error.h"
#include "core/files.h"
#include "core/json.h"

namespace lockstep {
namespace {

void expect_as_described(const fs::path& path, const Json& expected) {
  const Tensor stored = decode_image(read_file(path));
  const int64_t height = expected.at("height"), width = expected.at("width");
  ASSERT_EQ(stored.sizes().slice(0, 2).vec(), (std::vector{height, width}));
  const Tensor rgb = stored.expand({height, width, 3}).to(at::kDouble);
  const std::string kind = expected.at("kind");
  const bool exact = expected.at("format") != "JPEG" && kind.find("lossy") == std::string::npos &&
                     kind.find("16-bit") == std::string::npos && kind.find("float") == std::string::npos;
  const double tolerance = exact ? 0.01 : 1;
  for (int c = 0; c < 3; ++c)
    EXPECT_NEAR(rgb.select(2, c).mean().item<double>(), expected.at("rgb_mean")[c], tolerance);
  size_t quadrant = 0;
  for (const Tensor& half : rgb.tensor_split(at::IntArrayRef{height / 2}, 0)) {
    for (const Tensor& part : half.tensor_split(at::IntArrayRef{width / 2}, 1)) {
      EXPECT_NEAR(part.mean().item<double>(), expected.at("quadrant_mean")[quadrant++], tolerance);
    }
  }
}

TEST(Images, AwkwardFilesDecodeToTheirExpectedValues) {
  const fs::path folder = "../shared/cases/images";
  if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const Json cases = Json::parse(read_file(folder / "expected.json"));
  ASSERT_FALSE(cases.empty());
  for (const auto& [name, expected] : cases.items()) {
    SCOPED_TRACE(name);
    if (expected.at("result") == "ok") {
      expect_as_described(folder / name, expected);
    } else {
      EXPECT_THROW(decode_image(read_file(folder / name)), InputError);
    }
  }
}

}  // namespace
}  // namespace lockstep
