#include "storage/checkpoint.h"

#include <algorithm>

#include "core/console.h"
#include "core/hash.h"
#include "core/text.h"
#include "core/version.h"
#include "formats/safetensors.h"
#include "storage/format.h"
#include "storage/run_folder.h"

namespace lockstep {

fs::path checkpoint_path(const fs::path& run_folder, int64_t step) {
  return run_folder / "checkpoints" / fmt::format("step-{}", step);
}

std::vector<int64_t> checkpoint_steps(const fs::path& run_folder) {
  std::vector<int64_t> steps;
  if (!fs::is_directory(run_folder / "checkpoints")) return steps;

  for (const auto& entry : fs::directory_iterator(run_folder / "checkpoints")) {
    const std::string name = entry.path().filename().string();
    const auto step = parse_number<int64_t>(name.substr(name.find('-') + 1));
    if (step && entry.path() == checkpoint_path(run_folder, *step)) steps.push_back(*step);
  }

  std::ranges::sort(steps, std::greater());
  return steps;
}

WeightsFile Checkpoint::best_file() const {
  return progress.best ? WeightsFile{best, progress.best->weights, progress.best->step, run} : model_file();
}

void Checkpoint::write(const fs::path& run_folder) const {
  const fs::path folder = checkpoint_path(run_folder, progress.step);
  fs::create_directories(folder.parent_path());

  publish(folder, [&](const fs::path& partial) {
    fs::create_directory(partial);
    Json manifest = {{"format", kStorageFormat},
                     {"lockstep", version()},
                     {"run", owner},
                     {"data", run.data},
                     {"config", run.config}};
    const auto add = [&](const char* name, const std::string& bytes) {
      write_file(partial / name, bytes);
      manifest["xxh3"][name] = to_hex(hash_bytes(bytes));
    };

    add("progress.json", to_text(progress.to_json(), 2));
    add("model.safetensors", model_file().encode());
    add("state.safetensors", encode_safetensors({state}));
    if (!average.empty()) add("ema.safetensors", WeightsFile{average, "ema", progress.step, run}.encode());
    if (progress.best) add("best.safetensors", best_file().encode());
    for (const KeptWeights& kept : progress.k_best) link_file(run_folder / kept.file(), partial / kept.file());

    write_file(partial / kManifestName, to_text(manifest, 2));
  });
}

Checkpoint Checkpoint::read(const fs::path& folder) try {
  const Json manifest = Json::parse(read_file(folder / kManifestName));
  require_known_format(manifest.at("format"), folder.string());

  const Json& hashes = manifest.at("xxh3");
  for (const auto& [name, hash] : hashes.items()) {
    if (hash != to_hex(hash_bytes(read_file(folder / name)))) {
      throw InputError("{} is damaged: its checksum does not match", (folder / name).string());
    }
  }

  const std::string owner = manifest.at("format") == 1 ? "" : manifest.at("run");
  WeightsFile model = WeightsFile::read(folder / "model.safetensors");
  Progress progress = Progress::from_json(Json::parse(read_file(folder / "progress.json")), manifest.at("format"));

  // The k best weights are not in the manifest. Each file has a checksum of its own, which reading it verifies.
  for (const KeptWeights& kept : progress.k_best) WeightsFile::read(folder / kept.file());

  const auto weights_if_present = [&](const char* name) {
    return hashes.contains(name) ? WeightsFile::read(folder / name).tensors : TensorMap{};
  };
  return {.run = std::move(model.run),
          .progress = std::move(progress),
          .model = std::move(model.tensors),
          .average = weights_if_present("ema.safetensors"),
          .best = weights_if_present("best.safetensors"),
          .state = read_safetensors(folder / "state.safetensors").tensors,
          .owner = owner};
} catch (const Json::exception&) {
  throw InputError("{} is damaged", (folder / kManifestName).string());
}

std::optional<Checkpoint> read_newest_checkpoint(const fs::path& run_folder) {
  const std::vector<int64_t> steps = checkpoint_steps(run_folder);
  const auto record = RunRecord::read(run_folder);
  for (const int64_t step : steps) {
    try {
      Checkpoint checkpoint = Checkpoint::read(checkpoint_path(run_folder, step));
      if (record && !record->owns(checkpoint)) throw InputError("another run wrote it");
      return checkpoint;
    } catch (const NewerFormatError&) {
      throw;
    } catch (const InputError& damage) {
      warn("passing over the checkpoint of step {}: {}", step, damage.what());
    }
  }

  if (steps.empty()) return std::nullopt;
  throw InputError("every checkpoint in {} is damaged or another run's; restore one, or start again with --overwrite",
                   run_folder.string());
}

}  // namespace lockstep
