// tests/e2e/test_pretrained.py has the values of whole files. Here they are damaged.
#include "formats/torch_file.h"

#include <gmock/gmock.h>

#include "core/error.h"
#include "core/files.h"
#include "core/random.h"

namespace lockstep {
namespace {

/// Both hold {"epoch": 3, "lr": 0.1, "model": {"a": [[0, 1, 2], [3, 4, 5]], "b": its second column, "n": 7}}.
std::string saved_by_torch(const char* format) { return read_file(fs::path("tests/formats/saved") / format); }

TEST(TorchFile, ReadsViewsOfOneStorageInBothFormats) {
  for (const char* format : {"zip.pt", "old.pt"}) {
    const TensorMap tensors = decode_torch_file(saved_by_torch(format));
    EXPECT_TRUE(tensors.at("a").equal(at::arange(6.0).view({2, 3})));
    EXPECT_TRUE(tensors.at("b").equal(at::tensor({1.0F, 4.0F})));
    EXPECT_EQ(tensors.at("n").item<int64_t>(), 7);
  }
}

TEST(TorchFile, RefusesATensorThatReachesPastItsStorage) {
  std::string bytes = saved_by_torch("old.pt");
  bytes.replace(bytes.find("K\x02K\x03\x86"), 4, "K\x03K\x03");  // The shape of "a".
  EXPECT_THAT([&] { decode_torch_file(bytes); },
              ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("reaches past")));
}

TEST(TorchFile, AnyDamageIsRefusedOrLeavesTensorsWithinTheirStorage) {
  Random random(0, Purpose::kOrder);
  int refused = 0;
  for (const char* format : {"zip.pt", "old.pt"}) {
    const std::string whole = saved_by_torch(format);
    for (int trial = 0; trial < 10'000; ++trial) {
      std::string bytes = whole;
      for (int64_t edits = 1 + random.below(3); edits > 0; --edits) {
        const int64_t at = random.below(std::ssize(bytes));
        bytes.replace(at, random.below(8) == 0 ? random.below(9) : 1, 1, static_cast<char>(random.bits()));
      }
      try {
        for (const auto& [name, tensor] : decode_torch_file(bytes))
          EXPECT_LE(at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                                     tensor.storage_offset()),
                    tensor.storage().nbytes());
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 10'000);
}

}  // namespace
}  // namespace lockstep
