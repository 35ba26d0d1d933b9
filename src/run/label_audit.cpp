#include "run/label_audit.h"

#include <cmath>
#include <cstring>

#include "formats/csv.h"
#include "run/evaluation.h"

namespace lockstep {
namespace {

constexpr const char* kHistoryName = "label_audit/history";
constexpr int64_t kWeightSum = 0, kMarginSum = 1, kLowestMean = 2, kSuggestion = 3, kVotes = 4, kHistoryColumns = 5;

/// Its rows are the model's outputs as they are.
class OutputScorer : public Scorer {
 public:
  [[nodiscard]] std::vector<Metric> metrics() const override { return {}; }
  [[nodiscard]] TensorMap evaluate(const Model& model, const TensorMap& batch, RowsFor /*purpose*/) const override {
    return {{"output", model.forward(batch).at("output")}};
  }
  [[nodiscard]] Json score(const TensorMap& /*rows*/) const override { return {}; }
};

/// Margins in training and those of the final weights have different scales. This puts each kind on the same one.
void set_doubts(std::vector<Suspect>& suspects) {
  if (suspects.empty()) return;
  std::vector<double> margins(suspects.size());
  std::ranges::transform(suspects, margins.begin(), [](const Suspect& suspect) { return suspect.verdict.margin; });
  std::ranges::sort(margins);

  const auto quartile = [&](size_t number) { return margins[number * margins.size() / 4]; };
  const double range = quartile(3) - quartile(1);
  for (Suspect& suspect : suspects) suspect.doubt = (quartile(2) - suspect.verdict.margin) / (range > 0 ? range : 1);
}

}  // namespace

LabelAudit::LabelAudit(const Job& job, Group& group) : job_(job), group_(group), stream_(job.stream()) {
  if (!job.task.label_judge) return;

  const SampleIds& train = job.samples(Split::kTrain);
  row_of_.resize(std::ranges::max(train) + 1);
  for (int64_t row = 0; row < std::ssize(train); ++row) row_of_[train[row]] = row;
  history_ = at::zeros({std::ssize(train), kHistoryColumns}, at::kFloat);
}

void LabelAudit::add(const QueuedStep& step) {
  for (const PassOutputs& pass : step.passes) {
    const Pick pick = job_.plan.pick(stream_, step.clock.at(step.clock.step - 1), pass.number);
    const std::vector<LabelVerdict> verdicts =
        job_.task.label_judge.judge(pick.ids, pass.outputs.get().to(at::kDouble));

    // An image that is mixed with another says less about its own label.
    const float weight = pass.own_share ? pass.own_share->get().item<float>() : 1;
    for (int64_t row = 0; row < std::ssize(verdicts); ++row) {
      const auto margin = static_cast<float>(verdicts[row].margin);
      if (!std::isfinite(margin) || weight == 0) continue;
      visits_.push_back({pick.position_of(row), pick.ids[row], verdicts[row].suggestion, margin, weight});
    }
  }
}

void LabelAudit::merge() {
  if (!history_.defined()) return;

  const std::string mine(reinterpret_cast<const char*>(visits_.data()), std::span(visits_).size_bytes());
  visits_.clear();
  std::vector<Visit> all;
  for (const std::string& bytes : group_.gather_bytes(mine)) {
    const size_t before = all.size();
    all.resize(before + bytes.size() / sizeof(Visit));
    bytes.copy(reinterpret_cast<char*>(all.data() + before), bytes.size());
  }
  std::ranges::sort(all, {}, &Visit::position);

  auto history = history_.accessor<float, 2>();
  for (const Visit& visit : all) {
    auto sample = history[row_of_[visit.id]];
    const bool is_first = sample[kWeightSum] == 0;
    sample[kWeightSum] += visit.weight;
    sample[kMarginSum] += visit.weight * visit.margin;

    // The mean starts from one margin of 0, so that a single unlucky view counts for less.
    const float mean = sample[kMarginSum] / (sample[kWeightSum] + 1);
    sample[kLowestMean] = is_first ? mean : std::min(mean, sample[kLowestMean]);

    // The suggestion is the rival that has won by most in all, by Boyer and Moore's majority vote.
    const auto rival = static_cast<float>(visit.suggestion);
    const float votes = visit.weight * std::max(0.0F, -visit.margin);
    sample[kVotes] += rival == sample[kSuggestion] ? votes : -votes;
    if (sample[kVotes] <= 0) sample[kSuggestion] = rival;
    sample[kVotes] = std::abs(sample[kVotes]);
  }
}

TensorMap LabelAudit::state() const { return history_.defined() ? TensorMap{{kHistoryName, history_}} : TensorMap{}; }

void LabelAudit::resume(const TensorMap& state) {
  if (history_.defined() && state.contains(kHistoryName)) history_.copy_(state.at(kHistoryName));
}

std::vector<Suspect> LabelAudit::training_suspects() const {
  std::vector<Suspect> suspects;
  const auto history = history_.accessor<float, 2>();
  for (const int64_t id : job_.samples(Split::kTrain)) {
    const auto sample = history[row_of_[id]];
    if (sample[kWeightSum] == 0) continue;
    suspects.push_back({id, Split::kTrain, {sample[kLowestMean], static_cast<int64_t>(sample[kSuggestion])}});
  }
  return suspects;
}

std::optional<std::vector<Suspect>> LabelAudit::held_out_suspects() const {
  // The outputs of a whole split may be large, so they are judged a stretch at a time.
  constexpr int64_t kBatchesAtOnce = 128;
  const int64_t stretch = kBatchesAtOnce * job_.eval_batch_size;

  std::vector<Suspect> suspects;
  for (const Split split : {Split::kVal, Split::kTest}) {
    const SampleIds& all = job_.samples(split);
    for (int64_t first = 0; first < std::ssize(all); first += stretch) {
      const SampleIds ids(all.begin() + first, all.begin() + std::min(first + stretch, std::ssize(all)));
      const std::optional<TensorMap> rows = evaluate(job_, OutputScorer(), group_, ids, RowsFor::kScores);
      if (!rows) return std::nullopt;

      const std::vector<LabelVerdict> verdicts = job_.task.label_judge.judge(ids, rows->at("output").to(at::kDouble));
      for (size_t i = 0; i < ids.size(); ++i) {
        if (std::isfinite(verdicts[i].margin)) suspects.push_back({ids[i], split, verdicts[i]});
      }
    }
  }
  return suspects;
}

std::optional<std::vector<Suspect>> LabelAudit::rank_suspects() const {
  std::optional<std::vector<Suspect>> held_out = held_out_suspects();
  if (!held_out) return std::nullopt;
  set_doubts(*held_out);

  std::vector<Suspect> suspects = training_suspects();
  set_doubts(suspects);
  suspects.insert(suspects.end(), held_out->begin(), held_out->end());
  std::ranges::stable_sort(suspects, std::greater(), &Suspect::doubt);
  return suspects;
}

std::string suspects_table(const Job& job, const std::vector<Suspect>& suspects) {
  std::string table = csv_row({"sample", "split", "label", "suggestion", "doubt", "margin"});
  for (const auto& [id, split, verdict, doubt] : suspects) {
    table += csv_row({job.catalog->name(id), name_of(split), job.dataset->label_in_words(id),
                      job.task.label_judge.suggestions[verdict.suggestion], fmt::format("{:.4f}", doubt),
                      fmt::format("{:.4f}", verdict.margin)});
  }
  return table;
}

}  // namespace lockstep
