#include "storage/run_of_weights.h"

#include "core/config/value.h"
#include "core/console.h"
#include "storage/checkpoint.h"
#include "storage/own_modules.h"
#include "storage/run_folder.h"

namespace lockstep {
namespace {

constexpr std::array kKnownTensors{std::pair("trained", &KnownSamples::trained), std::pair("val", &KnownSamples::val),
                                   std::pair("test", &KnownSamples::test), std::pair("groups", &KnownSamples::groups)};

/// The folder at or above `place` whose file `marker` describes `run`, and that file's contents.
std::optional<std::pair<fs::path, Json>> find_above(const RunIdentity& run, const fs::path& place, const char* marker) {
  constexpr int kDeepest = 4;  // As in RUN/checkpoints/step-N/k-best/FILE.
  fs::path folder = fs::weakly_canonical(fs::absolute(place));
  for (int up = 0; up <= kDeepest; ++up, folder = folder.parent_path()) {
    if (!fs::is_regular_file(folder / marker)) continue;
    const Json contents = Json::parse(read_file(folder / marker), nullptr, /*allow_exceptions=*/false);
    if (contents.contains("config") && contents.value("data", Json()) == run.data) return std::pair(folder, contents);
  }
  return std::nullopt;
}

KnownSamples read_known_samples(const fs::path& path) try {
  const TensorMap tensors = read_safetensors(path).tensors;
  KnownSamples known;
  for (const auto& [name, member] : kKnownTensors) {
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
  if (found) restore_private_keys(run.config, found->second.at("config"));
  run.config = with_kept_modules(run.config, place);

  if (!folder || !fs::exists(folder->first / kKnownSamplesName)) return;
  if (KnownSamples known = read_known_samples(folder->first / kKnownSamplesName); !known.empty())
    run.known = std::make_shared<KnownSamples>(std::move(known));
}

EarlierSplit earlier_split(const RunIdentity& run, const fs::path& place, EarlierSplit::Use use) {
  EarlierSplit earlier{use, *run.known, run.legacy, run.data};
  if (const auto folder = run.legacy ? find_above(run, place, kRecordName) : std::nullopt;
      folder && fs::exists(folder->first / "splits.csv"))
    earlier.table = read_file(folder->first / "splits.csv");
  return earlier;
}

EarlierSplit inherited_split(const RunIdentity& run, const fs::path& place, const Json& config) {
  EarlierSplit earlier = earlier_split(run, place, EarlierSplit::Use::kInherit);
  const auto differs = [&](const char* key) {
    return to_text(run.config.value(pointer_to(key), Json())) != to_text(config.value(pointer_to(key), Json()));
  };
  if (differs("data.path")) earlier.table.clear();  // The same names may stand for other samples.
  if (config.at("data").at("folds").is_number() && (differs("data.folds") || differs("data.fold")))
    earlier.known.val.clear();
  return earlier;
}

std::string encode_known_samples(const KnownSamples& known) {
  TensorMap tensors;
  for (const auto& [name, member] : kKnownTensors)
    tensors[name] = at::tensor(std::vector<int64_t>((known.*member).begin(), (known.*member).end()), at::kLong);
  return encode_safetensors({tensors});
}

}  // namespace lockstep
