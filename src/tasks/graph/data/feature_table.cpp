#include "tasks/graph/data/feature_table.h"

#include <numeric>
#include <set>

#include "core/error.h"
#include "core/text.h"

namespace lockstep::graph {
namespace {

constexpr int64_t kMostLabelValues = 4096;
constexpr int64_t kHighestDegree = 255;  // Higher degrees share this one's embedding.

std::string in_words(const Columns& columns) {
  return fmt::format("{} and {}", counted(columns.degrees ? 0 : columns.labels, "label"),
                     counted(columns.attributes, "attribute"));
}

}  // namespace

void FeatureTable::settle(const Columns& columns, const std::vector<Record>& records,
                          std::span<const int64_t> known_sizes) {
  // Measure the range of each label column whose size is not known.
  std::vector<int64_t> lowest(known_sizes.size());
  std::vector<int64_t> sizes(known_sizes.begin(), known_sizes.end());
  for (int64_t column = std::ssize(sizes); column < columns.labels; ++column) {
    int64_t low = INT32_MAX, high = INT32_MIN;
    for (const Record& record : records) {
      const std::vector<int32_t>& labels = (record.graph.*side_).labels;
      for (int64_t i = column; i < std::ssize(labels); i += columns.labels) {
        low = std::min<int64_t>(low, labels[i]);
        high = std::max<int64_t>(high, labels[i]);
      }
    }
    lowest.push_back(columns.degrees || low > high ? 0 : low);
    sizes.push_back(std::max<int64_t>(1, high - lowest.back() + 1));
  }

  // Degrees have one embedding table, which an edge's two ends share.
  if (columns.degrees) {
    sizes = {std::min(kHighestDegree + 1, std::ranges::max(sizes))};
    lowest = {0};
  }

  // Options that the config or a trained model has set keep their values, so the data must fit them.
  if (std::ranges::max(options_.sizes.settle(sizes)) > kMostLabelValues) {
    throw InputError("a column of {} labels spans over {} values; renumber them, or give them as attributes", noun_,
                     kMostLabelValues);
  }
  if (options_.lowest.settle(lowest).size() != options_.sizes->size()) {
    options_.lowest.refuse("give one number for each of `sizes`");
  }

  const bool degrees = options_.degrees.settle(columns.degrees);
  columns_ = {.labels = degrees ? columns.labels : std::ssize(*options_.sizes),
              .attributes = options_.attributes.settle(columns.attributes),
              .degrees = degrees};
  if (columns != columns_) {
    throw InputError("each {} has {}, but the model takes {}", noun_, in_words(columns), in_words(columns_));
  }
}

void FeatureTable::check(const Graph& graph) const {
  if (columns_.degrees) return;  // Any degree has an embedding.

  const std::vector<int32_t>& labels = (graph.*side_).labels;
  for (size_t i = 0; i < labels.size(); ++i) {
    const size_t column = i % columns_.labels;
    const int64_t low = (*options_.lowest)[column];
    const int64_t high = low + (*options_.sizes)[column] - 1;
    if (labels[i] < low || labels[i] > high) {
      throw InputError("it has the {} label {}, and the model knows {} to {}", noun_, labels[i], low, high);
    }
  }
}

void FeatureTable::add(const Graph& graph) {
  std::ranges::copy((graph.*side_).labels, std::back_inserter(added_.labels));
  std::ranges::copy((graph.*side_).attributes, std::back_inserter(added_.attributes));
  starts_.push_back(added_.labels.size());
}

int64_t FeatureTable::number_of(size_t index) const {
  const auto column = static_cast<ptrdiff_t>(index % columns_.labels);
  const int64_t earlier_values = std::accumulate(options_.sizes->begin(), options_.sizes->begin() + column, int64_t{0});
  return earlier_values + added_.labels[index] - (*options_.lowest)[column];
}

void FeatureTable::note_seen(const SampleIds& places) {
  std::set<int64_t> seen;
  if (options_.seen) seen.insert(options_.seen->begin(), options_.seen->end());  // The run may go on from another.

  if (!columns_.degrees) {
    for (const int64_t place : places) {
      for (size_t i = starts_[place]; i < starts_[place + 1]; ++i) seen.insert(number_of(i));
    }
  }
  options_.seen.replace({seen.begin(), seen.end()});
}

std::optional<std::pair<size_t, int32_t>> FeatureTable::find_unseen(int64_t place) const {
  if (!options_.seen || columns_.degrees) return std::nullopt;

  for (size_t i = starts_[place]; i < starts_[place + 1]; ++i) {
    if (std::ranges::binary_search(*options_.seen, number_of(i))) continue;
    return std::pair(i % columns_.labels, added_.labels[i]);
  }
  return std::nullopt;
}

void FeatureTable::finish(at::Device device) {
  // There is always at least one row, for padding to copy.
  const int64_t rows = std::max<int64_t>(1, std::ssize(added_.labels) / columns_.labels);
  added_.labels.resize(rows * columns_.labels);
  added_.attributes.resize(rows * columns_.attributes);
  labels_ = at::tensor(added_.labels).view({rows, columns_.labels}).to(device);
  if (columns_.degrees) labels_.clamp_max_(options_.sizes->at(0) - 1);
  attributes_ = at::tensor(added_.attributes).view({rows, columns_.attributes}).to(device);
  added_ = {};

  // Lay the one-hot columns of all labels side by side. A label's value plus its `column_of_zero` is its column.
  std::vector<int64_t> column_of_zero;
  std::vector<int32_t> value_of_column;
  for (int32_t label = 0; label < std::ssize(*options_.sizes); ++label) {
    column_of_zero.push_back(std::ssize(value_of_column) - options_.lowest->at(label));
    for (int32_t value = 0; value < options_.sizes->at(label); ++value) {
      value_of_column.push_back(static_cast<int32_t>(options_.lowest->at(label)) + value);
    }
  }
  value_of_column_ = at::tensor(value_of_column).to(device);
  if (columns_.degrees) return;

  // Replace each label by its one-hot column. A row that exists only for padding gets any valid column.
  labels_ = (labels_ + at::tensor(column_of_zero).to(device)).clamp_(0, value_of_column_.numel() - 1).to(at::kInt);
}

Tensor FeatureTable::gather(const Tensor& origin) const {
  const Tensor rows = origin.clamp_min(0);
  const Tensor labels = labels_.index_select(0, rows);

  Tensor one_hot;
  if (columns_.degrees) {
    // An edge gets the mean of the one-hot degrees of its two ends.
    one_hot = (labels.unsqueeze(2) == value_of_column_).to(at::kFloat).mean(1);
  } else {
    one_hot = labels.new_zeros({rows.size(0), value_of_column_.numel()}, at::kFloat).scatter_(1, labels, /*value=*/1);
  }
  return columns_.attributes > 0 ? at::cat({one_hot, attributes_.index_select(0, rows)}, 1) : one_hot;
}

}  // namespace lockstep::graph
