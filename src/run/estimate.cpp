#include "run/estimate.h"

#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "core/console.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "run/evaluation.h"
#include "step/memory_fit.h"
#include "step/step.h"

namespace lockstep {
namespace {

/// On CPU, a step or an evaluation is tried with fewer samples if it would take longer than this.
constexpr double kLongestTrialSeconds = 1;

/// The first call of some work is slower than the later ones. It is left out, unless it is too slow to repeat.
constexpr double kTooSlowToRepeat = 0.7;

int64_t host_bytes_now() {
  int64_t reserved_pages = 0, resident_pages = 0;
  std::ifstream("/proc/self/statm") >> reserved_pages >> resident_pages;
  return resident_pages * ::sysconf(_SC_PAGESIZE);
}

std::string in_gigabytes(double bytes) { return fmt::format("{:.1f} GB", bytes / 1e9); }

/// What some work on so many samples took.
struct TriedWork {
  int64_t samples;
  double seconds;
  int64_t bytes;  ///< What the process held afterwards.
};

/// Tries work on more and more samples: on all that are `wanted`, unless that would take too long.
std::vector<TriedWork> try_growing(int64_t first, int64_t wanted, const std::function<TriedWork(int64_t)>& try_work) {
  constexpr int64_t kLargestGrowth = 16;
  std::vector<TriedWork> tried{try_work(std::min(first, wanted))};
  while (tried.back().samples < wanted) {
    // A second size is always tried, since one alone cannot tell the fixed cost from that of a sample.
    const auto growth = static_cast<int64_t>(kLongestTrialSeconds / tried.back().seconds);
    if (growth < 2 && tried.size() > 1) break;
    tried.push_back(try_work(std::min(wanted, tried.back().samples * std::clamp<int64_t>(growth, 2, kLargestGrowth))));
  }
  return tried;
}

/// Continues the line through the last two trials, up to `samples`.
template <class Measure>
double extrapolate(const std::vector<TriedWork>& tried, Measure TriedWork::* measure, int64_t samples) {
  const TriedWork& last = tried.back();
  if (last.samples >= samples) return static_cast<double>(last.*measure);

  const TriedWork& before = tried[tried.size() - 2];
  const double slope =
      static_cast<double>(last.*measure - before.*measure) / static_cast<double>(last.samples - before.samples);
  return static_cast<double>(last.*measure) + std::max(0.0, slope) * static_cast<double>(samples - last.samples);
}

class Estimator {
 public:
  explicit Estimator(Job& job) : job_(job), config_(job.config), alone_({}, job.device.get()) {
    if (job.device.is_cuda() && config_.train.capture) make_recorder_ = cuda::make_recorder;

    const Stopwatch fitting;
    if (job.device.is_cuda() && !config_.train.sync_norm) fit_batches(job, alone_, make_recorder_);
    fitting_seconds_ = fitting.seconds();

    end_ = job.clock().at(job.clock().steps_until(config_.train.duration));
    for (int64_t round = 0; const auto number = job.plan.number_in(round); ++round)
      own_samples_ += job.plan.size_of(*number, /*variant=*/0);
    micro_batch_ = job.plan.size_of(/*number=*/0, /*variant=*/0);
  }

  /// "seconds" is the whole run, without what came before this was made.
  Json estimate() {
    const int64_t first = job_.device.is_cuda() ? own_samples_ : 2;
    const std::vector<TriedWork> steps = try_growing(first, own_samples_, [this](int64_t n) { return try_steps(n); });
    const double step_seconds = extrapolate(steps, &TriedWork::seconds, own_samples_);
    double bytes = extrapolate(steps, &TriedWork::bytes, micro_batch_);

    double evaluating_seconds = 0;
    if (const int64_t size = std::min(job_.eval_batch_size, std::ssize(scored_samples())); size > 0) {
      const std::vector<TriedWork> batches =
          try_growing(job_.device.is_cuda() ? size : 2, size, [this](int64_t n) { return try_evaluation(n); });
      evaluating_seconds = extrapolate(batches, &TriedWork::seconds, size) * batches_scored(size);
      bytes = std::max(bytes, extrapolate(batches, &TriedWork::bytes, size));
    }

    return {{"seconds", fitting_seconds_ + step_seconds * static_cast<double>(end_.step) + evaluating_seconds},
            {"seconds_per_step", step_seconds},
            {"host_bytes", static_cast<int64_t>(bytes) + bytes_of_a_checkpoint()},
            {"gpu_bytes", job_.device.is_cuda() ? Json(cuda::peak_bytes(job_.device.get())) : Json()}};
  }

 private:
  /// Times whole steps of this many samples, with the loader at work beside them.
  TriedWork try_steps(int64_t samples) {
    constexpr int64_t kMostSteps = 12;
    constexpr double kEnoughSeconds = 0.25;
    job_.plan = BatchPlan({.batch_size = samples,
                           .micro_batch_size = micro_batch_,
                           .rank = 0,
                           .ranks = 1,
                           .seed = config_.seed,
                           .shared = false},
                          job_.dataset->batch_shapes());
    Step step(job_, alone_, make_recorder_ ? make_recorder_() : nullptr);
    Loader loader(*job_.dataset, job_.device, job_.workers, job_.plan.from(job_.stream(), job_.clock()));

    // The steps are those of the middle of the run, where a backbone that starts frozen has usually thawed.
    const Clock middle = job_.clock().at(end_.step / 2);
    const auto take_step = [&] { static_cast<void>(step.run(middle, [&] { return loader.next(); }, Votes{})); };

    // The first step lays the memory out. On a GPU, the first two record and check the graphs.
    const Stopwatch warming;
    for (int64_t i = 0; i < (make_recorder_ ? 2 * job_.plan.variants() : 1); ++i) take_step();
    job_.device.synchronize();

    // The very first step of the process pays for too much else to stand for the others.
    const bool may_stand = std::exchange(has_stepped_, true) && !job_.device.is_cuda();
    if (may_stand && warming.seconds() > kTooSlowToRepeat) return {samples, warming.seconds(), host_bytes_now()};

    const Stopwatch timing;
    const int64_t most = samples == own_samples_ ? kMostSteps : 1;
    int64_t taken = 0;
    for (; taken < most && timing.seconds() < kEnoughSeconds; ++taken) take_step();
    job_.device.synchronize();
    return {samples, timing.seconds() / static_cast<double>(taken), host_bytes_now()};
  }

  [[nodiscard]] const SampleIds& scored_samples() const {
    return job_.samples(job_.samples(Split::kVal).empty() ? Split::kTest : Split::kVal);
  }

  TriedWork try_evaluation(int64_t samples) {
    const SampleIds ids(scored_samples().begin(), scored_samples().begin() + samples);
    const auto score = [&] {
      const Stopwatch timing;
      evaluate(job_, *job_.task.scorer, alone_, ids, RowsFor::kScores);
      return timing.seconds();
    };

    const double first = score();
    return {samples, first < kTooSlowToRepeat / 2 ? score() : first, host_bytes_now()};
  }

  /// How many batches of this size the first rank evaluates in the whole run.
  [[nodiscard]] double batches_scored(int64_t size) const {
    const auto count = [&](Split split) { return std::ssize(job_.samples(split)); };
    const int64_t validations =
        std::min(end_.step, end_.periods(config_.eval.every)) + (end_.completes(config_.eval.every) ? 0 : 1);
    const int64_t each_time =
        count(Split::kVal) * (config_.train.ema_decay ? 2 : 1) + (config_.eval.score_train ? count(Split::kTrain) : 0);

    int64_t at_the_end = count(Split::kTest);
    if (job_.task.illustrator.draw_results)
      at_the_end += std::min(count(Split::kVal), job_.task.illustrator.most_samples);
    if (job_.task.label_judge) at_the_end += count(Split::kVal) + count(Split::kTest);
    if (job_.task.tuner) at_the_end += 2 * count(Split::kVal);
    if (config_.eval.save_predictions != "none") at_the_end += count(Split::kVal);
    return static_cast<double>(validations * each_time + at_the_end) / static_cast<double>(size * job_.placement.ranks);
  }

  /// The copies that a run makes to save itself: the best weights, the present ones with their average and the
  /// optimizer's state, and the largest of their files.
  [[nodiscard]] int64_t bytes_of_a_checkpoint() const {
    const int64_t states = std::ssize(config_.optimizer->state_names());
    const int64_t copies = 2 + (config_.train.ema_decay ? 1 : 0) + states + std::max<int64_t>(1, states);
    return copies * static_cast<int64_t>(job_.model.flat().nbytes());
  }

  Job& job_;
  const RunConfig& config_;
  Group alone_;
  MakeRecorder make_recorder_;
  double fitting_seconds_ = 0;
  bool has_stepped_ = false;
  Clock end_;
  int64_t own_samples_ = 0;  // Of each step.
  int64_t micro_batch_ = 0;
};

void say_estimate(const Job& job, const Json& estimate) {
  const bool several = job.placement.ranks > 1;
  say("time    about {}{}, at {:.3g} s a step{}", format_seconds(estimate.at("seconds")),
      job.config.eval.patience ? " unless it stops early" : "", estimate.at("seconds_per_step").get<double>(),
      several ? "; the ranks' sums add to that" : "");

  const double bytes = estimate.at("host_bytes");
  const Json& on_gpu = estimate.at("gpu_bytes");
  say("memory  about {}{}{}", in_gigabytes(bytes),
      on_gpu.is_null() ? "" : ", and " + in_gigabytes(on_gpu) + " on the GPU", several ? ", for each rank" : "");

  const auto available = static_cast<double>(describe_cpu().memory_bytes);
  if (const double needed = bytes * static_cast<double>(job.placement.local_ranks); needed > available) {
    warn("the run needs about {} of memory, and this machine has {}; a smaller train.micro_batch_size needs less",
         in_gigabytes(needed), in_gigabytes(available));
  }
}

}  // namespace

int64_t peak_host_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

Json estimate_run(Job& job, double opening_seconds, int64_t opening_bytes) {
  ::malloc_trim(0);  // What other work has freed must not count.
  Json estimate = Estimator(job).estimate();
  estimate["seconds"] = opening_seconds + estimate.at("seconds").get<double>();
  estimate["host_bytes"] = std::max(opening_bytes, estimate.at("host_bytes").get<int64_t>());

  say_estimate(job, estimate);
  return estimate;
}

}  // namespace lockstep
