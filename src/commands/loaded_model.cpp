#include "commands/loaded_model.h"

#include "commands/embeddings.h"
#include "job/recall.h"
#include "run/evaluation.h"
#include "storage/find_weights.h"
#include "storage/migration.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

void forget_the_machine(Json& stored, const RunIdentity& run, const Device& device) {
  Json& train = stored["train"];
  for (const char* key : {"threads", "cpu_kernels", "micro_batch_size", "compression", "skip_kernels"})
    train.erase(key);

  if (run.device != device.kind()) train.erase("precision");
  // Weights that were trained in bf16 may overflow in fp16, which is what a GPU without bf16 would otherwise get.
  if (device.is_cuda() && !device.has_fast_bf16() && run.config["train"]["precision"] != "fp16")
    train["precision"] = "fp32";

  stored["data"].erase("workers");
}

void forget_the_training_data(Json& stored, const RunIdentity& run, const TaskKinds& tasks) {
  const TaskKind& task = find_task(tasks, stored.at("task"));
  Json& data = stored["data"];
  for (const char* key : {"limit", "skip_unreadable", "allow_leaks", "unscored", "val", "test"}) data.erase(key);
  for (const std::string& key : task.data_keys.of_layout) data.erase(key);
  if (run.legacy) reopen_for_other_data_in_format_1(data);
}

Value config_for_inference(const RunIdentity& run, const TaskKinds& tasks, const Device& device,
                           const InferenceRequest& request) {
  Json stored = run.config;
  forget_the_machine(stored, run, device);
  if (!request.inputs.empty()) {
    forget_the_training_data(stored, run, tasks);
    stored["data"]["path"] = fs::absolute(request.inputs[0]).string();
  }

  Value config = to_value(stored, "the stored config");
  apply_overrides(config, request.overrides);
  if (config.get("data").get("path").kind == Value::Kind::kNull) {
    throw InputError(
        "{} lies outside its run, and does not say where its data is. Name that data with data.path=PATH, or other "
        "data with --data",
        request.model.string());
  }
  return config;
}

WeightsFile read_model(const fs::path& path, const TaskKinds& tasks, bool scores_other_data,
                       const std::shared_ptr<const KnownSamples>& known_to_folds) {
  WeightsFile file = WeightsFile::read(path);
  complete_from_run_folder(file.run, path);
  if (!scores_other_data) return file;

  if (known_to_folds) file.run.known = known_to_folds;
  file.run = with_recalled_samples(file.run, path, tasks);
  return file;
}

JobStart start_for_inference(const RunIdentity& run, const fs::path& path, const InferenceRequest& request,
                             bool labelled, bool is_fold) {
  using enum EarlierSplit::Use;
  JobStart start{.has_stored_weights = true};
  if (labelled) start.stored_split = earlier_split(run, path, is_fold ? kScoreSetAside : kScore);
  if (!request.inputs.empty()) start.other_data = OtherData{.roots = request.inputs, .labelled = labelled};
  return start;
}

}  // namespace

LoadedModel::LoadedModel(const fs::path& model, const Context& context, const Device& device,
                         const InferenceRequest& request, bool labelled,
                         const std::shared_ptr<const KnownSamples>& known_to_folds)
    : path(find_weights(model, request.weights)),
      file(read_model(path, context.tasks, /*scores_other_data=*/labelled && !request.inputs.empty(), known_to_folds)),
      config(Scope(config_for_inference(file.run, context.tasks, device, request)), context.tasks),
      job(config, device, context.placement,
          start_for_inference(file.run, path, request, labelled, /*is_fold=*/known_to_folds != nullptr)),
      scorer(request.embeddings ? scorer_with_embeddings(job) : job.task.scorer_of_results()) {
  copy_tensors(file.tensors, job.model.weights(), path.string());
}

TensorMap LoadedModel::rows(Group& group, const std::vector<SampleIds>& batches, RowsFor purpose,
                            const Scorer* other) const {
  std::optional<TensorMap> rows = evaluate_batches(job, other != nullptr ? *other : *scorer, group, batches, purpose);
  if (!rows) throw PeerError("another rank was stopped");
  return std::move(*rows);
}

int64_t LoadedModel::used_for_choosing(Split split) const {
  const bool were_chosen = !std::set<fs::path>{"last", "model", "ema"}.contains(path.stem());
  if (!were_chosen) return 0;
  if (split == Split::kVal && file.run.known->empty()) return std::ssize(job.samples(split));
  return job.catalog->count_known(split, *file.run.known, Split::kVal);
}

}  // namespace lockstep
