#include "report/tensorboard.h"

#include <fmt/ranges.h>
#include <protozero/pbf_builder.hpp>
#include <unistd.h>

#include <chrono>

#include "core/text.h"
#include "formats/records.h"

namespace lockstep {
namespace {

/// The field numbers and constants of TensorBoard's event.proto, summary.proto and tensor.proto.
namespace event_proto {

// NOLINTBEGIN(performance-enum-size): protozero requires this underlying type.
using Number = protozero::pbf_tag_type;
enum class Event : Number { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5, kSessionLog = 7 };
enum class SessionLog : Number { kStatus = 1 };
enum class Summary : Number { kValue = 1 };
enum class Value : Number { kTag = 1, kSimpleValue = 2, kImage = 4, kTensor = 8, kMetadata = 9 };
enum class Image : Number { kColorspace = 3, kEncodedImage = 4 };
enum class TensorProto : Number { kDtype = 1, kShape = 2, kStringValue = 8 };
enum class Shape : Number { kDim = 2 };
enum class Dim : Number { kSize = 1 };
enum class Metadata : Number { kPluginData = 1 };
enum class PluginData : Number { kPluginName = 1 };
// NOLINTEND(performance-enum-size)

constexpr int32_t kSessionStart = 1;
constexpr int32_t kRgb = 3;
constexpr int32_t kStringDtype = 7;

/// Writes the fields of one message. A nested one is closed when its writer goes out of scope.
template <class Message>
using Writer = protozero::pbf_builder<Message>;

/// Appends one event, whose remaining fields `fill` writes.
void write_event(const OpenFile& file, int64_t step, const std::function<void(Writer<Event>&)>& fill) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();

  std::string bytes;
  Writer<Event> event(bytes);
  event.add_double(Event::kWallTime, now.count());
  event.add_int64(Event::kStep, step);
  fill(event);

  file.write(encode_tfrecord(bytes));
}

/// Adds a summary of one value, whose contents `fill` writes. Readers merge the summaries of one event.
void add_summary(Writer<Event>& event, const std::string& tag, const std::function<void(Writer<Value>&)>& fill) {
  Writer<Summary> summary(event, Event::kSummary);
  Writer<Value> value(summary, Summary::kValue);
  value.add_string(Value::kTag, tag);
  fill(value);
}

/// Adds a tensor of shape [1] that holds `text`.
void add_text_tensor(Writer<Value>& value, const std::string& text) {
  Writer<TensorProto> tensor(value, Value::kTensor);
  tensor.add_enum(TensorProto::kDtype, kStringDtype);
  {
    Writer<Shape> shape(tensor, TensorProto::kShape);
    Writer<Dim>(shape, Shape::kDim).add_int64(Dim::kSize, 1);
  }
  tensor.add_bytes(TensorProto::kStringValue, text);
}

/// Names the tab of TensorBoard that shows the value.
void add_plugin_name(Writer<Value>& value, const char* name) {
  Writer<Metadata> metadata(value, Value::kMetadata);
  Writer<PluginData>(metadata, Metadata::kPluginData).add_string(PluginData::kPluginName, name);
}

}  // namespace event_proto

/// Removes lockstep's earlier event files from `folder`, and returns the path for a new one.
fs::path replace_event_file(const fs::path& folder) {
  fs::create_directory(folder);
  const std::vector<fs::path> files{fs::directory_iterator(folder), {}};
  for (const fs::path& file : files) {
    const bool is_ours =
        file.filename().string().starts_with("events.out.tfevents.") && file.extension() == ".lockstep";
    if (is_ours) fs::remove(file);
  }
  return folder / fmt::format("events.out.tfevents.{}.{}.lockstep", std::time(nullptr), ::getpid());
}

}  // namespace

TensorBoard::TensorBoard(const fs::path& folder) : file_(replace_event_file(folder), OpenFile::Mode::kReplace) {
  using event_proto::Event, event_proto::SessionLog, event_proto::Writer;

  event_proto::write_event(file_, /*step=*/0,
                           [](Writer<Event>& event) { event.add_string(Event::kFileVersion, "brain.Event:2"); });

  // The start of a session makes a running TensorBoard forget what it read from the earlier file.
  event_proto::write_event(file_, /*step=*/0, [](Writer<Event>& event) {
    Writer<SessionLog>(event, Event::kSessionLog).add_enum(SessionLog::kStatus, event_proto::kSessionStart);
  });
}

void TensorBoard::add_record(const Json& record) const {
  using event_proto::Event, event_proto::Value, event_proto::Writer;

  const std::string split = record.at("split");
  const bool is_moving_average = split == "val" && record.at("weights") == "ema";
  const std::string prefix = is_moving_average ? "val_ema/" : split + "/";

  event_proto::write_event(file_, record.at("step"), [&](Writer<Event>& event) {
    for (const auto& [name, entry] : record.items()) {
      if (!entry.is_number() || name == "step") continue;
      const auto number = entry.get<float>();
      add_summary(event, prefix + name, [&](Writer<Value>& value) { value.add_float(Value::kSimpleValue, number); });
    }
  });
}

void TensorBoard::add_picture(const std::string& tag, const std::string& jpeg, int64_t step) const {
  using event_proto::Event, event_proto::Image, event_proto::Value, event_proto::Writer;

  event_proto::write_event(file_, step, [&](Writer<Event>& event) {
    add_summary(event, tag, [&](Writer<Value>& value) {
      Writer<Image> image(value, Value::kImage);
      image.add_int32(Image::kColorspace, event_proto::kRgb);
      image.add_bytes(Image::kEncodedImage, jpeg);
    });
  });
}

void TensorBoard::add_text(const std::string& tag, const std::string& text) const {
  using event_proto::Event, event_proto::Value, event_proto::Writer;

  // TensorBoard renders Markdown, in which indented lines are shown as they are.
  const std::string markdown = fmt::format("    {}", fmt::join(split_words(text, "\n"), "\n    "));

  event_proto::write_event(file_, /*step=*/0, [&](Writer<Event>& event) {
    add_summary(event, tag, [&](Writer<Value>& value) {
      add_text_tensor(value, markdown);
      add_plugin_name(value, "text");
    });
  });
}

}  // namespace lockstep
