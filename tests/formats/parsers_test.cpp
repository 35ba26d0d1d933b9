// The parsers that we wrote, on cut and scrambled input: they give a result or an InputError, and nothing else.
#include "fuzz/parsers.h"

#include <gtest/gtest.h>

#include "core/error.h"
#include "core/random.h"
#include "formats/arrays.h"
#include "formats/csv.h"
#include "formats/pickle.h"
#include "formats/safetensors.h"

namespace lockstep {
namespace {

using namespace std::string_literals;

void expect_cuts_refused(const std::string& valid, const std::function<void(std::string_view)>& parse) {
  for (size_t length = 0; length < valid.size(); ++length)
    EXPECT_THROW(parse(valid.substr(0, length)), InputError) << length;
}

TEST(Parsers, AnyDamageGivesAResultOrAnInputError) {
  for (const auto& [name, valid, parse] : fuzz::parsers()) {
    SCOPED_TRACE(name);
    parse(valid);
    Random random(0, Purpose::kOrder);
    int refused = 0;
    for (int i = 0; i < 3000; ++i) {
      std::string bytes = valid;
      for (int edits = 0; edits <= i % 3; ++edits) {
        const auto byte = static_cast<char>(i % 2 == 0 ? random.bits() : valid[random.below(std::ssize(valid))]);
        bytes.replace(random.below(std::ssize(bytes)), random.below(8) == 0 ? random.below(9) : 1, 1, byte);
      }
      try {
        parse(bytes);
      } catch (const InputError&) {
        ++refused;
      }
    }
    EXPECT_GT(refused, 0);
  }
}

TEST(Parsers, Npy) {
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string file =
      "\x93NUMPY\x01\0"s + static_cast<char>(header.size()) + '\0' + header + "\0\1\0\2\0\3\0\4\0\5\1\0"s;
  EXPECT_TRUE(parse_npy(file).numbers.equal(at::tensor({1, 3, 5, 2, 4, 256}).to(at::kShort).view({2, 3})));
  expect_cuts_refused(file, [](std::string_view bytes) { parse_npy(bytes); });
}

TEST(Parsers, Idx) {
  const std::string file = "\0\0\x0b\2\0\0\0\1\0\0\0\2\1\0\0\7"s;
  EXPECT_TRUE(parse_idx(file).numbers.equal(at::tensor({256, 7}).to(at::kShort).view({1, 2})));
  expect_cuts_refused(file, parse_idx);
}

TEST(Parsers, Pickle) {
  const std::string file =
      "\x80\x02}q\0(U\1a]q\1(K\7J\xff\xff\xff\xff"
      "eU\1bcos\nsystem\nh\1\x85Ru."s;
  const Pickle pickle(file);
  EXPECT_EQ(pickle.root().find("a")->at(1).integer, -1);
  EXPECT_EQ(pickle.root().find("b")->at(0).at(1).bytes, "system");  // Named, and never called.
  expect_cuts_refused(file, [](std::string_view bytes) { const Pickle parsed(bytes); });
}

TEST(Parsers, Safetensors) {
  const Safetensors contents{
      {{"a", at::arange(6).view({2, 3}).t()}, {"b", at::ones({}, at::kHalf)}, {"c", at::ones({0, 2})}}, {{"k", "v"}}};
  const std::string file = encode_safetensors(contents);
  const Safetensors read = decode_safetensors(file);
  EXPECT_EQ(read.metadata, contents.metadata);
  for (const auto& [name, tensor] : contents.tensors) EXPECT_TRUE(read.tensors.at(name).equal(tensor)) << name;
  expect_cuts_refused(file, [](std::string_view bytes) { decode_safetensors(bytes); });
}

TEST(Parsers, ImageRecords) {
  for (const ImageRecord& record :
       {parse_tensorflow_example(fuzz::kTensorflowExample), parse_caffe2_tensors(fuzz::kCaffe2Tensors)}) {
    EXPECT_EQ(record.image, "abc");
    EXPECT_EQ(record.labels, (std::vector<int64_t>{1, 129}));
  }
  expect_cuts_refused(fuzz::kTensorflowExample, parse_tensorflow_example);
  expect_cuts_refused(fuzz::kCaffe2Tensors, parse_caffe2_tensors);
}

TEST(Parsers, TfrecordsAreWrittenAsTheSavedOnesWere) {
  const File saved = File::on_disk("tests/formats/saved/two.tfrecord", "two.tfrecord");
  std::string written;
  read_tfrecords(saved, [&](std::string_view, std::string_view bytes, int64_t) { written += encode_tfrecord(bytes); });
  EXPECT_EQ(written, saved.read());
}

TEST(Csv, TextStaysText) {
  EXPECT_EQ(csv_row({"a", "b,\"c\"", "=1+1", "@x", "-1", "-x"}), "a,\"b,\"\"c\"\"\",'=1+1,'@x,-1,'-x\n");
}

}  // namespace
}  // namespace lockstep
