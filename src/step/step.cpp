#include "step/step.h"

#include "core/random.h"
#include "core/signals.h"
#include "kernels/shared_norm.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

constexpr int64_t kVoteSlots = 2;

bool shares_norms(const Job& job) { return job.config.train.sync_norm && job.placement.ranks > 1; }

GradientSum::Options sum_options(const Job& job, int64_t terms) {
  const TrainConfig& train = job.config.train;
  return {.size = job.model.flat().numel() + job.plan.micro_batches() * terms + kVoteSlots,
          .rounds = job.plan.rounds(),
          .tensors = job.model.flat().options(),
          .ordered = *train.deterministic,
          .slices = slice_gradients(job),
          .wire_type = train.compression == "none" ? std::nullopt : Precision(train.compression).autocast};
}

}  // namespace

Step::Step(Job& job, Group& group, std::unique_ptr<Recorder> recorder)
    : job_(job),
      group_(group),
      model_(job.model),
      plan_(job.plan),
      loss_terms_(std::ssize(job.task->loss_terms())),
      terms_(loss_terms_ + std::ssize(job.task->running_metrics())),
      updater_(job.config, *job.task, job.model, job.device),
      sum_(group, sum_options(job, terms_)),
      counts_(model_.counters().new_zeros(std::max<int64_t>(1, job.task->count_size()))),
      backward_(job, sum_.contribution(), sum_.slices(), [this](size_t slice) { sum_.written(slice); }),
      // NCCL wants all ranks to capture a collective together, but they meet new shapes at different steps.
      replayer_(job.device, shares_norms(job) ? nullptr : std::move(recorder)) {
  if (job.config.sharpness.enabled()) {
    const Tensor parameters = model_.parameters();
    first_sweep_ = {parameters.clone(), sum_.contribution().slice(0, parameters.numel()).clone(),
                    parameters.new_zeros({})};
  }
  list_state();
}

void Step::list_state() {
  pass_state_ = {sum_.contribution()};
  for (const auto& [name, tensor] : model_.unlearnt()) pass_state_.push_back(tensor);

  update_state_ = updater_.tensors();
  update_state_.insert(update_state_.end(), {model_.flat(), model_.counters(), sum_.total(), first_sweep_.parameters,
                                             first_sweep_.rest, first_sweep_.norm});
  std::erase_if(update_state_, [](const Tensor& tensor) { return !tensor.defined(); });
}

QueuedStep Step::run(Clock clock, const NextBatch& next_batch, Votes votes) {
  frozen_ = clock.step < clock.steps_until(job_.task->thaw());
  backward_.set_frozen(frozen_);
  const double rate = updater_.set_rates(clock);
  std::vector<TensorMap> batches;
  if (job_.task->count_size() > 0) {
    batches = prepare_and_count(next_batch);
  } else {
    job_.device.send(at::tensor(clock.at(clock.step + 1).position - clock.position), counts_);
  }
  const bool twice = job_.config.sharpness.enabled();
  run_passes(clock.step, 0, votes, [&](int64_t round) {
    if (round < std::ssize(batches)) return batches[round];
    return twice ? batches.emplace_back(next_batch()) : next_batch();
  });
  if (twice) {
    replayer_.run({"ascent", [this](const TensorMap&) { return ascend(); }, update_state_}, {});
    run_passes(clock.step, 1, {}, [&](int64_t round) { return batches[round]; });
  }
  const auto update = [this, twice](const TensorMap&) {
    if (twice) descend();
    return commit();
  };
  const TensorMap result = replayer_.run({frozen_ ? "frozen update" : "update", update, update_state_}, {});
  clock.advance();
  return {clock, rate, Download(result.at("report"))};
}

void Step::run_passes(int64_t step, int64_t sweep, Votes votes, const std::function<TensorMap(int64_t)>& batch_of) {
  const Tensor contribution = sum_.contribution();
  for (int64_t round = 0; round < plan_.rounds(); ++round) {
    sum_.begin(round);
    if (const auto number = plan_.number_in(round)) {
      job_.device.seed(Random(job_.config.seed, Purpose::kDropout, {step, *number, sweep}).bits());
      // With constant counts nothing comes between preparing and the pass, so they are one graph.
      const auto run = [this](const TensorMap& batch) {
        return pass(job_.task->count_size() > 0 ? batch : prepare(batch));
      };
      const Phase phase{frozen_ ? "frozen pass" : "pass", run, pass_state_, !*job_.config.train.deterministic};
      const TensorMap result = replayer_.run(phase, batch_of(round));
      losses_in(contribution)[*number].copy_(result.at("terms"));
    } else {
      contribution.fill_(-0.0);  // Adding this changes no bit of a sum, not even the sign of a zero.
      for (size_t slice = 0; slice < sum_.slices().size(); ++slice) sum_.written(slice);
    }
    // A request that came during the pass counts too, or one more step would be taken.
    if (votes.stop || stop_requested()) contribution[-1].fill_(1);

    if (votes.save) contribution[-2].fill_(1);
    sum_.add();
  }
}

TensorMap Step::ascend() {
  const Tensor parameters = model_.parameters();
  Tensor gradients = sum_.total().slice(0, 0, parameters.numel());
  if (updater_.loss_scale().defined()) gradients = gradients / updater_.loss_scale();
  first_sweep_.parameters.copy_(parameters);
  first_sweep_.rest.copy_(sum_.total().slice(0, parameters.numel()));
  first_sweep_.norm.copy_(flat_norm(gradients));
  parameters.add_(job_.config.sharpness.ascent(parameters, gradients));
  return {};
}

void Step::descend() {
  const Tensor total = sum_.total();
  model_.parameters().copy_(first_sweep_.parameters);
  // What is about to be dropped must be finite too. If it is not, this spoils the gradient, and the step is skipped.
  total[0].add_(0 * (first_sweep_.norm + losses_in(total).sum()));
  total.slice(0, model_.parameters().numel()).copy_(first_sweep_.rest);
}

std::vector<TensorMap> Step::prepare_and_count(const NextBatch& next_batch) {
  const auto run = [this](const TensorMap& loaded) {
    TensorMap batch = prepare(loaded);
    counts_ += job_.task->count(batch);
    return batch;
  };
  std::vector<TensorMap> prepared;
  counts_.zero_();
  for (int64_t round = 0; plan_.number_in(round); ++round)
    prepared.push_back(replayer_.run({"prepare", run, {&counts_, 1}}, next_batch()));
  group_.all_reduce(counts_);
  return prepared;
}

TensorMap Step::prepare(const TensorMap& loaded) const { return model_.conform(job_.dataset->prepare(loaded)); }

TensorMap Step::pass(const TensorMap& batch) {
  const Tensor buffers = model_.buffers(), buffers_before = buffers.clone();
  Tensor terms;
  {
    const NormSharing sharing(shares_norms(job_) ? [this](const Tensor& sums) { group_.all_reduce(sums); }
                                                 : NormSharing::Sum());
    const Autocast autocast(model_.precision(), job_.device.get().type());
    const WeightCopies copies(model_.parameters(), model_.precision().autocast);
    terms = job_.task->loss(batch, counts_);
  }
  backward_.run(terms, updater_.loss_scale());

  // Every micro-batch starts from the same buffers. Their change is what travels, so a constant one stays exact.
  const Tensor contribution = sum_.contribution();
  Tensor changes = contribution.narrow(0, model_.parameters().numel(), buffers.numel());
  at::sub_out(changes, buffers, buffers_before);
  buffers.copy_(buffers_before);
  contribution.slice(0, model_.flat().numel()).zero_();
  if (terms_ == loss_terms_) return {{"terms", terms.detach()}};
  return {{"terms", at::cat({terms.detach().view(-1), job_.task->running_values().type_as(terms).view(-1)})}};
}

TensorMap Step::commit() {
  const Tensor total = sum_.total();
  const int64_t weights = model_.flat().numel();
  const Tensor outcome = updater_.apply(total.slice(0, 0, weights), losses_in(total), plan_.micro_batches(), frozen_);
  return {{"report", at::cat({total.slice(0, weights), outcome})}};
}

Tensor Step::losses_in(const Tensor& vector) const {
  return vector.slice(0, model_.flat().numel(), -kVoteSlots).view({plan_.micro_batches(), terms_});
}

StepResult Step::read(const QueuedStep& step) const {
  const Tensor report = step.report.get().to(at::kDouble);
  const double* next = report.const_data_ptr<double>();
  StepResult result{step.clock, step.rate};
  result.running.resize(terms_ - loss_terms_);
  for (int64_t number = 0; number < plan_.micro_batches(); ++number, next += terms_) {
    result.losses.emplace_back(next, next + loss_terms_);
    std::transform(next + loss_terms_, next + terms_, result.running.begin(), result.running.begin(), std::plus());
  }
  result.votes.save = *next++ > 0;
  result.votes.stop = *next++ > 0;
  result.gradient_norm = *next++;
  result.skipped = *next++ > 0;
  result.loss_scale = *next;
  return result;
}

}  // namespace lockstep
