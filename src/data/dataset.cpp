#include "data/dataset.h"

#include <map>

#include "core/text.h"

namespace lockstep {

const char* name_of(Split split) { return std::array{"train", "val", "test"}.at(static_cast<size_t>(split)); }

std::optional<Split> split_named(std::string_view word) {
  static const std::map<std::string, Split> kNames{
      {"train", Split::kTrain},    {"training", Split::kTrain}, {"val", Split::kVal},      {"valid", Split::kVal},
      {"validation", Split::kVal}, {"test", Split::kTest},      {"testing", Split::kTest}, {"t10k", Split::kTest}};
  const auto found = kNames.find(lowercase(word));
  return found == kNames.end() ? std::nullopt : std::optional(found->second);
}

SampleIds Splits::all() const {
  SampleIds result;
  for (const SampleIds& part : ids) result.insert(result.end(), part.begin(), part.end());
  return result;
}

}  // namespace lockstep
