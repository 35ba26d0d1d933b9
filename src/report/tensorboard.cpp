#include "report/tensorboard.h"

#include <unistd.h>

#include <chrono>

#include "core/text.h"
#include "formats/protobuf.h"
#include "formats/records.h"

namespace lockstep {
namespace {

template <class Number>
std::string raw_bytes(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

fs::path fresh_event_file(const fs::path& folder) {
  fs::create_directory(folder);
  for (const fs::path& old : std::vector<fs::path>{fs::directory_iterator(folder), {}}) {
    if (old.filename().string().starts_with("events.out.tfevents.") && old.extension() == ".lockstep") fs::remove(old);
  }
  return folder / fmt::format("events.out.tfevents.{}.{}.lockstep", std::time(nullptr), ::getpid());
}

/// Event.summary with one value.
std::string summary_field(const std::string& tag, const std::string& fields) {
  return proto_bytes(5, proto_bytes(1, proto_bytes(1, tag) + fields));
}

}  // namespace

TensorBoard::TensorBoard(const fs::path& folder) : file_(fresh_event_file(folder), OpenFile::Mode::kReplace) {
  add_event(0, proto_bytes(3, "brain.Event:2"));
  add_event(0, proto_bytes(7, proto_number(1, 1)));  // START, which makes a running TensorBoard forget the old file.
}

void TensorBoard::add_event(int64_t step, const std::string& fields) const {
  const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  const std::string event = '\x09' + raw_bytes(now) + proto_number(2, step) + fields, length = raw_bytes(event.size());
  file_.write(length + raw_bytes(masked_crc(length)) + event + raw_bytes(masked_crc(event)));
}

void TensorBoard::add_record(const Json& record) const {
  const std::string split = record.at("split"),
                    prefix = split + (split == "val" && record.at("weights") == "ema" ? "_ema/" : "/");
  std::string fields;  // Repeats of a field merge, so these become one summary.
  for (const auto& [name, value] : record.items()) {
    if (value.is_number() && name != "step")
      fields += summary_field(prefix + name, '\x15' + raw_bytes(value.get<float>()));
  }
  add_event(record.at("step"), fields);
}

void TensorBoard::add_picture(const std::string& tag, const std::string& jpeg, int64_t step) const {
  add_event(step, summary_field(tag, proto_bytes(4, proto_number(3, 3) + proto_bytes(4, jpeg))));
}

void TensorBoard::add_text(const std::string& tag, const std::string& text) const {
  constexpr int kString = 7;
  const std::string markdown = fmt::format("    {}", fmt::join(split_words(text, "\n"), "\n    "));
  const std::string tensor =
      proto_number(1, kString) + proto_bytes(2, proto_bytes(2, proto_number(1, 1))) + proto_bytes(8, markdown);
  add_event(0, summary_field(tag, proto_bytes(8, tensor) + proto_bytes(9, proto_bytes(1, proto_bytes(1, "text")))));
}

}  // namespace lockstep
