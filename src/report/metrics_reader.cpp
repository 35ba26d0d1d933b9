#include "report/metrics_reader.h"

namespace lockstep {

std::vector<Json> MetricsReader::catch_up() {
  std::error_code absent;
  const bool was_cut_back = std::cmp_less(fs::file_size(path_, absent), length_);
  if (was_cut_back) *this = MetricsReader(path_.parent_path());

  std::vector<Json> records;
  for (const std::string& line : read_new_lines(path_, length_)) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || !record.contains("weights")) continue;  // The log was rewritten while it was being read.

    add_to_series(record);
    records.push_back(record);
  }
  return records;
}

void MetricsReader::add_to_series(const Json& record) {
  for (const auto& [figure, value] : record.items()) {
    const bool is_measurement = value.is_number() || value.is_null();  // JSON stores NaN as null.
    if (figure == "step" || figure == "epoch" || !is_measurement) continue;

    const Name name{.split = record.at("split"), .weights = record.at("weights"), .figure = figure};
    const auto [entry, is_new] = series_.try_emplace(name);
    if (is_new) order_.push_back(name);
    entry->second.push_back({.step = record.at("step"), .epoch = record.at("epoch"), .value = number_or_nan(value)});
  }
}

const Series& MetricsReader::series(const std::string& split, const std::string& weights,
                                    const std::string& figure) const {
  static const Series kNone;
  const auto found = series_.find({split, weights, figure});
  return found == series_.end() ? kNone : found->second;
}

std::vector<std::string> MetricsReader::figures_of(const std::string& split) const {
  std::vector<std::string> figures;
  for (const Name& name : order_) {
    if (name.split == split && std::ranges::count(figures, name.figure) == 0) figures.push_back(name.figure);
  }
  return figures;
}

}  // namespace lockstep
