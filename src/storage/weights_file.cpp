#include "storage/weights_file.h"

#include <charconv>

#include "core/config/value.h"
#include "core/error.h"
#include "core/hash.h"
#include "formats/safetensors.h"
#include "storage/format.h"
#include "storage/migration.h"

namespace lockstep {
namespace {

/// The most identities of samples that a weights file lists, since other readers of safetensors limit the size of the
/// metadata. The identities of a larger set are only in the run folder.
constexpr size_t kMostKnownSamples = 2'000'000;
constexpr size_t kDigits = 16;  // The hexadecimal digits of one identity.

constexpr std::array kKnownKeys{std::pair("lockstep.samples.trained", &KnownSamples::trained),
                                std::pair("lockstep.samples.val", &KnownSamples::val),
                                std::pair("lockstep.samples.test", &KnownSamples::test)};

std::string identities_as_text(const std::vector<uint64_t>& identities) {
  std::string text;
  for (const uint64_t identity : identities) text += to_hex(identity);
  return text;
}

std::vector<uint64_t> identities_in(const std::string& text) {
  std::vector<uint64_t> identities(text.size() / kDigits);
  for (size_t i = 0; i < identities.size(); ++i) {
    std::from_chars(&text[i * kDigits], &text[(i + 1) * kDigits], identities[i], /*base=*/16);
  }
  return identities;
}

/// The keys that a weights file leaves out of its config, in addition to those that hold paths.
constexpr std::array kPrivateKeys{"model.pretrained", "track", "settled"};

/// Paths are stored in full, so they begin with a slash.
bool holds_paths(const Json& value) {
  if (value.is_array()) return !value.empty() && holds_paths(value[0]);
  return value.is_string() && value.get<std::string>().starts_with('/');
}

/// Copies into `section` the paths that it lacks and `whole` has, at any depth.
void restore_paths(Json& section, const Json& whole) {
  for (const auto& [name, value] : whole.items()) {
    if (!section.contains(name)) {
      if (holds_paths(value)) section[name] = value;
    } else if (value.is_object() && section[name].is_object()) {
      restore_paths(section[name], value);
    }
  }
}

Json without_private_keys(const RunIdentity& run) {
  if (run.path_keys.empty()) throw std::logic_error("weights are written without knowing which keys are paths");
  std::vector<std::string> keys = run.path_keys;
  keys.insert(keys.end(), kPrivateKeys.begin(), kPrivateKeys.end());

  Json config = run.config;
  for (const std::string& key : keys) {
    const Json::json_pointer place = pointer_to(key);
    if (config.contains(place)) config[place.parent_pointer()].erase(place.back());
  }
  return config;
}

}  // namespace

std::map<std::string, std::string> known_samples_as_text(const KnownSamples& known) {
  std::map<std::string, std::string> entries;
  if (known.size() > kMostKnownSamples) return entries;
  for (const auto& [key, member] : kKnownKeys) entries[key] = identities_as_text(known.*member);
  return entries;
}

KnownSamples known_samples_in(const std::map<std::string, std::string>& entries) {
  KnownSamples known;
  for (const auto& [key, member] : kKnownKeys) {
    if (entries.contains(key)) known.*member = identities_in(entries.at(key));
  }
  return known;
}

void restore_private_keys(Json& config, const Json& whole) {
  for (const char* key : kPrivateKeys) {
    const Json::json_pointer place = pointer_to(key);
    if (whole.contains(place) && !config.contains(place)) config[place] = whole.at(place);
  }
  restore_paths(config, whole);
}

WeightsFile WeightsFile::read(const fs::path& path) { return from(read_safetensors(path), path); }

WeightsFile WeightsFile::from(Safetensors contents, const fs::path& path) try {
  auto& [tensors, metadata] = contents;
  if (!metadata.contains("lockstep.format")) {
    throw InputError("{} was not written by lockstep, so it does not say what model it is", path.string());
  }
  const int64_t format = parse_json(metadata["lockstep.format"]);
  require_known_format(format, path.string());

  WeightsFile file{std::move(tensors), metadata["lockstep.weights"]};
  file.step = parse_json(metadata["lockstep.step"]);
  file.run.config = migrated_config(parse_json(metadata["lockstep.config"]), format);
  file.run.data = parse_json(metadata["lockstep.data"]);
  file.run.device = metadata["lockstep.device"];
  file.run.legacy = format == 1 || metadata["lockstep.legacy"] == "true";
  file.run.known = std::make_shared<KnownSamples>(known_samples_in(metadata));
  return file;
} catch (const Json::exception&) {
  throw InputError("cannot read {}: its metadata is damaged", path.string());
}

std::string WeightsFile::encode() const {
  Safetensors contents{tensors,
                       {{"format", "pt"},
                        {"lockstep.format", std::to_string(kStorageFormat)},
                        {"lockstep.weights", kind},
                        {"lockstep.step", std::to_string(step)},
                        {"lockstep.config", to_text(without_private_keys(run))},
                        {"lockstep.data", to_text(run.data)},
                        {"lockstep.device", run.device},
                        {"lockstep.legacy", fmt::to_string(run.legacy)}}};
  contents.metadata.merge(known_samples_as_text(*run.known));
  return encode_safetensors(contents);
}

}  // namespace lockstep
