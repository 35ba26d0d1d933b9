// The options of the segmentation task.
#pragma once

#include "data/augment/steps.h"
#include "masks/unet.h"
#include "task/task_config.h"
#include "tasks/segmentation/data/legend.h"
#include "tasks/segmentation/loss.h"

namespace lockstep::segmentation {

struct ModelConfig : masks::UNetConfig {
  explicit ModelConfig(const Scope& scope) : UNetConfig(scope, "resnet18", /*default_drop_path=*/0.1) {}

  std::string name = option<std::string>("name", "unet", one_of({"unet"}), "The segmenter.");
};

struct Config : TaskConfig {
  using TaskConfig::TaskConfig;

  [[nodiscard]] std::string default_weights() const override { return model.backbone->default_weights(); }
  void adopt(const Pretrained& weights) override;
  TaskData open_data(const DataRequest& request) override;
  [[nodiscard]] std::string backbone_prefix() const override { return std::string(masks::kEncoderPrefix); }

  MasksConfig data{scope()["data"]};
  ModelConfig model{scope()["model"]};
  Augmentation augmentation{scope(), mask_steps(),
                            "Steps applied to training tiles; [] for none. By default mirror, quarter turns, zoom and "
                            "a mild color_jitter."};
  LossConfig loss{scope()["loss"]};
  masks::PredictConfig predict{scope()["predict"], {.tile_size = 512, .batch_size = 4, .region_tiles = 6}};
};

}  // namespace lockstep::segmentation
