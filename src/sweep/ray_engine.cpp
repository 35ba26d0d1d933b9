// The engine that runs a sweep's trials on Ray Tune. A Python process, python/lockstep/ray_engine.py, drives Ray. It
// asks this process what to run and what to stop, with one line of JSON for each question and each answer.
#include "core/child.h"
#include "core/signals.h"
#include "sweep/engines.h"

namespace lockstep::sweep {
namespace {

/// Returns the first message to the Python process, which says what each trial needs.
Json settings_for_ray(const Sweep& sweep, const std::string& device) {
  const SweepConfig& config = sweep.config();
  const Json gpus = config.gpus ? Json(*config.gpus) : Json();
  return {{"folder", fs::absolute(sweep.folder()).string()},
          {"metric", sweep.journal().header().at("metric")},
          {"ranks", config.ranks},
          {"threads", config.threads.value_or(1)},
          {"gpus", device == "cpu" ? Json(0) : gpus},
          {"parallel", config.parallel.value_or(0)},
          {"retries", config.retries}};
}

/// A question stands for a call of `Sweep::collect`, `Sweep::end` or `Sweep::next`, or says that Ray cannot be used.
Json answer_ray(Sweep& sweep, const Json& question) {
  if (question.contains("refusal")) throw InputError("--engine ray: {}", question["refusal"].get<std::string>());
  if (question.contains("collect")) return sweep.collect(question["collect"]) && !stop_requested();
  if (question.contains("end")) {
    sweep.end(question["end"], question.at("code"), question.at("printed"));
    return true;
  }

  const auto next = sweep.next(sweep.config().threads.value_or(1));
  if (!next) return nullptr;
  return {
      {"trial", next->trial}, {"words", next->words}, {"folder", next->folder.string()}, {"log", next->log.string()}};
}

}  // namespace

void run_on_ray(Sweep& sweep, const std::string& device, const std::function<void()>& show) {
  const fs::path log = sweep.folder() / "logs/ray.log";
  Child tune(Child::python("ray_engine"), {}, log);
  tune.send(to_text(settings_for_ray(sweep, device)));

  while (true) {
    // This is asked before reading, so that no line is lost that the process wrote just before it ended.
    const bool has_ended = tune.wait(/*seconds=*/0).has_value();
    const auto line = tune.receive(/*seconds=*/0.1);
    if (!line && has_ended) break;

    if (line) tune.send(to_text(answer_ray(sweep, Json::parse(*line))));
    show();
  }

  if (tune.wait(/*seconds=*/0) != 0) throw Error("Ray Tune failed; see {}", log.string());
}

}  // namespace lockstep::sweep
