#include "support/reference.h"

#include <sstream>

#include "convert/formats.h"
#include "core/text.h"
#include "data/images/input_config.h"
#include "job/run_config.h"
#include "models/affnet.h"
#include "support/devices.h"
#include "support/scratch.h"
#include "tasks/registry.h"

namespace lockstep::classification {
namespace {

class ClassificationReference : public Reference {
 protected:
  ClassificationReference() : Reference("classification") {}

  /// Expects `layer`, with the saved weights under `prefix`, to give a case's output and gradients.
  void expect_case(torch::nn::Module& module, const Layer& layer, const std::string& name) const {
    SCOPED_TRACE(name);
    const TensorMap saved = load("aff_block_weights"), expected = load("aff_block_cases", name + ".");
    TensorMap tensors;
    for (const auto& entry : module.named_parameters()) tensors[entry.key()] = entry.value();
    for (const auto& entry : module.named_buffers()) tensors[entry.key()] = entry.value();
    for (const auto& [key, tensor] : tensors) tensor.detach().copy_(saved.at(key));
    const Tensor x = expected.at("input").clone().requires_grad_(), y = layer(x);
    y.backward(expected.at("grad_output"));
    TensorMap found{{"output", y}, {"grad_input", x.grad()}};
    for (const auto& [key, tensor] : tensors) found.insert({{"grad." + key, tensor.grad()}, {"after." + key, tensor}});
    for (const auto& [key, tensor] : expected) {
      if (key == "input" || key == "grad_output" || key.ends_with("num_batches_tracked")) continue;
      EXPECT_LE((found.at(key) - tensor).abs().max().item<double>(), 1e-4) << key;
    }
  }

  /// Each tensor of a model of 1,000 classes, and the number of its parameters.
  static std::pair<std::map<std::string, std::string>, int64_t> shapes_of(const std::string& name) {
    const auto backbone = read_as(Scope({}), Scope({})["name"], backbones(), name)->build({});
    backbone->add_head(1000, 0);
    std::map<std::string, std::string> shapes;
    int64_t parameters = 0;
    for (const auto& tensors : {backbone->named_parameters(), backbone->named_buffers()}) {
      for (const auto& entry : tensors) {
        shapes[entry.key()] = fmt::format("{}", fmt::join(entry.value().sizes(), ","));
        parameters += entry.value().requires_grad() ? entry.value().numel() : 0;
      }
    }
    return {shapes, parameters};
  }

  [[nodiscard]] std::map<std::string, std::string> listed_shapes(const char* file, size_t column) const {
    std::map<std::string, std::string> shapes;
    for (const std::string& line : split_words(read_file(folder / file), "\n") | std::views::drop(1)) {
      std::istringstream cells(line);
      std::array<std::string, 3> row;
      for (std::string& cell : row) std::getline(cells, cell, '\t');
      shapes[row[0]] = row.at(column);
    }
    return shapes;
  }

  /// Expects the config that `foreign` converts to to give a curve's rates, to within `tolerance`.
  static void expect_rates(const Json& foreign, int64_t gpus, const Json& curve, double tolerance) {
    SCOPED_TRACE(to_text(curve.at("name")));
    const auto converted = convert_keys(to_value(foreign, "it"), gpus);
    const RunConfig config(Scope(to_value(converted.value_or(Conversion{}).config, "it")), all_tasks());
    config.schedule->duration.settle(config.train.duration);
    const int64_t batch = config.train.batch_size, steps = curve.at("steps_per_epoch");
    const double peak = config.optimizer->lr * static_cast<double>(batch) /
                        static_cast<double>(config.optimizer->lr_batch_size.value_or(batch));
    for (const Json& point : curve.at("points")) {
      const int64_t step =
          point[1].get<int64_t>() + (curve.at("recipe") == "horovod" ? steps * point[0].get<int64_t>() : 0);
      const Clock clock = Clock{0, 0, StepSizes({batch}), steps * batch}.at(step);
      EXPECT_NEAR(config.schedule->rate(peak, clock), point[2].get<double>(), tolerance) << "step " << step;
    }
  }
};

TEST_F(ClassificationReference, AffBlockOutputsGradientsAndStatistics) {
  torch::nn::Module alone;
  expect_case(alone, frequency_filter(alone, "global_rep.0.filter", 32, {}), "filter_6x8");
  for (const std::string name : {"eval_8x8", "train_5x7", "train_6x10_nothreshold"}) {
    torch::nn::Module module;
    const Layer block = aff_block(module, 32, 2, {.threshold = name.ends_with("nothreshold") ? 0 : 0.01});
    module.train(name.starts_with("train"));
    expect_case(module, block, name);
  }
}

TEST_F(ClassificationReference, WeightNamesAndShapes) {
  EXPECT_EQ(shapes_of("affnet_et").first, listed_shapes("affnet_et_state_dict.tsv", 1));
  EXPECT_EQ(shapes_of("bit_r50x1").first, listed_shapes("bit_r50x1_state_dict.tsv", 2));
}

TEST_F(ClassificationReference, ParameterCountsAreTheSpecifications) {
  const std::string text = read_file(folder / "../../specs/classification.md");
  for (const auto& [name, row] :
       {std::pair("affnet_et", "|AFFNet-ET|"), {"affnet_t", "|AFFNet-T|"}, {"affnet", "|AFFNet|"}}) {
    std::string count = split_words(text.substr(text.find(row)), "|").at(4);
    std::erase(count, ',');
    EXPECT_EQ(std::to_string(shapes_of(name).second), count) << name;
  }
}

TEST_F(ClassificationReference, SamplerSizesAndBatches) {
  for (const Json& setting : read("sampler.json")) {
    const Json options = {{"range", {setting.at("min_height"), setting.at("max_height")}},
                          {"width_range", {setting.at("min_width"), setting.at("max_width")}},
                          {"count", setting.at("max_n_scales")},
                          {"multiple", setting.at("check_scale")}};
    const Canvas usual{setting.at("crop_height"), setting.at("crop_width")};
    Json found;
    for (const Canvas canvas : MultiScaleConfig(Scope(to_value(options, "it"))).canvases(usual))
      found.push_back({canvas.height, canvas.width, MultiScaleConfig::batch_at(canvas, usual, setting.at("batch"))});
    EXPECT_EQ(found, setting.at("height_width_batch"));
  }
}

TEST_F(ClassificationReference, ConvertedConfigsGiveTheRateCurves) {
  for (const Json& curve : read("lr_curves.json")) {
    if (curve.at("recipe") == "cvnets") {
      const Json foreign = {{"dataset", {{"root_train", "/"}}},
                            {"model", {{"classification.name", "affnet"}}},
                            {"scheduler", curve.at("scheduler")}};
      expect_rates(foreign, 1, curve, 5.01e-9);  // Its rates are rounded to 8 decimals.
      continue;
    }
    Json optimizer = curve.at("optim");
    optimizer["lr_scheduler.type"] = std::exchange(optimizer["type"], "SGD");
    const Json foreign = {
        {"data", {{"type", "lmdb"}, {"train_dir", "/"}}}, {"model.type", "BiT-S-R50x1"}, {"optim", optimizer}};
    expect_rates(foreign, curve.at("workers"), curve, 1e-14);
  }
}

}  // namespace
}  // namespace lockstep::classification
