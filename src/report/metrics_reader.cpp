#include "report/metrics_reader.h"

namespace lockstep {

std::vector<Json> MetricsReader::catch_up() {
  if (std::error_code absent; std::cmp_less(fs::file_size(path_, absent), length_))
    *this = MetricsReader(path_.parent_path());
  std::vector<Json> records;
  for (const std::string& line : read_new_lines(path_, length_)) {
    const Json record = Json::parse(line, nullptr, false);
    if (!record.is_object() || !record.contains("weights")) continue;  // The log changed under this reader.
    for (const auto& [figure, value] : record.items()) {
      if (figure == "step" || figure == "epoch" || !(value.is_number() || value.is_null())) continue;
      const auto [entry, is_new] = series_.try_emplace({record.at("split"), record.at("weights"), figure});
      if (is_new) order_.push_back(entry->first);
      entry->second.push_back({record.at("step"), record.at("epoch"), number_or_nan(value)});
    }
    records.push_back(record);
  }
  return records;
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
