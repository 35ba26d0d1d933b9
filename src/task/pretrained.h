// `model.pretrained`: the weights that a run starts from. They may be a file, another run, or a model on the Hugging
// Face Hub. This file reads them, and load_pretrained.h copies them into a model.
#pragma once

#include <string>
#include <vector>

#include "core/config/section.h"
#include "core/tensor_map.h"
#include "storage/weights_file.h"

namespace lockstep {

class IntensityConfig;

struct WeightsSource {
  enum class Kind : uint8_t { kNone, kDefault, kHub, kPath };

  Kind kind = Kind::kNone;
  std::string name;
};

template <>
struct OptionType<WeightsSource> {
  static std::string name() { return "true, false, a Hugging Face name or a path"; }
  static Json schema() { return {{"type", {"boolean", "string"}}}; }
  static Json store(const WeightsSource& source);
  static std::optional<WeightsSource> read(const Value& value);
};

struct PretrainedConfig : Section {
  using Section::Section;

  WeightsSource pretrained =
      option("pretrained", WeightsSource{}, {},
             "Weights to start from: true for the model's default ones, a Hugging Face name, a file or a run folder.");
  bool partial_weights =
      option("partial_weights", false, {},
             "Take pretrained weights even if they are those of a network with other layers, heads or "
             "dilation. What does not fit starts at random.");
};

struct Pretrained {
  /// Downloads them if need be. `default_name` is the hub name that `true` stands for.
  static Pretrained read(const PretrainedConfig& config, const std::string& default_name);

  std::string name;
  TensorMap tensors;
  Json description = Json::object();  ///< The config that came with them.
  std::vector<std::string> classes;   ///< The names of its outputs, if the source has them.
  std::vector<double> mean{0.485, 0.456, 0.406}, deviation{0.229, 0.224, 0.225};  ///< ImageNet's, unless it says.
  bool lacks_config = false;       ///< The hub has a config for them, but it could not be fetched.
  bool may_be_partial = false;     ///< `model.partial_weights`.
  std::optional<RunIdentity> run;  ///< The run that they come from, if lockstep trained them.
  fs::path file;                   ///< Where they lie.

  /// Settles a task's options for normalising pixels, to what these weights were trained with, and tells `intensity`
  /// how their images were scaled. Refuses if neither their config nor the user says what the normalisation is.
  void settle_normalisation(Auto<std::vector<double>>& mean_option, Auto<std::vector<double>>& std_option,
                            IntensityConfig& intensity) const;

  /// The tensors without a first part such as "model.", which PyTorch Lightning's checkpoints add. Empty if they have
  /// none.
  [[nodiscard]] TensorMap unwrapped() const;
};

/// How a task takes over pretrained weights.
struct Translation {
  TensorMap tensors;                 ///< Under the names of its model.
  std::string head;                  ///< The layer that has a row for each class; may be empty.
  std::vector<std::string> classes;  ///< Of the model.
  int64_t first_class_row = 0;       ///< 1 if the head has a row for the background before them.
};

}  // namespace lockstep
