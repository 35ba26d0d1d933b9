#include "formats/image_record.h"

#include <protozero/pbf_reader.hpp>

#include "core/error.h"

namespace lockstep {
namespace {

using protozero::pbf_wire_type;
using FieldNumber = protozero::pbf_tag_type;

/// The field numbers of TensorFlow's example.proto and feature.proto.
namespace example_proto {
constexpr FieldNumber kFeatures = 1;   // Of Example.
constexpr FieldNumber kEntry = 1;      // Of Features, which is a map.
constexpr FieldNumber kName = 1;       // Of an entry.
constexpr FieldNumber kFeature = 2;    // Of an entry.
constexpr FieldNumber kBytesList = 1;  // Of Feature.
constexpr FieldNumber kInt64List = 3;  // Of Feature.
constexpr FieldNumber kValue = 1;      // Of either list.
}  // namespace example_proto

/// The field numbers of caffe2.proto.
namespace caffe2_proto {
constexpr FieldNumber kProtos = 1;      // Of TensorProtos.
constexpr FieldNumber kInt32Data = 4;   // Of TensorProto.
constexpr FieldNumber kStringData = 6;  // Of TensorProto.
}  // namespace caffe2_proto

/// Every value of a field that holds bytes, text or messages.
std::vector<std::string_view> repeated_bytes(std::string_view message, FieldNumber field) {
  std::vector<std::string_view> values;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(field, pbf_wire_type::length_delimited)) {
    const protozero::data_view value = reader.get_view();
    values.emplace_back(value.data(), value.size());
  }
  return values;
}

/// The first of those values; empty if there is none.
std::string_view first_bytes(std::string_view message, FieldNumber field) {
  const std::vector<std::string_view> values = repeated_bytes(message, field);
  return values.empty() ? std::string_view() : values[0];
}

/// Every value of a field that holds integers, whether they are packed or not.
std::vector<int64_t> repeated_integers(std::string_view message, FieldNumber field) {
  std::vector<int64_t> values;
  protozero::pbf_reader reader(message.data(), message.size());
  while (reader.next(field)) {
    if (reader.wire_type() == pbf_wire_type::varint) {
      values.push_back(reader.get_int64());
    } else if (reader.wire_type() == pbf_wire_type::length_delimited) {
      for (const int64_t value : reader.get_packed_int64()) values.push_back(value);
    } else {
      reader.skip();
    }
  }
  return values;
}

}  // namespace

ImageRecord parse_tensorflow_example(std::string_view record) try {
  using namespace example_proto;

  ImageRecord parsed;
  for (const std::string_view entry : repeated_bytes(first_bytes(record, kFeatures), kEntry)) {
    const std::string_view name = first_bytes(entry, kName);
    const std::string_view feature = first_bytes(entry, kFeature);
    if (name == "image/encoded" || name == "image") {
      parsed.image = first_bytes(first_bytes(feature, kBytesList), kValue);
    } else if (name == "image/class/label" || name == "label") {
      parsed.labels = repeated_integers(first_bytes(feature, kInt64List), kValue);
    }
  }

  if (parsed.image.empty()) throw InputError("a record has no feature 'image/encoded'");
  return parsed;
} catch (const protozero::end_of_buffer_exception&) {
  throw InputError("it is cut short");
} catch (const protozero::exception&) {
  throw InputError("a record is not a protocol buffer");
}

ImageRecord parse_caffe2_tensors(std::string_view record) try {
  using namespace caffe2_proto;

  const std::vector<std::string_view> tensors = repeated_bytes(record, kProtos);
  const std::string_view image = tensors.size() == 2 ? first_bytes(tensors[0], kStringData) : std::string_view();
  if (image.empty()) throw InputError("a value is not a Caffe2 TensorProtos of an image file and a label");
  return {.image = image, .labels = repeated_integers(tensors[1], kInt32Data)};
} catch (const protozero::end_of_buffer_exception&) {
  throw InputError("it is cut short");
} catch (const protozero::exception&) {
  throw InputError("a record is not a protocol buffer");
}

}  // namespace lockstep
