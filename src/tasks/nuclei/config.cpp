#include "tasks/nuclei/config.h"

#include "core/text.h"
#include "core/threads.h"
#include "data/class_names.h"
#include "data/images/pixels.h"
#include "tasks/nuclei/data/tile_set.h"
#include "tasks/nuclei/predict/input_set.h"
#include "tasks/nuclei/scoring/metrics.h"
#include "tasks/nuclei/segmenter.h"

namespace lockstep::nuclei {

namespace {

/// From a types.npy in the same folder or, as in PanNuke, in the same one under images/. Otherwise there is one tissue.
Tensor tissues_beside(const fs::path& truth, int64_t tiles) {
  const fs::path folder = fs::absolute(truth).parent_path();
  for (const fs::path& path : {folder / "types.npy", folder / "../../images" / folder.filename() / "types.npy"}) {
    if (!fs::exists(path)) continue;
    const auto names = naming(path.string(), [&] { return parse_npy(read_file(path)).texts; });
    if (std::ssize(names) != tiles)
      throw InputError("{} should name the tissue of each of {} tiles", path.string(), tiles);
    std::vector<int64_t> numbers(tiles);
    std::ranges::transform(names, numbers.begin(),
                           [&](const std::string& name) { return std::ranges::find(names, name) - names.begin(); });
    return at::tensor(numbers);
  }
  return at::zeros(tiles);
}

}  // namespace

TilesConfig::TilesConfig(const Scope& scope) : Section(scope) {
  if (tile_size && *tile_size % HoverNext::kStride != 0) scope["tile_size"].complain("it must be a multiple of 32");
  check_class_names(scope["classes"], classes, 1);
  check_channel_counts(scope, mean, std);
}

Tensor TilesConfig::normalise(const Tensor& images) const {
  std::vector<Tensor> channels = images.unbind(1);
  for (size_t c = 0; c < channels.size(); ++c)
    channels[c] = (channels[c] - mean->at(c % mean->size())) / std->at(c % std->size());
  return at::stack(channels, 3).permute({0, 3, 1, 2});
}

Config::Config(const Scope& root) : TaskConfig(root) {
  if (predict.tile_size % HoverNext::kStride != 0) predict.scope()["tile_size"].complain("it must be a multiple of 32");
  if (predict.overlap % 8 != 0 || 2 * predict.overlap > predict.tile_size)
    predict.scope()["overlap"].complain("it must be a multiple of 8, and at most half a tile");
  if (predict.region_tiles % 2 != 0 || predict.region_tiles * predict.tile_size > 1 << 14)
    predict.scope()["region_tiles"].complain("it must be even, and span at most 16,384 pixels");
}

Json Config::defaults() const {
  return {{"optimizer", {{"name", "adamw"}, {"lr", 1e-4}, {"weight_decay", 1e-4}}},
          {"train", {{"duration", "200 epochs"}, {"batch_size", 24}, {"clip_norm", 2}}},
          {"eval", {{"every", "5 epochs"}, {"batch_size", 16}}}};
}

void Config::adopt(const Pretrained& weights) {
  model.backbone->adopt(weights.tensors);
  // HoVer-NeXt's own checkpoints say nothing, and take pixels as they are.
  if (weights.description.empty() && weights.tensors.contains("heads.0.0.weight")) return;
  data.mean.settle(weights.mean);
  data.std.settle(weights.deviation);
}

std::unique_ptr<Dataset> Config::make_dataset(const DataRequest& request) {
  std::tie(device, seed, workers) = std::tuple(request.device, request.seed, request.workers);
  shared = &request.config;
  data.mean.settle({0});
  data.std.settle({1});
  if (request.labelled) {
    auto made = std::make_unique<TileSet>(*this, request);
    tiles = made.get();
    return made;
  }
  auto made = std::make_unique<InputSet>(*this);
  inputs = made.get();
  return made;
}

std::vector<Metric> Config::metrics() const { return nuclei_metrics(); }

Json Config::score_files(const Scope& root, const fs::path& truth_path, const fs::path& predictions_path) const {
  const TilesConfig options(root["data"]);
  const MatchingConfig matcher(root["eval"]);
  root.ledger().check();
  const auto open = [](const fs::path& path) {
    return naming(path.string(), [&] {
      NpyRows rows(File::on_disk(path, path.string()));
      if (rows.shape().size() == 4 && (rows.shape()[3] == 2 || rows.shape()[3] == 6)) return rows;
      throw InputError("it is {}, where [tiles, height, width, 2] of ids and classes is needed", rows.shape());
    });
  };
  const NpyRows truth = open(truth_path), found = open(predictions_path);
  if (!std::equal(truth.shape().begin(), truth.shape().begin() + 3, found.shape().begin()))
    throw InputError("the truth is {}, but the predictions are {}", truth.shape(), found.shape());
  const auto read = [](const NpyRows& rows, int64_t i) {
    return naming(fmt::format("{}[{}]", rows.file().name, i), [&] { return labelling_of(rows[i]); });
  };
  std::vector<std::string> classes = options.classes ? *options.classes : std::vector<std::string>{"1"};
  for (int64_t i = 0; i < truth.shape()[0]; ++i) {
    const auto most = static_cast<size_t>(
        std::max(std::ranges::max(read(truth, i).classes.values), std::ranges::max(read(found, i).classes.values)));
    if (options.classes && most > classes.size())
      options.classes.refuse(fmt::format("tile {} has the class {}", i, most));
    while (classes.size() < most) classes.push_back(std::to_string(classes.size() + 1));
  }
  std::vector<Tensor> tallies(truth.shape()[0]);
  parallel_each(std::ssize(tallies), usable_cores(), [&](int64_t i) {
    tallies[i] = tally(read(truth, i), read(found, i), static_cast<int32_t>(classes.size()), matcher);
  });
  return {{"samples", tallies.size()},
          {"metrics", score_tallies(at::stack(tallies), tissues_beside(truth_path, std::ssize(tallies)), classes)}};
}

std::unique_ptr<Task> Config::make_task() {
  const auto check = [&](const char* key, size_t count) {
    if (count != 1 && count != data.classes->size())
      postprocess.scope()[key].refuse(
          fmt::format("give one number, or one for each of the {} classes", data.classes->size()));
  };
  check("foreground", postprocess.foreground ? postprocess.foreground->size() : 1);
  check("marker", postprocess.marker ? postprocess.marker->size() : 1);
  check("min_area", postprocess.min_area.size());
  check("max_area", postprocess.max_area.size());
  loss.own.open(1 + std::ssize(*data.classes), /*labels=*/true, /*pixels=*/true);
  return std::make_unique<Segmenter>(*this);
}

}  // namespace lockstep::nuclei
