#include "data/duplicates.h"

#include <unordered_map>

#include "core/console.h"
#include "core/text.h"
#include "data/near_copies/near_copies.h"

namespace lockstep {
namespace {

/// A sample, or all the tiles of one image.
struct ListedImage {
  int64_t id;  ///< Of its first sample.
  std::string name;
  std::string split;  ///< Or its fold. Empty if it was left out of the splits.
  std::string label;
  uint64_t hash = 0;  ///< Of its pixels and labels.
};

std::unordered_map<int64_t, std::string> name_splits(const Splits& splits) {
  std::unordered_map<int64_t, std::string> names;
  for (const Split split : kSplits) {
    for (const int64_t id : splits[split]) names[id] = name_of(split);
  }
  for (size_t fold = 0; fold < splits.folds.size(); ++fold) {
    for (const int64_t id : splits.folds[fold]) names[id] = fmt::format("fold {}", fold);
  }
  return names;
}

/// Those that are in a split come first.
std::vector<ListedImage> list_whole_images(const Dataset& dataset, const Catalog& catalog) {
  std::unordered_map<int64_t, std::string> split_of = name_splits(catalog.splits());
  std::vector<ListedImage> images;
  std::unordered_map<std::string, size_t> place_of_source;

  for (const int64_t id : catalog.usable()) {
    const std::string& source = catalog.sample(id).source;
    const size_t place =
        source.empty() ? images.size() : place_of_source.try_emplace(source, images.size()).first->second;
    if (place == images.size()) {
      images.push_back({.id = id,
                        .name = source.empty() ? catalog.name(id) : source,
                        .split = split_of[id],
                        .label = dataset.label_in_words(id)});
    }
    images[place].hash += catalog.hash(id);
  }

  std::ranges::stable_partition(images, [](const ListedImage& image) { return !image.split.empty(); });
  return images;
}

Json describe_pair(const ListedImage& first, const ListedImage& second, double similarity) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"samples", Json::array({first.name, second.name})},
          {"splits", Json::array({or_null(first.split), or_null(second.split)})},
          {"labels", Json::array({or_null(first.label), or_null(second.label)})},
          {"similarity", similarity}};
}

/// A line for each of the first pairs, with each image's entry under `shown`.
std::string list_pairs(const Json& pairs, const char* shown) {
  constexpr size_t kMostLines = 10;
  std::string lines;
  for (size_t i = 0; i < std::min(kMostLines, pairs.size()); ++i) {
    const auto image = [&](size_t k) {
      const Json& fact = pairs[i].at(shown)[k];
      return text_of(pairs[i].at("samples")[k]) + (fact.is_null() ? "" : " (" + text_of(fact) + ")");
    };
    lines += fmt::format("\n  {} and {}", image(0), image(1));
  }

  if (pairs.size() > kMostLines) lines += fmt::format("\n  and {} more, which --json lists", pairs.size() - kMostLines);
  return lines;
}

class DuplicateFinder {
 public:
  DuplicateFinder(const Dataset& dataset, const Catalog& catalog) : dataset_(dataset) {
    std::unordered_map<uint64_t, size_t> place_of_identity;
    for (ListedImage& image : list_whole_images(dataset, catalog)) {
      const auto [entry, is_new] = place_of_identity.try_emplace(catalog.sample(image.id).identity, distinct_.size());
      if (is_new) {
        distinct_.push_back(std::move(image));
      } else {
        add_exact_copy(distinct_[entry->second], image);
      }
    }
  }

  void add_near_copies(int64_t threads) {
    const near_copies::Search search{
        .count = std::ssize(distinct_),
        .read = [this](int64_t i) { return dataset_.whole_image(distinct_[i].id); },
        .matters = [this](int64_t a, int64_t b) { return cross_splits(a, b) || have_two_labels(a, b); },
        .threads = threads};

    std::vector<near_copies::Pair> pairs = near_copies::find(search);
    std::ranges::stable_sort(pairs, std::greater(), &near_copies::Pair::similarity);
    for (const auto& [a, b, similarity] : pairs) {
      const Json pair = describe_pair(distinct_[a], distinct_[b], similarity);
      if (cross_splits(a, b)) across_splits.push_back(pair);
      if (have_two_labels(a, b)) with_two_labels.push_back(pair);
    }
  }

  Json across_splits = Json::array();
  Json with_two_labels = Json::array();

 private:
  /// Boxes and masks have no words, so their hashes are compared.
  void add_exact_copy(const ListedImage& original, const ListedImage& copy) {
    const bool differ = original.label.empty() ? original.hash != copy.hash : original.label != copy.label;
    if (differ && dataset_.whole_image(copy.id).defined())
      with_two_labels.push_back(describe_pair(original, copy, /*similarity=*/1));
  }

  [[nodiscard]] bool cross_splits(int64_t a, int64_t b) const {
    const std::string& first = distinct_[a].split;
    const std::string& second = distinct_[b].split;
    return !first.empty() && !second.empty() && first != second;
  }

  [[nodiscard]] bool have_two_labels(int64_t a, int64_t b) const { return distinct_[a].label != distinct_[b].label; }

  const Dataset& dataset_;
  std::vector<ListedImage> distinct_;  // One of each set of exact copies.
};

}  // namespace

Json find_duplicates(const Dataset& dataset, const Catalog& catalog, int64_t threads) {
  DuplicateFinder found(dataset, catalog);
  found.add_near_copies(threads);

  if (!found.across_splits.empty()) {
    warn("{} in different splits, which makes the scores too good. Remove one of each, or put both in one group:{}",
         counted(std::ssize(found.across_splits), "pair of near-duplicates lies", "pairs of near-duplicates lie"),
         list_pairs(found.across_splits, "splits"));
  }
  if (!found.with_two_labels.empty()) {
    warn("{} in the data twice, with different labels:{}",
         counted(std::ssize(found.with_two_labels), "image is", "images are"),
         list_pairs(found.with_two_labels, "labels"));
  }
  return {{"across_splits", found.across_splits}, {"with_two_labels", found.with_two_labels}};
}

}  // namespace lockstep
