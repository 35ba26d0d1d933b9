// `eval`, `predict` and `score`: a stored model, or its predictions, on some data.
#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "train/agreement.h"
#include "train/commands.h"
#include "train/evaluation.h"
#include "train/resume_rules.h"
#include "train/storage/find_weights.h"
#include "train/storage/own_modules.h"
#include "train/storage/weights_file.h"

namespace lockstep {
namespace {

/// The stored config, less what belonged to the machine or to the training data.
Value config_for_inference(const WeightsFile& file, const fs::path& path, const Device& device,
                           const InferenceRequest& request) {
  Json stored = with_kept_modules(file.run.config, path);
  for (const char* key : {"threads", "cpu_kernels", "micro_batch_size", "compression"}) stored["train"].erase(key);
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
        config(Scope(config_for_inference(file, path, device, request)), context.tasks),
        job(config, device, context.placement, Start::kStored,
            request.inputs.empty() ? std::nullopt : std::optional<OtherData>({request.inputs, labelled})) {
    copy_tensors(file.tensors, job.model.weights(), path.string());
    job.task->begin_final_scoring();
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

using LoadMember = std::function<std::unique_ptr<LoadedModel>(const fs::path&)>;

/// An ensemble's members run one after another.
TensorMap combined_rows(LoadedModel& model, Group& group, Split split, const InferenceRequest& request,
                        const LoadMember& load) {
  std::vector<TensorMap> members{model.rows(group, split, request.out.has_value())};
  for (const fs::path& path : request.ensemble) members.push_back(load(path)->rows(group, split, true));
  return members.size() > 1 ? model.job.task->combine(members) : members[0];
}

/// Here they run together, and the samples are dealt to the ranks.
TensorMap streamed_rows(const LoadedModel& model, Group& group, const InferenceRequest& request,
                        const LoadMember& load) {
  std::vector<std::unique_ptr<LoadedModel>> others;
  std::vector<Task*> ensemble{model.job.task.get()};
  for (const fs::path& path : request.ensemble) ensemble.push_back(others.emplace_back(load(path))->job.task.get());
  for (Task* member : ensemble) member->model().eval();
  const at::NoGradGuard no_grad;
  const Autocast autocast(model.job.model.precision(), model.job.device.get().type());
  const SampleIds& ids = model.job.catalog.splits()[Split::kTest];
  std::map<int64_t, TensorMap> mine;
  for (int64_t i = group.rank(); i < std::ssize(ids); i += group.size())
    mine[i] = dynamic_cast<StreamingTask&>(*ensemble[0]).predict(ids[i], ensemble, request.out.value_or("."));
  return gather_rows(group, mine).value_or(TensorMap{});
}

Json infer(Context context, const InferenceRequest& request, bool labelled) {
  const Device device(context.device, context.gpu);
  Group group(context.placement, device.get());
  context.placement = group.placement();
  LoadedModel model(request.model, context, device, request, labelled);
  require_agreement(group, {{"the model's step", model.file.step}, {"the data", model.job.catalog.fingerprint()}});
  require_agreement(group, shared_facts(model.config.resolved()));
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
  if (std::error_code error; request.out && !fs::create_directories(*request.out, error) && error) {
    throw InputError("cannot make the folder {}: {}", request.out->string(), error.message());
  }

  const auto load_member = [&](const fs::path& path) {
    auto member = std::make_unique<LoadedModel>(path, context, device, request, labelled);
    require_same_outputs(model, *member);
    return member;
  };
  const bool streams = !labelled && dynamic_cast<const StreamingTask*>(job.task.get()) != nullptr;
  const TensorMap rows = streams ? streamed_rows(model, group, request, load_member)
                                 : combined_rows(model, group, split, request, load_member);
  const SampleIds& ids = job.catalog.splits()[split];
  Json result = {
      {"model", model.path.string()}, {"weights", model.file.kind}, {"step", model.file.step}, {"samples", ids.size()}};
  if (!request.ensemble.empty()) result["models"] = 1 + request.ensemble.size();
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
