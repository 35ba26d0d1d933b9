// An image and its labels, as TensorFlow and Caffe2 store them in one record of a TFRecord file or an LMDB database.
// Both use protocol buffers. Errors give the cause; the caller adds the file's name.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace lockstep {

struct ImageRecord {
  std::string_view image;  ///< The bytes of an image file. It points into the record.
  std::vector<int64_t> labels;
};

/// Reads a `tf.train.Example`, with the feature names of TensorFlow's ImageNet scripts or of TensorFlow Datasets.
ImageRecord parse_tensorflow_example(std::string_view record);

/// Reads a Caffe2 `TensorProtos` whose first tensor is the image file and whose second is the labels.
ImageRecord parse_caffe2_tensors(std::string_view record);

}  // namespace lockstep
