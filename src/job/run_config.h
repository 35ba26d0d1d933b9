// The whole config of a run, and the sections of it that the engine itself reads.
#pragma once

#include "data/data_config.h"
#include "job/track_config.h"
#include "kernels/roster.h"
#include "optim/optimizer.h"
#include "optim/schedule.h"
#include "optim/sharpness.h"
#include "task/pretrained.h"
#include "task/task_config.h"

namespace lockstep {

struct TrainConfig : Section {
  using Section::Section;

  Span duration =
      option("duration", Span::epochs(20), length(), "How long to train. On resume it may grow.", OnResume::kAllow);
  int64_t batch_size = option<int64_t>("batch_size", 64, within(1, 1 << 24), "Samples in a step, over all ranks.");
  Auto<int64_t> micro_batch_size = automatic<int64_t>("micro_batch_size", at_least(1),
                                                      "Samples in one pass: the batch over the ranks or, if that does "
                                                      "not fit a GPU, the largest even part of it that does.",
                                                      OnResume::kNotice);
  bool sync_norm =
      option("sync_norm", false, {},
             "Spread each micro-batch, by default the whole batch, over all ranks, with batch norm across them.");
  Auto<std::string> precision = automatic<std::string>(
      "precision", one_of({"fp32", "bf16", "fp16", "fp64"}),
      "bf16 on GPUs that have it, fp16 on older ones, fp32 on CPU. fp64 is for checking arithmetic.",
      OnResume::kNotice);
  Auto<bool> deterministic =
      automatic<bool>("deterministic", {},
                      "Give the same bits on every repeat and rank count; true, unless a GPU run asks for compression.",
                      OnResume::kNotice);
  Auto<int64_t> threads = automatic<int64_t>("threads", within(1, 1024),
                                             "Compute threads per rank. By default lockstep's CPU kernels use the "
                                             "cores over the ranks, and this is LibTorch's "
                                             "share: the same or, if deterministic, the cores over the micro-batches.",
                                             OnResume::kNotice);
  bool cpu_kernels =
      option("cpu_kernels", true, {},
             "On CPU, use lockstep's own kernels. With false, LibTorch's slower operators do all the work.",
             OnResume::kNotice);
  std::string compression =
      option<std::string>("compression", "none", one_of({"none", "fp16", "bf16"}),
                          "The type that gradients travel in between ranks, if not deterministic.", OnResume::kNotice);
  int64_t slice_size = option<int64_t>("slice_size", 1 << 22, at_least(1),
                                       "If not deterministic, gradients set off for the other ranks this many at a "
                                       "time, while the backward pass goes on.",
                                       OnResume::kNotice);
  bool channels_last = option("channels_last", true, {},
                              "Keep images and convolution weights channels-last, which is faster.", OnResume::kNotice);
  std::optional<double> clip_norm =
      optional<double>("clip_norm", above(0), "Scale the gradient down to at most this L2 norm.");
  std::optional<double> ema_decay = optional<double>(
      "ema_decay", share(), "Keep a moving average of the weights, with this share kept each step, and score it too.");
  double loss_scale =
      option("loss_scale", 65536.0, within(1, 1e30), "The first loss scale, for fp16. It halves on overflow.");
  int64_t loss_scale_interval = option<int64_t>("loss_scale_interval", 2000, within(1, 1e9),
                                                "Steps without overflow before the loss scale doubles.");
  int64_t max_skipped_steps =
      option<int64_t>("max_skipped_steps", 10, at_least(0),
                      "Non-finite steps that may be skipped; with one more the run has diverged.", OnResume::kAllow);
  Span time_limit = option("time_limit", Span{}, time_or_never(),
                           "Save and stop this long after each launch, as in '4 hours'.", OnResume::kAllow);
  bool capture = option("capture", true, {}, "On a GPU, replay the step as CUDA graphs.", OnResume::kAllow);
  std::vector<std::string> skip_kernels =
      option("skip_kernels", std::vector<std::string>{}, one_of(kernel_names()),
             "Fused GPU kernels to replace by plain operators, beside any that fail their check.", OnResume::kAllow);
  std::optional<int64_t> run_ahead = optional<int64_t>(
      "run_ahead", within(0, 64),
      "Steps that may be queued before their results are read; by default 3 on a GPU and 0 on CPU.", OnResume::kAllow);
};

struct EvalConfig : Section {
  using Section::Section;

  Span every = option("every", Span::epochs(1), period(),
                      "How often to score the validation split; it is scored at the end too.");
  Auto<std::string> metric =
      automatic<std::string>("metric", {}, "The metric that picks the best weights; by default the task's first.");
  int64_t batch_size = option<int64_t>(
      "batch_size", 128, at_least(1),
      "Samples scored at once by a rank; fewer in a run, if that many do not fit a GPU.", OnResume::kAllow);
  std::optional<int64_t> patience = optional<int64_t>(
      "patience", at_least(0), "Stop when more evaluations in a row than this bring no better score.");
  bool score_train = option("score_train", false, {}, "Score the training split too, without augmentation or dropout.",
                            OnResume::kAllow);
  bool test_each_best = option("test_each_best", false, {},
                               "Score the test split at each new best, not only at the end.", OnResume::kAllow);
  std::string save_predictions = option<std::string>("save_predictions", "none", one_of({"none", "best", "all"}),
                                                     "Write the validation split's predictions and targets to "
                                                     "validation/: of the best weights, or at each evaluation too.",
                                                     OnResume::kAllow);
};

struct CheckpointConfig : Section {
  using Section::Section;

  Span every = option("every", Span::minutes(10), period_or_time(),
                      "How often to save; also saved at each new best, at a stop and at the end.", OnResume::kAllow);
  CountOrAll keep =
      option("keep", CountOrAll{3}, {}, "How many of the newest to keep, beside the best.", OnResume::kAllow);
  int64_t keep_best =
      option<int64_t>("keep_best", 0, within(0, 1000),
                      "Keep the weights of this many best evaluations, and at the end score their mean.");
};

struct LogConfig : Section {
  using Section::Section;

  Span every = option("every", Span::steps(10), period(), "How often to write the training loss to metrics.jsonl.",
                      OnResume::kAllow);
};

struct RunConfig : Section {
  /// Reads and checks every key under `root`.
  RunConfig(const Scope& root, const TaskKinds& tasks);

  /// Every key with its value; automatic ones as settled so far.
  [[nodiscard]] const Json& resolved() const { return scope().ledger().resolved; }

  /// The keys whose values say where something lies on this machine.
  [[nodiscard]] std::vector<std::string> path_keys() const;

  int64_t version = option<int64_t>("version", 1, {"1", [](const Json& given) { return given == 1; }},
                                    "The version of the config format.");
  TaskKinds tasks;  ///< The whole registry.
  std::string task_name;
  int64_t seed =
      option<int64_t>("seed", 0, {}, "Decides the first weights, the order of the samples and every random draw.");
  DataConfig data{scope()["data"]};
  std::unique_ptr<TaskConfig> task;
  PretrainedConfig model{scope()["model"]};
  Scope engine;  ///< The root, with the task's defaults filled in.
  std::unique_ptr<Optimizer> optimizer = read_optimizer(engine["optimizer"]);
  SharpnessConfig sharpness{engine["optimizer"]};
  std::unique_ptr<Schedule> schedule = read_schedule(engine["schedule"]);
  TrainConfig train{engine["train"]};
  EvalConfig eval{engine["eval"]};
  CheckpointConfig checkpoint{engine["checkpoint"]};
  LogConfig log{engine["log"]};
  TrackConfig track{engine["track"]};
};

}  // namespace lockstep
