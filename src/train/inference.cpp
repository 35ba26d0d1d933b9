// `eval`, `predict` and `score`: a stored model, or its predictions, on some data.
#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "train/commands.h"
#include "train/evaluation.h"
#include "train/resume_rules.h"
#include "train/storage/find_weights.h"
#include "train/storage/weights_file.h"

namespace lockstep {
namespace {

/// The stored config, less what belonged to the machine or to the training data.
Value config_for_inference(const WeightsFile& file, const Device& device, const InferenceRequest& request) {
  Json stored = file.run.config;
  for (const char* key : {"threads", "micro_batch_size", "compression"}) stored["train"].erase(key);
  stored["data"].erase("workers");
  if (file.run.device != device.kind()) stored["train"].erase("precision");
  if (!request.inputs.empty()) {
    for (const char* key : {"limit", "format", "skip_unreadable"}) stored["data"].erase(key);
  }
  Value config = to_value(stored, request.model.string());
  apply_overrides(config, request.overrides);
  return config;
}

Split choose_split(const Job& job, const WeightsFile& file, std::optional<Split> asked) {
  const Splits& splits = job.catalog.splits();
  const Split split = asked.value_or(splits[Split::kVal].empty() ? Split::kTest : Split::kVal);
  if (splits[split].empty()) {
    throw InputError("this model's data has no {} split; name other data with --data",
                     asked ? name_of(split) : "val or test");
  }
  const std::string change = describe_data_change(file.run.data, job.catalog.fingerprint());
  if (!change.empty()) warn("these are not the splits that the model was trained with:{}", change);
  return split;
}

/// A stored model, on the device and beside its data.
struct LoadedModel {
  LoadedModel(const fs::path& model, const Context& context, const Device& device, const InferenceRequest& request,
              bool labelled)
      : path(find_weights(model, request.weights)),
        file(WeightsFile::read(path)),
        config(Scope(config_for_inference(file, device, request)), context.tasks),
        job(config, device, context.placement, Start::kStored,
            request.inputs.empty() ? std::nullopt : std::optional<OtherData>({request.inputs, labelled})) {
    copy_tensors(file.tensors, job.model.weights(), path.string());
  }

  TensorMap rows(Group& group, Split split, bool predictions) {
    auto rows = evaluate(job, group, job.catalog.splits()[split], predictions);
    if (!rows) throw PeerError("another rank was stopped");
    return *rows;
  }

  fs::path path;
  WeightsFile file;
  RunConfig config;
  Job job;
};

void require_same_outputs(const LoadedModel& first, const LoadedModel& other) {
  const Json expected = first.job.dataset->describe(), found = other.job.dataset->describe();
  if (found != expected) {
    throw InputError("an ensemble's models must predict the same things, but {} has {} and {} has {}",
                     first.path.string(), to_text(expected), other.path.string(), to_text(found));
  }
  if (other.job.catalog.splits().ids != first.job.catalog.splits().ids)
    throw InputError("{} and {} cannot read the same samples", first.path.string(), other.path.string());
}

void refuse_to_replace_inputs(const std::vector<fs::path>& inputs, const fs::path& out, const Task& task) {
  for (const fs::path& input : inputs) {
    for (const std::string& name : task.result_files()) {
      std::error_code absent;
      if (fs::equivalent(input, out / name, absent) || fs::equivalent(input / name, out / name, absent))
        throw InputError("the results would replace the input {}; choose another --out", (out / name).string());
    }
  }
}

Json infer(const Context& context, const InferenceRequest& request, bool labelled) {
  const Device device(context.device, context.placement.local_rank);
  Group group(context.placement, device.get());
  LoadedModel model(request.model, context, device, request, labelled);
  if (request.out)
    refuse_to_replace_inputs(request.inputs.empty() ? model.config.data.path : request.inputs, *request.out,
                             *model.job.task);
  for (const fs::path& member : request.ensemble) {
    const Json task = WeightsFile::read(find_weights(member, request.weights)).run.config.at("task");
    if (task != model.config.task_name)
      throw InputError("{} is a model of the task {}, not of {}", member.string(), to_text(task),
                       model.config.task_name);
  }
  const Job& job = model.job;
  const bool own_data = request.inputs.empty();
  const Split split = own_data ? choose_split(job, model.file, request.split) : Split::kTest;
  if (std::error_code error; request.out && group.is_first() && !fs::create_directories(*request.out, error) && error) {
    throw InputError("cannot make the folder {}: {}", request.out->string(), error.message());
  }

  std::vector<TensorMap> members{model.rows(group, split, request.out.has_value())};
  for (const fs::path& member : request.ensemble) {
    LoadedModel other(member, context, device, request, labelled);
    require_same_outputs(model, other);
    members.push_back(other.rows(group, split, true));
  }
  const TensorMap rows = members.size() > 1 ? job.task->combine(members) : members[0];
  const SampleIds& ids = job.catalog.splits()[split];
  Json result = {
      {"model", model.path.string()}, {"weights", model.file.kind}, {"step", model.file.step}, {"samples", ids.size()}};
  if (members.size() > 1) result["models"] = members.size();
  if (own_data) result["split"] = name_of(split);
  if (labelled) result["metrics"] = job.task->score(rows);
  if (request.out && group.is_first()) {
    const std::vector<std::string> names = job.catalog.names(ids, /*with_roots=*/!labelled);
    result["predictions"] = job.task->write_predictions(*request.out, names, rows).string();
    job.task->draw_predictions(*request.out, rows);
  }
  result["warnings"] = console::warnings();
  group.barrier();
  return result;
}

}  // namespace

Json evaluate_model(const Context& context, const InferenceRequest& request) { return infer(context, request, true); }

Json predict_with_model(const Context& context, const InferenceRequest& request) {
  return infer(context, request, false);
}

Json score_files(const Context& context, const ScoreRequest& request) {
  const auto kind = std::ranges::find(context.tasks, request.task, &Kind<TaskConfig>::name);
  if (kind == context.tasks.end())
    throw InputError("there is no task '{}'; {}", request.task, suggest(request.task, names_of(context.tasks)));
  Value given;
  apply_overrides(given, request.overrides);
  const Scope root(given);
  Json result = kind->read(Scope::describe())->score_files(root, request.truth, request.predictions);
  result["warnings"] = console::warnings();
  return result;
}

}  // namespace lockstep
