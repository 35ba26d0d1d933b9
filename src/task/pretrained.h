// `model.pretrained`: weights to start from, wherever they come from.
#pragma once

#include <string>
#include <vector>

#include "core/config/section.h"
#include "core/tensor_map.h"
#include "storage/weights_file.h"

namespace lockstep {

struct WeightsSource {
  enum class Kind : uint8_t { kNone, kUsual, kHub, kPath };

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
             "Weights to start from: true for the model's usual ones, a Hugging Face name, a file or a run folder.");
  bool partial_weights =
      option("partial_weights", false, {},
             "Take pretrained weights even if they are those of a network with other layers, heads or "
             "dilation. What does not fit starts at random.");
};

struct Pretrained {
  /// Downloads them if need be. `usual` is the hub name that `true` stands for.
  static Pretrained read(const PretrainedConfig& config, const std::string& usual);

  std::string name;
  TensorMap tensors;
  Json description = Json::object();  ///< The config that came with them.
  std::vector<std::string> classes;   ///< Empty if the source does not name them.
  std::vector<double> mean{0.485, 0.456, 0.406}, deviation{0.229, 0.224, 0.225};  ///< ImageNet's, unless it says.
  bool lacks_config = false;       ///< The hub has a config for them, but it could not be fetched.
  bool may_be_partial = false;     ///< `model.partial_weights`.
  std::optional<RunIdentity> run;  ///< If lockstep trained them,
  fs::path file;                   ///< and where they lie.

  /// The tensors without a first part such as "model.", which PyTorch Lightning's checkpoints add. Empty if they have
  /// none.
  [[nodiscard]] TensorMap unwrapped() const;
};

/// How a task takes over pretrained weights.
struct Translation {
  TensorMap tensors;                 ///< Under the names of its model.
  std::string head;                  ///< The layer whose first rows are the classes; may be empty.
  std::vector<std::string> classes;  ///< Of the model.
};

/// What became of each tensor.
struct LoadReport {
  std::string source;
  std::vector<std::string> loaded, reset, left_over;
  std::vector<std::string> classes_by_name;

  [[nodiscard]] Json to_json() const;
  void say() const;
};

/// Copies into `model` all that fits, and refuses the weights of another network.
LoadReport load_pretrained(const Pretrained& source, const Translation& translation, const TensorMap& model,
                           const std::string& backbone_prefix);

}  // namespace lockstep
