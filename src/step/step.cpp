#include "step/step.h"

#include "core/random.h"
#include "core/signals.h"
#include "kernels/shared_norm.h"
#include "kernels/weight_copies.h"

namespace lockstep {
namespace {

/// The last two numbers of the flat vector are the votes.
constexpr int64_t kVoteSlots = 2, kSaveVote = -2, kStopVote = -1;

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
      objective_(*job.task.objective),
      group_(group),
      model_(job.model),
      plan_(job.plan),
      loss_terms_(std::ssize(objective_.description.terms)),
      terms_(loss_terms_ + std::ssize(objective_.description.running_metrics)),
      updater_(job.config, job.task.model, job.model, job.device),
      sum_(group, sum_options(job, terms_)),
      counts_(model_.counters().new_zeros(std::max<int64_t>(1, objective_.description.count_size))),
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
  for (const auto& [name, tensor] : model_.changed_by_forward()) pass_state_.push_back(tensor);

  update_state_ = updater_.tensors();
  update_state_.insert(update_state_.end(), {model_.flat(), model_.counters(), sum_.total(), first_sweep_.parameters,
                                             first_sweep_.rest, first_sweep_.norm});
  std::erase_if(update_state_, [](const Tensor& tensor) { return !tensor.defined(); });
}

QueuedStep Step::run(Clock clock, const NextBatch& next_batch, Votes votes) {
  frozen_ = clock.step < clock.steps_until(job_.task.model.unfreeze_after);
  backward_.set_frozen(frozen_);
  const double rate = updater_.set_rates(clock);

  // A loss that counts its labels needs all micro-batches prepared before the first pass.
  std::vector<TensorMap> batches;
  if (needs_counting()) {
    batches = prepare_and_count(next_batch);
  } else {
    const int64_t samples = clock.at(clock.step + 1).position - clock.position;
    job_.device.send(at::tensor(samples), counts_);
  }

  const bool sweeps_twice = job_.config.sharpness.enabled();
  run_passes(clock.step, /*sweep=*/0, votes, [&](int64_t round) {
    if (round < std::ssize(batches)) return batches[round];
    TensorMap batch = next_batch();
    if (sweeps_twice) batches.push_back(batch);
    return batch;
  });
  if (sweeps_twice) {
    replayer_.run({"ascent", [this](const TensorMap&) { return ascend(); }, update_state_}, {});
    run_passes(clock.step, /*sweep=*/1, Votes{}, [&](int64_t round) { return batches[round]; });
  }

  const auto update = [this, sweeps_twice](const TensorMap&) {
    if (sweeps_twice) descend();
    return commit();
  };
  const TensorMap result = replayer_.run({frozen_ ? "frozen update" : "update", update, update_state_}, {});

  clock.advance();
  return {clock, rate, Download(result.at("report")), std::exchange(passes_, {})};
}

void Step::run_passes(int64_t step, int64_t sweep, Votes votes, const std::function<TensorMap(int64_t)>& batch_of) {
  const Tensor contribution = sum_.contribution();
  for (int64_t round = 0; round < plan_.rounds(); ++round) {
    sum_.begin(round);
    if (const auto number = plan_.number_in(round)) {
      run_pass(step, sweep, *number, batch_of(round));
    } else {
      contribution.fill_(-0.0);  // Adding this changes no bit of a sum, not even the sign of a zero.
      for (size_t slice = 0; slice < sum_.slices().size(); ++slice) sum_.written(slice);
    }

    // A request that came during the pass counts too, or one more step would be taken.
    if (votes.stop || stop_requested()) contribution[kStopVote].fill_(1);
    if (votes.save) contribution[kSaveVote].fill_(1);
    sum_.add();
  }
}

/// Fills this rank's contribution from the micro-batch with this `number`.
void Step::run_pass(int64_t step, int64_t sweep, int64_t number, const TensorMap& batch) {
  job_.device.seed(Random(job_.config.seed, Purpose::kDropout, {step, number, sweep}).bits());

  // Without counting, nothing comes between preparing a batch and its pass, so the two are one graph.
  const auto run = [this](const TensorMap& input) { return pass(needs_counting() ? input : prepare(input)); };
  const Phase phase{frozen_ ? "frozen pass" : "pass", run, pass_state_, !*job_.config.train.deterministic};
  const TensorMap result = replayer_.run(phase, batch);

  losses_in(sum_.contribution())[number].copy_(result.at("terms"));
  if (sweep > 0 || !result.contains("output")) return;

  passes_.push_back({.number = number, .outputs = Download(result.at("output"))});
  if (result.contains("own_share")) passes_.back().own_share.emplace(result.at("own_share"));
}

/// SAM's move uphill, between its two sweeps.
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

/// Undoes that move, and takes all but the gradients from the first sweep.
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
    counts_ += objective_.count(batch);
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
  const Tensor buffers = model_.buffers();
  const Tensor buffers_before = buffers.clone();

  TensorMap result;
  Loss loss;
  {
    const NormSharing sharing(shares_norms(job_) ? [this](const Tensor& sums) { group_.all_reduce(sums); }
                                                 : NormSharing::Sum());
    const Autocast autocast(model_.precision(), job_.device.get().type());
    const WeightCopies copies(model_.parameters(), model_.precision().autocast);
    const TensorMap outputs = job_.task.model.forward(batch);
    loss = objective_.loss(outputs, batch, counts_);
    if (job_.task.label_judge) result["output"] = outputs.at("output").detach();
  }
  backward_.run(loss.terms, updater_.loss_scale());

  // Every micro-batch starts from the same buffers. Their change is what travels, so a constant one stays exact.
  const Tensor contribution = sum_.contribution();
  Tensor changes = contribution.narrow(0, model_.parameters().numel(), buffers.numel());
  at::sub_out(changes, buffers, buffers_before);
  buffers.copy_(buffers_before);
  contribution.slice(0, model_.flat().numel()).zero_();

  const Tensor terms = loss.terms.detach();
  result["terms"] =
      terms_ == loss_terms_ ? terms : at::cat({terms.view(-1), loss.running_metrics.type_as(terms).view(-1)});
  if (result.contains("output") && batch.contains("own_share")) result["own_share"] = batch.at("own_share");
  return result;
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
