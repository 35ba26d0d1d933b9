// Finds again the split of a run of storage format 1. Such a run stored only the size and the hash of each split and,
// if lockstep had cut them, the samples' names.
#include <unordered_map>

#include "core/text.h"
#include "data/catalog.h"
#include "data/splits.h"
#include "formats/csv.h"

namespace lockstep {
namespace {

/// What format 1 may have done with samples whose file or folder has a name that it did not know as a split's.
enum class Fate : uint8_t { kAsNow, kTrainedOn, kIgnored };
constexpr std::array kFates{Fate::kAsNow, Fate::kTrainedOn, Fate::kIgnored};

void apply_fate(Fate fate, Split split, Splits& splits) {
  if (fate == Fate::kAsNow) return;
  const SampleIds moved = std::exchange(splits[split], {});
  if (fate == Fate::kIgnored) return;
  SampleIds& train = splits[Split::kTrain];
  train.insert(train.end(), moved.begin(), moved.end());
  std::ranges::sort(train);
}

/// All the splits that format 1 may have seen in data in which we see `given`. The first is `given`.
std::vector<Splits> earlier_readings(const std::vector<Sample>& samples, const Splits& given) {
  Splits named = given;
  std::erase_if(named[Split::kTrain], [&](int64_t id) { return !samples[id].split; });

  std::vector<Splits> readings;
  for (const Splits& start : {given, named}) {
    for (const Fate of_val : kFates) {
      for (const Fate of_test : kFates) {
        Splits reading = start;
        apply_fate(of_val, Split::kVal, reading);
        apply_fate(of_test, Split::kTest, reading);
        if (std::ranges::count(readings, reading.ids, &Splits::ids) == 0) readings.push_back(std::move(reading));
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
  std::unordered_map<std::string, Split> places;
  for (const std::string& line : split_words(earlier.table, "\n")) {
    for (const Split split : kSplits) {
      if (line.ends_with(fmt::format(",{}", name_of(split))))
        places.emplace(line.substr(0, line.rfind(',')) + "\n", split);
    }
  }

  Splits found;
  SampleIds ids = splits_.all();
  std::ranges::sort(ids);
  for (const int64_t id : ids) {
    const auto place = places.find(csv_row({name(id)}));
    if (place != places.end()) found[place->second].push_back(id);
    if (place == places.end() && earlier.use == EarlierSplit::Use::kResume) return std::nullopt;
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
  for (const Split split : {Split::kVal, Split::kTest}) {
    if (scoring) guard_.remove_trained(known_, splits_[split], fmt::format("the {} split", name_of(split)), false);
  }
  describe(cutter.kind());
}

}  // namespace lockstep
