// `eval` and `predict`: a stored model, or an ensemble of them, on some data.
#include "commands/embeddings.h"
#include "commands/loaded_model.h"
#include "commands/resume_rules.h"
#include "core/console.h"
#include "run/agreement.h"
#include "run/device_check.h"
#include "run/evaluation.h"
#include "storage/find_weights.h"
#include "storage/result_folder.h"

namespace lockstep {
namespace {

/// The test split where there is one, since no choice was made on it.
Split choose_split(const Job& job, const WeightsFile& file, std::optional<Split> asked) {
  const Splits& splits = job.catalog->splits();
  const Split split = asked.value_or(splits[Split::kTest].empty() ? Split::kVal : Split::kTest);
  if (splits[split].empty()) {
    throw InputError("this model's data has no {} split, or none of its samples is left; name other data with --data",
                     asked ? name_of(split) : "val or test");
  }

  const Json before = {{name_of(split), file.run.data.at(name_of(split))}};
  if (const std::string change = describe_data_change(before, job.catalog->fingerprint()); !change.empty())
    warn("this is not quite the split that the run had:{}", change);
  return split;
}

void require_same_task(const LoadedModel& model, const InferenceRequest& request) {
  for (const fs::path& member : request.ensemble) {
    const Json task = WeightsFile::read(find_weights(member, request.weights)).run.config.at("task");
    if (task != model.config.task_name)
      throw InputError("{} is a model of the task {}, not of {}", member.string(), to_text(task),
                       model.config.task_name);
  }
}

void require_same_outputs(const LoadedModel& first, const LoadedModel& other) {
  const Json expected = first.job.dataset->describe();
  const Json found = other.job.dataset->describe();
  if (found != expected) {
    throw InputError("an ensemble's models must predict the same things, but {} has {} and {} has {}",
                     first.path.string(), to_text(expected), other.path.string(), to_text(found));
  }
  if (other.job.catalog->splits().ids != first.job.catalog->splits().ids)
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

/// The names of all that the task writes into the result folder.
std::vector<std::string> result_files(const Task& task) {
  if (task.streaming) return {kPredictionsTable};

  std::vector<std::string> names = task.writer->files();
  if (task.picture_writer) std::ranges::copy(task.picture_writer->files(), std::back_inserter(names));
  return names;
}

/// What a score was measured on, and how far it can be trusted.
Json describe_scoring(const LoadedModel& model, Split split, bool own_data) {
  if (!own_data && model.file.run.known->empty())
    warn("this model was stored without a record of its training samples, so they cannot be kept out of the score");
  return {{"used_for_choosing", model.used_for_choosing(split)},
          {"left_out_as_trained_on", model.job.catalog->report().at("left_out").at("trained_on")}};
}

/// One `eval` or `predict`, on this rank.
class Inference {
 public:
  Inference(const Context& context, const InferenceRequest& request, bool labelled)
      : request_(request),
        labelled_(labelled),
        device_(context.device, context.gpu),
        group_(context.placement, device_.get()),
        context_{.tasks = context.tasks, .placement = group_.placement()},
        model_(request.model, context_, device_, request, labelled),
        out_(request.out.value_or(""), request.overwrite) {}

  Json run() {
    require_agreement(group_, {{"the model's step", model_.file.step}, {"the data", job_.catalog->fingerprint()}});
    require_agreement(group_, shared_facts(model_.config));
    require_same_task(model_, request_);
    choose_kernels(device_, group_, model_.config.train.skip_kernels);

    if (uses_own_data()) split_ = choose_split(job_, model_.file, request_.split);
    if (request_.out) reserve_results();

    Json result = {{"model", model_.path.string()},
                   {"weights", model_.file.kind},
                   {"step", model_.file.step},
                   {"samples", job_.samples(split_).size()}};
    if (!request_.ensemble.empty()) result["models"] = 1 + request_.ensemble.size();
    if (uses_own_data()) result["split"] = name_of(split_);

    result.update(job_.task.streaming ? predict_streamed() : evaluate_in_batches());
    result["warnings"] = console::warnings();
    group_.barrier();
    return result;
  }

 private:
  [[nodiscard]] bool uses_own_data() const { return request_.inputs.empty(); }

  /// Refuses, before any work is done, a folder in which the results would replace something.
  void reserve_results() {
    std::vector<std::string> names = result_files(job_.task);
    if (request_.embeddings) names.emplace_back(kEmbeddingsFile);
    input_key_ = name_of(split_);
    for (const fs::path& input : inputs_of(model_, request_)) {
      input_key_ += "\n" + input.string();
      for (const std::string& name : names) {
        const fs::path result = out_.path() / name;
        std::error_code absent;
        if (fs::equivalent(input, result, absent))
          throw InputError("the results would replace the input {}; choose another --out", result.string());
      }
    }

    if (job_.task.streaming) input_key_ = "the index of any inputs";
    for (const std::string& name : names) out_.require_replaceable(name, input_key_);

    std::error_code error;
    fs::create_directories(out_.path(), error);
    if (error) throw InputError("cannot make the folder {}: {}", out_.path().string(), error.message());
  }

  [[nodiscard]] std::unique_ptr<LoadedModel> load_member(const fs::path& path) const {
    auto member = std::make_unique<LoadedModel>(path, context_, device_, request_, labelled_);
    require_same_outputs(model_, *member);
    return member;
  }

  /// The members of an ensemble run one after another, so only two are in memory at once.
  TensorMap combined_rows() {
    std::vector<TensorMap> members{
        model_.rows(group_, split_, request_.out ? RowsFor::kPredictions : RowsFor::kScores)};
    for (const fs::path& path : request_.ensemble)
      members.push_back(load_member(path)->rows(group_, split_, RowsFor::kPredictions));
    if (members.size() == 1) return members[0];

    TensorMap rows = job_.task.combine(members);
    if (request_.embeddings) rows["embedding"] = join_embeddings(members);
    return rows;
  }

  Json evaluate_in_batches() {
    const Task& task = job_.task;
    const TensorMap rows = combined_rows();

    Json result = Json::object();
    if (labelled_) {
      result = describe_scoring(model_, split_, uses_own_data());
      result["metrics"] = task.scorer_of_results()->score(rows);
    }
    if (!request_.out || !group_.is_first()) return result;

    const std::vector<std::string> names = job_.catalog->names(job_.samples(split_), /*with_roots=*/!labelled_);
    out_.write(input_key_, [&](const fs::path& scratch) {
      task.writer->write(scratch, names, rows);
      if (task.picture_writer) task.picture_writer->write(scratch, names, rows);
      if (request_.embeddings) write_embeddings(scratch, job_, job_.samples(split_), rows.at("embedding"));
    });
    result["predictions"] = (out_.path() / task.writer->files()[0]).string();
    if (request_.embeddings) result["embeddings"] = (out_.path() / kEmbeddingsFile).string();
    return result;
  }

  /// Here the members of an ensemble run together, and whole samples are dealt to the ranks.
  Json predict_streamed() {
    const StreamingPredictor& predictor = *job_.task.streaming;
    std::vector<std::unique_ptr<LoadedModel>> others;
    std::vector<StreamingPredictor::Member> ensemble{{job_.task.model, model_.config.resolved()}};
    for (const fs::path& path : request_.ensemble) {
      others.push_back(load_member(path));
      ensemble.push_back({others.back()->job.task.model, others.back()->config.resolved()});
    }
    for (const StreamingPredictor::Member& member : ensemble) member.model.module->eval();

    const SampleIds& ids = job_.samples(split_);
    std::vector<std::string> folders;
    for (const int64_t id : ids) {
      const auto [stem, ending, input] = predictor.destination(id);
      folders.push_back(out_.choose_name(stem, ending, input));
    }
    group_.barrier();  // All ranks have chosen the same names, since none has written yet.

    const at::NoGradGuard no_grad;
    const Autocast autocast(job_.model.precision(), device_.get().type());
    std::map<int64_t, TensorMap> mine;
    for (int64_t i = group_.rank(); i < std::ssize(ids); i += group_.size()) {
      out_.write(predictor.destination(ids[i]).input,
                 [&](const fs::path& scratch) { mine[i] = predictor.predict(ids[i], ensemble, scratch / folders[i]); });
    }

    const TensorMap rows = gather_rows(group_, mine).value_or(TensorMap{});
    const fs::path index = out_.path() / kPredictionsTable;
    if (group_.is_first()) {
      out_.write(input_key_, [&](const fs::path& scratch) {
        if (fs::exists(index)) fs::copy(index, scratch);
        predictor.write_index(scratch, job_.catalog->names(ids, /*with_roots=*/true), folders, rows);
      });
    }
    return {{"predictions", index.string()}};
  }

  const InferenceRequest& request_;
  bool labelled_;
  Device device_;
  Group group_;
  Context context_;
  LoadedModel model_;
  const Job& job_ = model_.job;
  Split split_ = Split::kTest;  // Other data than the model's own is one test split.
  ResultFolder out_;
  std::string input_key_;  // The text by which the result folder knows these inputs.
};

}  // namespace

Json evaluate_model(const Context& context, const InferenceRequest& request) {
  return Inference(context, request, /*labelled=*/true).run();
}

Json predict_with_model(const Context& context, const InferenceRequest& request) {
  return Inference(context, request, /*labelled=*/false).run();
}

}  // namespace lockstep
