#include "storage/run_of_weights.h"

#include "core/config/value.h"
#include "core/console.h"
#include "storage/checkpoint.h"
#include "storage/own_modules.h"
#include "storage/run_folder.h"

namespace lockstep {
namespace {

constexpr std::array kKnownTensors{std::pair("trained", &KnownSamples::trained), std::pair("val", &KnownSamples::val),
                                   std::pair("test", &KnownSamples::test),
                                   std::pair("set_aside", &KnownSamples::set_aside),
                                   std::pair("groups", &KnownSamples::groups)};

/// A run folder or a checkpoint.
struct MarkedFolder {
  fs::path path;
  Json marker;  ///< The contents of its run.json or manifest.json.
};

/// The nearest folder at or above `place` whose file `marker` describes `run`.
std::optional<MarkedFolder> find_above(const RunIdentity& run, const fs::path& place, const char* marker) {
  constexpr int kDeepest = 4;  // As in RUN/checkpoints/step-N/k-best/FILE.
  fs::path folder = fs::weakly_canonical(fs::absolute(place));
  for (int up = 0; up <= kDeepest; ++up, folder = folder.parent_path()) {
    if (!fs::is_regular_file(folder / marker)) continue;
    const Json contents = Json::parse(read_file(folder / marker), nullptr, /*allow_exceptions=*/false);
    if (contents.contains("config") && contents.value("data", Json()) == run.data) {
      return MarkedFolder{.path = folder, .marker = contents};
    }
  }
  return std::nullopt;
}

KnownSamples read_known_samples(const fs::path& path) try {
  const TensorMap tensors = read_safetensors(path).tensors;
  KnownSamples known;
  for (const auto& [name, member] : kKnownTensors) {
    if (!tensors.contains(name)) continue;
    const Tensor& stored = tensors.at(name);
    (known.*member).assign(stored.const_data_ptr<int64_t>(), stored.const_data_ptr<int64_t>() + stored.numel());
  }
  return known;
} catch (const InputError& damage) {
  warn("{}; the splits are worked out again", damage.what());
  return {};
}

}  // namespace

void complete_from_run_folder(RunIdentity& run, const fs::path& place) {
  const auto folder = find_above(run, place, kRecordName);
  const auto found = folder ? folder : find_above(run, place, kManifestName);
  if (found) restore_private_keys(run.config, found->marker.at("config"));
  run.config = with_kept_modules(run.config, place);

  if (!folder || !fs::exists(folder->path / kKnownSamplesName)) return;
  KnownSamples known = read_known_samples(folder->path / kKnownSamplesName);
  if (!known.empty()) run.known = std::make_shared<KnownSamples>(std::move(known));
}

EarlierSplit earlier_split(const RunIdentity& run, const fs::path& place, EarlierSplit::Use use) {
  EarlierSplit earlier{use, *run.known, run.legacy, run.data};
  if (!run.legacy) return earlier;

  const auto folder = find_above(run, place, kRecordName);
  if (folder && fs::exists(folder->path / "splits.csv")) earlier.table = read_file(folder->path / "splits.csv");
  return earlier;
}

EarlierSplit inherited_split(const RunIdentity& run, const fs::path& place, const Json& config) {
  EarlierSplit earlier = earlier_split(run, place, EarlierSplit::Use::kInherit);
  const auto differs = [&](const char* key) {
    return to_text(run.config.value(pointer_to(key), Json())) != to_text(config.value(pointer_to(key), Json()));
  };

  if (differs("data.path")) earlier.table.clear();  // The same names may stand for other samples.

  const bool has_folds = config.at("data").at("folds").is_number();
  if (has_folds && (differs("data.folds") || differs("data.fold"))) earlier.known.val.clear();
  return earlier;
}

std::string encode_known_samples(const KnownSamples& known) {
  TensorMap tensors;
  for (const auto& [name, member] : kKnownTensors) {
    const auto& identities = known.*member;
    tensors[name] = at::tensor(std::vector<int64_t>(identities.begin(), identities.end()), at::kLong);
  }
  return encode_safetensors({tensors});
}

}  // namespace lockstep
