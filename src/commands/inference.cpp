// `eval` and `predict`: a stored model, or an ensemble of them, on some data.
#include "commands/embeddings.h"
#include "commands/intervals.h"
#include "commands/loaded_model.h"
#include "commands/resume_rules.h"
#include "core/console.h"
#include "run/agreement.h"
#include "run/device_check.h"
#include "run/evaluation.h"
#include "storage/find_weights.h"
#include "storage/folds_folder.h"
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

/// The models that a request names. The folder of a cross-validation stands for its folds.
struct Members {
  Members(const InferenceRequest& request, bool labelled) {
    add(request.model);
    for (const fs::path& member : request.ensemble) add(member);

    const FoldsFolder folds(request.model);
    if (labelled && folds.count_folds()) known_to_folds = std::make_shared<KnownSamples>(folds.known_samples());
  }

  void add(const fs::path& model) {
    const FoldsFolder folds(model);
    std::ranges::copy(folds.count_folds() ? folds.finished_runs() : std::vector{model}, std::back_inserter(paths));
  }

  [[nodiscard]] std::span<const fs::path> others() const { return std::span(paths).subspan(1); }

  std::vector<fs::path> paths;
  std::shared_ptr<const KnownSamples> known_to_folds;  ///< Set if the folds of a cross-validation are to be scored.
};

/// Every other sample of their own data was trained on by most of the folds.
void require_test_split_of_folds(const Job& job, const InferenceRequest& request) {
  if (request.split.value_or(Split::kTest) == Split::kTest && !job.samples(Split::kTest).empty()) return;
  throw InputError(
      "the folds together can be scored only on data that none of them has seen: a test split that the data has, or "
      "other data with --data. The scores of the cross-validation itself are in {}",
      (request.model / kFoldResults).string());
}

void require_same_task(const LoadedModel& model, const Members& members, const InferenceRequest& request) {
  for (const fs::path& member : members.others()) {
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
  if (other.job.samples(Split::kTest) != first.job.samples(Split::kTest))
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
        members_(request, labelled),
        model_(members_.paths[0], context_, device_, request, labelled, members_.known_to_folds),
        out_(request.out.value_or(""), request.overwrite) {}

  Json run() {
    require_agreement(group_, {{"the model's step", model_.file.step}, {"the data", job_.catalog->fingerprint()}});
    require_agreement(group_, shared_facts(model_.config));
    require_same_task(model_, members_, request_);
    choose_kernels(device_, group_, model_.config.train.skip_kernels);

    if (uses_own_data() && members_.known_to_folds) {
      require_test_split_of_folds(job_, request_);
    } else if (uses_own_data()) {
      split_ = choose_split(job_, model_.file, request_.split);
    }
    if (request_.out) reserve_results();

    Json result = {{"model", model_.path.string()},
                   {"weights", model_.file.kind},
                   {"step", model_.file.step},
                   {"samples", job_.samples(split_).size()}};
    if (members_.paths.size() > 1) result["models"] = members_.paths.size();
    if (members_.paths[0] != request_.model) result["model"] = request_.model.string();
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
    if (labelled_) names.emplace_back(kScoresTable);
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
    for (const char* name : outdated_results()) {
      if (out_.is_ours(name)) out_.require_replaceable(name, input_key_);
    }

    std::error_code error;
    fs::create_directories(out_.path(), error);
    if (error) throw InputError("cannot make the folder {}: {}", out_.path().string(), error.message());
  }

  /// What an earlier command may have written beside its predictions, and would pass for results of this one.
  [[nodiscard]] std::vector<const char*> outdated_results() const {
    std::vector<const char*> names;
    if (!request_.embeddings) names.push_back(kEmbeddingsFile);
    if (!labelled_) names.push_back(kScoresTable);
    return names;
  }

  void remove_outdated_results() const {
    for (const char* name : outdated_results()) {
      if (!out_.remove_if_ours(name)) continue;
      say("note    removed {}, which belonged to the earlier predictions", (out_.path() / name).string());
    }
  }

  [[nodiscard]] std::unique_ptr<LoadedModel> load_member(const fs::path& path) const {
    auto member = std::make_unique<LoadedModel>(path, context_, device_, request_, labelled_, members_.known_to_folds);
    require_same_outputs(model_, *member);
    return member;
  }

  /// Loads the other members into `others`, for an ensemble that runs together.
  std::vector<StreamingPredictor::Member> load_all_members(std::vector<std::unique_ptr<LoadedModel>>& others) const {
    std::vector<StreamingPredictor::Member> ensemble{{job_.task.model, model_.config.resolved()}};
    for (const fs::path& path : members_.others()) {
      others.push_back(load_member(path));
      ensemble.push_back({others.back()->job.task.model, others.back()->config.resolved()});
    }
    for (const StreamingPredictor::Member& member : ensemble) member.model.module->eval();
    return ensemble;
  }

  TensorMap combined_rows(const std::vector<SampleIds>& batches, RowsFor purpose) {
    const Task& task = job_.task;
    if (members_.others().empty()) return model_.rows(group_, batches, purpose);

    if (task.scorer_of_ensemble) {
      std::vector<std::unique_ptr<LoadedModel>> others;
      const std::vector<StreamingPredictor::Member> ensemble = load_all_members(others);
      return model_.rows(group_, batches, purpose, task.scorer_of_ensemble(ensemble).get());
    }

    // Otherwise the members run one after another, so only two are in memory at once.
    if (!task.scorer_of_results()->scores_whole_batches()) purpose = RowsFor::kPredictions;
    std::vector<TensorMap> members{model_.rows(group_, batches, purpose)};
    for (const fs::path& path : members_.others()) members.push_back(load_member(path)->rows(group_, batches, purpose));

    TensorMap rows = task.combine(members);
    if (request_.embeddings) rows["embedding"] = join_embeddings(members);
    return rows;
  }

  Json score(const TensorMap& rows) {
    const Scorer& scorer = *job_.task.scorer_of_results();
    Json result = describe_scoring(model_, split_, uses_own_data());
    result["metrics"] = scorer.score(rows);
    if (scorer.scores_whole_batches() && !members_.others().empty())
      warn("your own metrics can score only one model at a time, so these are the means of the folds' scores");
    if (request_.bootstrap.resamples == 0) return result;

    const SampleIds& ids = job_.samples(split_);
    const auto evaluate_again = [this](const auto& batches) { return combined_rows(batches, RowsFor::kScores); };
    const Drawable drawable =
        scorer.scores_whole_batches() ? drawable_batches(job_, ids, evaluate_again) : drawable_samples(job_, ids, rows);
    if (group_.is_first()) result.update(describe_intervals(job_, result.at("metrics"), drawable, request_.bootstrap));
    return result;
  }

  Json evaluate_in_batches() {
    const Task& task = job_.task;
    const TensorMap rows = combined_rows(cut_into_batches(job_, job_.samples(split_)),
                                         request_.out ? RowsFor::kPredictions : RowsFor::kScores);

    Json result = labelled_ ? score(rows) : Json::object();
    if (!request_.out || !group_.is_first()) return result;

    const std::vector<std::string> names = job_.catalog->names(job_.samples(split_), /*with_roots=*/!labelled_);
    out_.write(input_key_, [&](const fs::path& scratch) {
      task.writer->write(scratch, names, rows);
      if (task.picture_writer) task.picture_writer->write(scratch, names, rows);
      if (request_.embeddings) write_embeddings(scratch, job_, job_.samples(split_), rows.at("embedding"));
      if (labelled_) publish_file(scratch / kScoresTable, table_as_csv(scores_in(result).whole_table()));
      remove_outdated_results();
    });
    result["predictions"] = (out_.path() / task.writer->files()[0]).string();
    if (labelled_) result["scores"] = (out_.path() / kScoresTable).string();
    if (request_.embeddings) result["embeddings"] = (out_.path() / kEmbeddingsFile).string();
    return result;
  }

  /// Here the members of an ensemble run together, and whole samples are dealt to the ranks.
  Json predict_streamed() {
    const StreamingPredictor& predictor = *job_.task.streaming;
    std::vector<std::unique_ptr<LoadedModel>> others;
    const std::vector<StreamingPredictor::Member> ensemble = load_all_members(others);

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
        remove_outdated_results();
      });
    }
    return {{"predictions", index.string()}};
  }

  const InferenceRequest& request_;
  bool labelled_;
  Device device_;
  Group group_;
  Context context_;
  Members members_;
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
