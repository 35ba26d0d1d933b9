#include "support/scratch.h"

#include <cstdlib>

#include "core/random.h"
#include "core/threads.h"
#include "device/cuda.h"
#include "distributed/launcher.h"
#include "formats/arrays.h"
#include "report/picture.h"

namespace lockstep {

Scratch::Scratch() {
  std::string pattern = (fs::temp_directory_path() / "lockstep-test-XXXXXX").string();
  path_ = ::mkdtemp(pattern.data());
}

Scratch::~Scratch() { fs::remove_all(path_); }

std::vector<std::string> Scratch::tiny_classification(std::vector<std::string> more) const {
  std::string images{0, 0, 8, 3, 0, 0, 0, 40, 0, 0, 0, 12, 0, 0, 0, 12}, labels{0, 0, 8, 1, 0, 0, 0, 40};
  Random random(0, Purpose::kOrder);
  for (int i = 0; i < 40 * 12 * 12; ++i) images += static_cast<char>(random.below(256));
  for (int i = 0; i < 40; ++i) labels += static_cast<char>(i % 3);
  fs::create_directory(path_ / "data");
  write_file(path_ / "data/train-images-idx3-ubyte", images);
  write_file(path_ / "data/train-labels-idx1-ubyte", labels);
  if (std::ranges::none_of(more, [](const std::string& key) { return key.starts_with("augment="); }))
    more.emplace_back("augment=[padded_crop, flip]");
  more.insert(more.begin(),
              {"task=classification", "data={path: " + (path_ / "data").string() + ", split: stratified}",
               "model={name: resnet10, width: 8, dropout: 0.2}", "schedule={warmup: 4 steps, duration: 12 steps}",
               "train={duration: 12 steps, batch_size: 10, micro_batch_size: 4, ema_decay: 0.9, deterministic: true}",
               "train.clip_norm=1"});
  return more;
}

std::vector<std::string> Scratch::tiny_multi_label(std::vector<std::string> more) const {
  std::string table = "path,a,b,c\n";
  for (int i = 0; i < 30; ++i) {
    const Tensor pixels = ((at::arange(12 * 12 * 3) + i).square() % 251).to(at::kByte).view({12, 12, 3});
    write_file(path_ / fmt::format("{}.jpg", i), Picture(pixels).jpeg());
    table += fmt::format("{}.jpg,{},{},{}\n", i, i % 2, i % 3 - 1, i % 4 == 0 ? "1" : "");
  }
  write_file(path_ / "labels.csv", table);
  more.insert(more.begin(), {"data.path=" + (path_ / "labels.csv").string(), "eval.metric=loss"});
  return tiny_classification(more);
}

std::vector<std::string> Scratch::tiny_molecules(std::vector<std::string> more) const {
  std::string table = "smiles,active,amount,kind\n";
  for (int i = 0; const char* core : {"c1ccccc1", "C1CC2CCC1C2", "c1ccc2occc2c1", "C1CCNC1", "CO", "C1CC1"}) {
    for (const char* side : {"", "N", "OC", "ClCC", "CC(=O)", "N#CCC", "FC(F)(F)", "[Na+].C"}) {
      ++i;
      table +=
          fmt::format("{}{},{},{},{}\n", side, core, i % 5 == 0 ? "" : std::to_string(i % 2), 0.3 * i, "abc"[i % 3]);
    }
  }
  write_file(path_ / "molecules.csv", table);
  more.insert(more.begin(),
              {"task=graph", "data.path=" + (path_ / "molecules.csv").string(), "data.split=random", "eval.metric=loss",
               "model.width=8", "model.layers=2", "schedule={warmup: 4 steps, duration: 12 steps}",
               "train={duration: 12 steps, batch_size: 8, micro_batch_size: 4, deterministic: true}"});
  return more;
}

std::vector<std::vector<std::string>> Scratch::graph_variants() {
  return {{"model={name: gine, virtual_node: true, residual: true, dropout: 0.2}", "data.targets=active",
           "optimizer.sam=asam"},
          {"model={name: gine, pooling: max, dropout: 0.2}", "data.targets=kind", "train.precision=fp16",
           "optimizer.sam=sam"},
          {"model={name: ptensors, cycle_to_cycle: true, schur: true, dropout: 0.2}", "data.targets=amount", "loss=l1"},
          {"model={name: ptensors, second_order: true, dropout: 0.2}", "data.targets=amount", "train.precision=bf16"}};
}

std::vector<std::string> Scratch::tiny_detection(std::vector<std::string> more) const {
  const auto noise = [](int64_t height, int64_t width) {
    return Picture((at::arange(height * width * 3).square() % 251).to(at::kByte).view({height, width, 3})).jpeg();
  };
  fs::create_directory(path_ / "boxes");
  fs::create_directory(path_ / "logs");
  std::string picks = "depth,dip,azimuth,class\n";
  for (int i = 0; i < 12; ++i) {
    std::string lines;
    for (int k = 0; k < (i + 1) % 4; ++k)
      lines += fmt::format("{} {} {} 0.2 0.3\n", k % 2, 0.2 + 0.05 * i, 0.25 * (k + 1));
    write_file(path_ / fmt::format("boxes/{}.jpg", i), noise(40 + i, 60 - 2 * i));
    write_file(path_ / fmt::format("boxes/{}.txt", i), lines);
    picks += fmt::format("{},{},{},{}\n", 100.05 + 0.03 * i * i, 5 * i, 30 * i, "ab"[i % 2]);
  }
  write_file(path_ / "logs/well.jpg", noise(400, 36));
  write_file(path_ / "logs/well.csv", picks);
  write_file(path_ / "logs/wells.csv", "well,top,step,diameter\nwell,100,0.01,0.2\n");
  const bool logs = std::ranges::any_of(more, [](const std::string& key) { return key.starts_with("data.logs"); });
  more.insert(
      more.begin(),
      {"task=detection", "data={split: none, path: " + (path_ / (logs ? "logs" : "boxes")).string() + "}",
       "model={name: detr, width: 16, heads: 2, encoder_layers: 1, decoder_layers: 2, ffn_width: 16, queries: 5}",
       "schedule={warmup: 4 steps, duration: 8 steps}",
       "train={duration: 8 steps, batch_size: 4, micro_batch_size: 2, deterministic: true}"});
  return more;
}

std::vector<std::vector<std::string>> Scratch::detection_variants() {
  const std::string resnet = "model.backbone={name: resnet10, width: 8, dilation: true}";
  return {{"loss=cross_entropy", resnet, "optimizer.backbone_lr_factor=0.1"},
          {"loss={name: focal, distance: l2}", resnet, "data.logs.patch_rows=48", "model.pre_norm=true",
           "model.positions=learned"},
          {"loss.auxiliary=false", resnet, "model.frozen_norms=true", "model.frozen_stages=1", "data.resident=false",
           "train.precision=bf16"}};
}

std::vector<std::string> Scratch::tiny_nuclei(std::vector<std::string> more) const {
  const Tensor tile = at::arange(10).view({-1, 1, 1}), y = at::arange(64).view({-1, 1}) + tile,
               x = at::arange(64) + 3 * tile;
  const Tensor ids = (y.floor_divide(16) * 9 + x.floor_divide(16) + 1) * (y % 16 < 6 + tile) * (x % 16 < 9);
  const Tensor images = (ids.unsqueeze(3) * at::tensor({50, 31, 7}) + at::arange(3 * 64).view({64, 3})) % 256;
  fs::create_directory(path_ / "nuclei");
  for (const auto& [name, array] : TensorMap{{"images", images}, {"labels", at::stack({ids, ids % 2 + 1}, 3)}})
    write_file(path_ / "nuclei" / (name + ".npy"),
               npy_header(array.sizes(), at::kInt).append(bytes_of(array.to(at::kInt))));
  more.insert(more.begin(), {"task=nuclei", "data={split: none, path: " + (path_ / "nuclei").string() + "}",
                             "model={name: hover_next, decoder_widths: [4, 4, 4, 4, 4]}",
                             "schedule={warmup: 4 steps, duration: 8 steps}",
                             "train={duration: 8 steps, batch_size: 3, micro_batch_size: 2, deterministic: true}"});
  return more;
}

std::vector<std::vector<std::string>> Scratch::nuclei_variants() {
  const std::string resnet = "model.backbone={name: resnet10, width: 8}";
  return {{"loss=ema", resnet, "model.frozen_for=3 steps"},
          {"loss.vectors=l2", resnet, "model.frozen_for=6 steps", "train.precision=bf16"},
          {"loss=focal", "model.backbone=convnextv2_atto", "augment=[{random_crop: {size: 32}}, rotate]"}};
}

Value config_from(const std::vector<std::string>& overrides) {
  Value config;
  apply_overrides(config, overrides);
  return config;
}

void run_as_ranks(int64_t ranks, const std::function<void(const Placement&)>& body) {
  // LibTorch's flight recorder is one for the process, and it adds each new group to a map without taking its lock.
  // That is safe for the program, whose ranks are processes. Here they are threads, so the recorder is turned off.
  ::setenv("TORCH_FR_BUFFER_SIZE", "0", 1);
  ::setenv(kJobVariable, fresh_token().c_str(), 1);
  parallel_each(ranks, ranks, [&](int64_t rank) { body({rank, ranks, rank, ranks, true}); });
}

void OnEachDevice::SetUp() {
  if (GetParam() == "cuda" && cuda::count() == 0) GTEST_SKIP() << "no GPU";
}

}  // namespace lockstep
