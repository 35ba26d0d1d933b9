// How a task gets from a config to its parts, and its row in the registry of tasks (tasks/registry.cpp).
#pragma once

#include "core/config/section.h"
#include "core/error.h"
#include "data/data_request.h"
#include "data/dataset.h"
#include "task/task.h"

namespace lockstep {

/// A task's dataset, which has read nothing yet, and the way to put the task together over it.
struct TaskData {
  std::shared_ptr<Dataset> dataset;

  /// Called when the dataset is settled. It draws the first weights from the CPU generator, which the engine has
  /// seeded.
  std::function<Task()> make_task;
};

/// A task's own options. All that a trained model needs beyond its weights, such as the names of its classes, is an
/// automatic option here. So a resolved config and the weights are a whole model.
///
/// `settle` (job/settle.cpp) calls these functions, in the order in which they stand.
struct TaskConfig : KindSection {
  using KindSection::KindSection;

  /// The name on the Hugging Face Hub that `model.pretrained: true` stands for; empty if there is none.
  [[nodiscard]] virtual std::string default_weights() const { return {}; }

  /// Settles the options that must suit these pretrained weights.
  virtual void adopt(const Pretrained& /*weights*/) {}

  virtual TaskData open_data(const DataRequest& request) = 0;

  /// What the names of the backbone's tensors begin with; empty if the backbone is not a part of a larger model.
  [[nodiscard]] virtual std::string backbone_prefix() const { return {}; }
};

/// Those of a task's own keys under `data` that the engine must treat specially.
struct DataKeys {
  /// They describe the files that a model was trained on, and so are dropped when it is given other files.
  std::vector<std::string> of_layout;

  /// They choose the validation samples. A sweep's trials can be ranked only if they have the same ones.
  std::vector<std::string> of_split;

  /// They choose what is predicted, so a sweep may not vary them.
  std::vector<std::string> of_targets;
};

/// What is known of a task before there is a config.
struct TaskKind {
  std::string name;
  std::function<std::unique_ptr<TaskConfig>(const Scope& root)> read;

  /// Where this task's defaults differ from the engine's, as a part of a config.
  Json defaults = Json::object();

  DataKeys data_keys;

  /// For `lockstep export`: what a user of the bare weights needs from a resolved config, such as the names of the
  /// "classes" and the "preprocessing".
  std::function<Json(const Json& config)> describe_export = [](const Json&) { return Json::object(); };

  /// For `lockstep score`, if the task has it: the number of "samples" and the "metrics". There is no model, and so no
  /// config apart from the `options` on the command line.
  std::function<Json(const Scope& options, const fs::path& truth, const fs::path& predictions)> score_files;
};

using TaskKinds = std::vector<TaskKind>;

/// The `read` of a task whose options are a `Config`.
template <class Config>
std::unique_ptr<TaskConfig> read_task_config(const Scope& root) {
  return std::make_unique<Config>(root);
}

/// The row with this name. Refuses a name that has none.
const TaskKind& find_task(const TaskKinds& tasks, const std::string& name);

/// Those of these `keys` that `section` has, with their values.
Json pick_keys(const Json& section, std::initializer_list<const char*> keys);

}  // namespace lockstep
