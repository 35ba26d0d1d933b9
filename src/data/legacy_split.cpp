// Reconstructs the split of a run of storage format 1. Such a run stored only the size and the hash of each split and,
// if lockstep had made the splits, the samples' names.
#include <unordered_map>

#include "core/error.h"
#include "core/text.h"
#include "data/catalog.h"
#include "data/splits.h"
#include "formats/csv.h"

namespace lockstep {
namespace {

/// Format 1 knew fewer names for splits. These are the things that it may have done with the samples of a split whose
/// name it did not know.
enum class Fate : uint8_t { kAsNow, kTrainedOn, kIgnored };
constexpr std::array kFates{Fate::kAsNow, Fate::kTrainedOn, Fate::kIgnored};

void apply_fate(Fate fate, Split split, Splits& splits) {
  if (fate == Fate::kAsNow) return;

  if (fate == Fate::kTrainedOn) {
    SampleIds& train = splits[Split::kTrain];
    train.insert(train.end(), splits[split].begin(), splits[split].end());
    std::ranges::sort(train);
  }
  splits[split].clear();
}

/// Lists every way in which format 1 may have read data whose own splits are `given`. The first is `given` itself.
std::vector<Splits> earlier_readings(const std::vector<Sample>& samples, const Splits& given) {
  Splits named = given;  // Without the samples that are in training only because nothing names their split.
  std::erase_if(named[Split::kTrain], [&](int64_t id) { return !samples[id].split; });

  std::vector<Splits> readings;
  for (const Splits& start : {given, named}) {
    for (const Fate of_val : kFates) {
      for (const Fate of_test : kFates) {
        Splits reading = start;
        apply_fate(of_val, Split::kVal, reading);
        apply_fate(of_test, Split::kTest, reading);
        const bool is_new = std::ranges::count(readings, reading.ids, &Splits::ids) == 0;
        if (is_new) readings.push_back(std::move(reading));
      }
    }
  }
  return readings;
}

}  // namespace

std::optional<Splits> Catalog::find_legacy_split(const DataConfig& config, const EarlierSplit& earlier) const {
  if (!earlier.legacy) return std::nullopt;

  for (const Splits& given : earlier_readings(samples_, splits_)) {
    try {
      Cutter cutter(config, samples_, given, /*legacy=*/true);
      cutter.cut();
      if (fingerprint_of(cutter.splits()) == earlier.fingerprint) return cutter.splits();
    } catch (const InputError&) {
      continue;  // The run cannot have had a reading that cannot be cut.
    }
  }
  return splits_in_table(earlier);
}

std::optional<Splits> Catalog::splits_in_table(const EarlierSplit& earlier) const {
  std::unordered_map<std::string, Split> places;  // The key is a sample's name as a CSV row of one cell.
  for (const std::string& line : split_words(earlier.table, "\n")) {
    for (const Split split : kSplits) {
      if (!line.ends_with(fmt::format(",{}", name_of(split)))) continue;
      places.emplace(line.substr(0, line.rfind(',')) + "\n", split);
    }
  }

  Splits found;
  SampleIds ids = splits_.all();
  std::ranges::sort(ids);
  for (const int64_t id : ids) {
    const auto place = places.find(csv_row({name(id)}));
    if (place != places.end()) {
      found[place->second].push_back(id);
    } else if (earlier.use == EarlierSplit::Use::kResume) {
      return std::nullopt;
    }
  }
  return found.all().empty() ? std::nullopt : std::optional(found);
}

void Catalog::split_as_legacy(const DataConfig& config, const EarlierSplit& earlier) {
  const bool scoring = earlier.use == EarlierSplit::Use::kScore;
  Cutter cutter(config, samples_, splits_, /*legacy=*/true);
  if (const auto found = find_legacy_split(config, earlier)) {
    splits_ = *found;
  } else if (scoring && cutter.cuts()) {
    throw InputError(
        "the data has changed since this model was trained, and the splits.csv of its run does not say which samples "
        "were held out. Name data that it has not seen with --data");
  } else {
    cutter.cut();
    splits_ = cutter.splits();  // A resume is refused later, with a list of what has changed.
  }

  known_ = KnownSamples::of(samples_, splits_, {});
  known_.groups.clear();  // Such a run may have the same group in several splits.
  if (scoring) {
    guard_.remove_trained(known_, splits_[Split::kVal], "the val split", /*in_a_run=*/false);
    guard_.remove_trained(known_, splits_[Split::kTest], "the test split", /*in_a_run=*/false);
  }
  describe(cutter.kind());
}

}  // namespace lockstep
