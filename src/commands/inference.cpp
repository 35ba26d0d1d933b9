// `eval`, `predict` and `score`: a stored model, or its predictions, on some data.
#include <fmt/ranges.h>

#include "commands/commands.h"
#include "commands/resume_rules.h"
#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "job/recall.h"
#include "run/agreement.h"
#include "run/device_check.h"
#include "run/evaluation.h"
#include "storage/find_weights.h"
#include "storage/own_modules.h"
#include "storage/result_folder.h"
#include "storage/run_of_weights.h"
#include "storage/weights_file.h"

namespace lockstep {
namespace {

bool was_trained_on_dark_images(const Json& data) {
  constexpr double kDark = 0.25;
  const std::vector<double> mean = data.at("mean");
  return std::ranges::all_of(mean, [](double value) { return value > 0 && value < kDark; });
}

/// The stored config, less what belonged to the machine or to the training data.
Value config_for_inference(const WeightsFile& file, const Device& device, const InferenceRequest& request) {
  Json stored = file.run.config;
  for (const char* key : {"threads", "cpu_kernels", "micro_batch_size", "compression", "skip_kernels"})
    stored["train"].erase(key);
  if (file.run.device != device.kind()) stored["train"].erase("precision");
  // Weights that were trained in bf16 may overflow in fp16, which is what a GPU without bf16 would otherwise get.
  if (device.is_cuda() && !device.has_fast_bf16() && file.run.config["train"]["precision"] != "fp16")
    stored["train"]["precision"] = "fp32";

  Json& data = stored["data"];
  data.erase("workers");
  if (!request.inputs.empty()) {
    for (const char* key : {"limit", "format", "skip_unreadable", "allow_leaks", "unscored", "bbox", "val", "test"})
      data.erase(key);
    data["path"] = fs::absolute(request.inputs[0]).string();
    // Storage format 1 recorded this level also for models that never met a 16-bit image.
    if (file.run.legacy && data.value("white_level", Json()) == UINT16_MAX && !was_trained_on_dark_images(data))
      data.erase("white_level");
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

WeightsFile read_model(const fs::path& path, const TaskKinds& tasks, bool scores_other_data) {
  WeightsFile file = WeightsFile::read(path);
  complete_from_run_folder(file.run, path);
  if (scores_other_data) file.run = with_recalled_samples(file.run, path, tasks);
  return file;
}

/// The test split where there is one, since no choice was made on it.
Split choose_split(const Job& job, const WeightsFile& file, std::optional<Split> asked) {
  const Splits& splits = job.catalog.splits();
  const Split split = asked.value_or(splits[Split::kTest].empty() ? Split::kVal : Split::kTest);
  if (splits[split].empty()) {
    throw InputError("this model's data has no {} split, or none of its samples is left; name other data with --data",
                     asked ? name_of(split) : "val or test");
  }

  const Json before = {{name_of(split), file.run.data.at(name_of(split))}};
  if (const std::string change = describe_data_change(before, job.catalog.fingerprint()); !change.empty())
    warn("this is not quite the split that the run had:{}", change);
  return split;
}

/// A stored model, on the device and beside its data.
struct LoadedModel {
  LoadedModel(const fs::path& model, const Context& context, const Device& device, const InferenceRequest& request,
              bool labelled)
      : path(find_weights(model, request.weights)),
        file(read_model(path, context.tasks, /*scores_other_data=*/labelled && !request.inputs.empty())),
        config(Scope(config_for_inference(file, device, request)), context.tasks),
        job(config, device, context.placement, Start::kStored,
            request.inputs.empty() ? std::nullopt : std::optional<OtherData>({request.inputs, labelled}),
            labelled ? std::optional(earlier_split(file.run, path, EarlierSplit::Use::kScore)) : std::nullopt) {
    copy_tensors(file.tensors, job.model.weights(), path.string());
    job.task->begin_final_scoring();
  }

  /// How many samples of this split the weights, and any thresholds, were chosen on.
  [[nodiscard]] int64_t used_for_choosing(Split split) const {
    const bool were_chosen = !std::set<fs::path>{"last", "model", "ema"}.contains(path.stem());
    if (!were_chosen) return 0;
    return split == Split::kVal && file.run.known->empty()
               ? std::ssize(job.catalog.splits()[split])
               : job.catalog.count_known(split, *file.run.known, Split::kVal);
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

/// The whole paths of all that is read.
std::vector<fs::path> inputs_of(const LoadedModel& model, const InferenceRequest& request) {
  std::vector<fs::path> inputs = request.inputs;
  if (const DataConfig& data = model.config.data; inputs.empty()) {
    inputs = data.path;
    for (const auto& path : {data.val, data.test}) {
      if (path) inputs.push_back(*path);
    }
  }
  for (fs::path& input : inputs) input = fs::weakly_canonical(fs::absolute(input));
  return inputs;
}

/// Refuses, before any work is done, a folder in which the results would replace something. Returns the text by which
/// the folder knows this input.
std::string reserve_results(const ResultFolder& out, const LoadedModel& model, const InferenceRequest& request,
                            Split split, bool streams) {
  std::string key = name_of(split);
  for (const fs::path& input : inputs_of(model, request)) {
    key += "\n" + input.string();
    for (const std::string& name : model.job.task->result_files()) {
      std::error_code absent;
      if (fs::equivalent(input, out.path() / name, absent))
        throw InputError("the results would replace the input {}; choose another --out", (out.path() / name).string());
    }
  }
  if (streams) key = "the index of any inputs";
  for (const std::string& name : model.job.task->result_files()) out.require_replaceable(name, key);

  if (std::error_code error; !fs::create_directories(out.path(), error) && error)
    throw InputError("cannot make the folder {}: {}", out.path().string(), error.message());
  return key;
}

using LoadMember = std::function<std::unique_ptr<LoadedModel>(const fs::path&)>;

/// An ensemble's members run one after another.
TensorMap combined_rows(LoadedModel& model, Group& group, Split split, const InferenceRequest& request,
                        const LoadMember& load) {
  std::vector<TensorMap> members{model.rows(group, split, request.out.has_value())};
  for (const fs::path& path : request.ensemble) members.push_back(load(path)->rows(group, split, true));
  return members.size() > 1 ? model.job.task->combine(members) : members[0];
}

/// Here they run together, and the samples are dealt to the ranks. Each sample's results get a folder of their own.
void stream_predictions(const LoadedModel& model, Group& group, const InferenceRequest& request, const LoadMember& load,
                        ResultFolder& out, const std::string& key) {
  std::vector<std::unique_ptr<LoadedModel>> others;
  std::vector<Task*> ensemble{model.job.task.get()};
  for (const fs::path& path : request.ensemble) ensemble.push_back(others.emplace_back(load(path))->job.task.get());
  for (Task* member : ensemble) member->model().eval();
  auto& task = dynamic_cast<StreamingTask&>(*ensemble[0]);

  const SampleIds& ids = model.job.catalog.splits()[Split::kTest];
  std::vector<std::string> results;
  for (const int64_t id : ids) {
    const auto [stem, ending, input] = task.destination(id);
    results.push_back(out.choose_name(stem, ending, input));
  }
  group.barrier();  // All ranks have chosen the same names, since none has written yet.

  const at::NoGradGuard no_grad;
  const Autocast autocast(model.job.model.precision(), model.job.device.get().type());
  std::map<int64_t, TensorMap> mine;
  for (int64_t i = group.rank(); i < std::ssize(ids); i += group.size()) {
    out.write(task.destination(ids[i]).input,
              [&](const fs::path& scratch) { mine[i] = task.predict(ids[i], ensemble, scratch / results[i]); });
  }

  const TensorMap rows = gather_rows(group, mine).value_or(TensorMap{});
  if (!group.is_first()) return;
  out.write(key, [&](const fs::path& scratch) {
    if (const fs::path index = out.path() / "predictions.csv"; fs::exists(index)) fs::copy(index, scratch);
    task.write_index(scratch, model.job.catalog.names(ids, /*with_roots=*/true), results, rows);
  });
}

void require_same_task(const LoadedModel& model, const InferenceRequest& request) {
  for (const fs::path& member : request.ensemble) {
    const Json task = WeightsFile::read(find_weights(member, request.weights)).run.config.at("task");
    if (task != model.config.task_name)
      throw InputError("{} is a model of the task {}, not of {}", member.string(), to_text(task),
                       model.config.task_name);
  }
}

/// What a score was measured on, and how far it can be trusted.
Json describe_scoring(const LoadedModel& model, Split split, bool own_data) {
  if (!own_data && model.file.run.known->empty())
    warn("this model was stored without a record of its training samples, so they cannot be kept out of the score");
  return {{"used_for_choosing", model.used_for_choosing(split)},
          {"left_out_as_trained_on", model.job.catalog.report().at("left_out").at("trained_on")}};
}

Json infer(Context context, const InferenceRequest& request, bool labelled) {
  const Device device(context.device, context.gpu);
  Group group(context.placement, device.get());
  context.placement = group.placement();
  LoadedModel model(request.model, context, device, request, labelled);
  require_agreement(group, {{"the model's step", model.file.step}, {"the data", model.job.catalog.fingerprint()}});
  require_agreement(group, shared_facts(model.config.resolved()));
  require_same_task(model, request);
  choose_kernels(device, group, model.config.train.skip_kernels);

  const Job& job = model.job;
  const bool own_data = request.inputs.empty();
  const bool streams = !labelled && dynamic_cast<const StreamingTask*>(job.task.get()) != nullptr;
  const Split split = own_data ? choose_split(job, model.file, request.split) : Split::kTest;
  ResultFolder out(request.out.value_or(""), request.overwrite);
  const std::string key = request.out ? reserve_results(out, model, request, split, streams) : "";

  const SampleIds& ids = job.catalog.splits()[split];
  Json result = {
      {"model", model.path.string()}, {"weights", model.file.kind}, {"step", model.file.step}, {"samples", ids.size()}};
  if (!request.ensemble.empty()) result["models"] = 1 + request.ensemble.size();
  if (own_data) result["split"] = name_of(split);

  const auto load_member = [&](const fs::path& path) {
    auto member = std::make_unique<LoadedModel>(path, context, device, request, labelled);
    require_same_outputs(model, *member);
    return member;
  };
  if (streams) {
    stream_predictions(model, group, request, load_member, out, key);
    result["predictions"] = (out.path() / "predictions.csv").string();
  } else {
    const TensorMap rows = combined_rows(model, group, split, request, load_member);
    if (labelled) {
      result.update(describe_scoring(model, split, own_data));
      result["metrics"] = job.task->score(rows);
    }
    const auto write = [&](const fs::path& scratch) {
      const fs::path main =
          job.task->write_predictions(scratch, job.catalog.names(ids, /*with_roots=*/!labelled), rows);
      result["predictions"] = (out.path() / main.filename()).string();
      job.task->draw_predictions(scratch, rows);
    };
    if (request.out && group.is_first()) out.write(key, write);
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
