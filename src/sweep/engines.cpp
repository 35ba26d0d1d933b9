// The two ways of running a sweep's trials, and the command that picks one.
#include <list>
#include <thread>

#include "core/child.h"
#include "core/console.h"
#include "core/signals.h"
#include "core/stopwatch.h"
#include "core/text.h"
#include "core/threads.h"
#include "report/or_warn.h"
#include "sweep/results.h"
#include "sweep/sweep.h"

namespace lockstep::sweep {
namespace {

constexpr double kSecondsToStop = 120;

/// The room for one trial on this machine.
struct Slot {
  std::string gpus;  ///< As CUDA_VISIBLE_DEVICES.
  int64_t trial = 0;
  std::unique_ptr<Child> process;
  std::optional<Stopwatch> stopping;
};

std::vector<Slot> make_slots(const SweepConfig& config, const std::string& device, int64_t trials) {
  const int64_t count = Device::means_cuda(device) ? cuda::count() : 0;
  const double share = config.gpus.value_or(count > 0 || device == "cuda" ? 1 : 0);
  if (share == 0)
    return std::vector<Slot>(
        config.parallel.value_or(std::max<int64_t>(1, usable_cores() / config.ranks / config.threads.value_or(1))));
  if (share < 1 && config.ranks > 1) config.scope()["gpus"].refuse("the ranks of one trial cannot share a GPU");
  const int64_t groups = count / config.ranks, room = groups * static_cast<int64_t>(1 / share + 1e-9);
  if (std::min(trials, config.parallel.value_or(1)) > room) {
    throw InputError("{} of {} need more than the {} here; lower sweep.parallel, sweep.ranks or sweep.gpus",
                     counted(config.parallel.value_or(1), "trial"), counted(config.ranks, "rank"),
                     counted(count, "GPU"));
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const auto names = split_words(
      visible != nullptr ? visible : fmt::format("{}", fmt::join(std::views::iota(int64_t{0}, count), ",")), ",");
  std::vector<Slot> slots(std::min(room, config.parallel.value_or(room)));
  for (int64_t i = 0; i < std::ssize(slots); ++i)
    slots[i].gpus =
        fmt::format("{}", fmt::join(std::span(names).subspan(i % groups * config.ranks, config.ranks), ","));
  return slots;
}

void start_in(Slot& slot, Assignment assignment, const SweepConfig& config) {
  assignment.words.insert(assignment.words.end(),
                          {"--ranks", std::to_string(config.ranks), "--restarts", std::to_string(config.retries),
                           "--device", slot.gpus.empty() ? "cpu" : "cuda"});
  // A trial is a job of its own, whatever launcher started the sweep.
  const std::map<std::string, std::string> variables{{"CUDA_VISIBLE_DEVICES", slot.gpus},
                                                     {"RANK", ""},
                                                     {"HOROVOD_RANK", ""},
                                                     {"OMPI_COMM_WORLD_RANK", ""},
                                                     {"SLURM_PROCID", ""},
                                                     {"PMI_RANK", ""},
                                                     {"PET_NNODES", ""}};
  slot = {slot.gpus, assignment.trial, std::make_unique<Child>(assignment.words, variables, assignment.log)};
}

void tend(Slot& slot, Sweep& sweep) {
  if ((!sweep.collect(slot.trial) || stop_requested()) && !slot.stopping) {
    slot.process->close_input();
    slot.stopping.emplace();
  }
  const bool overdue = slot.stopping && slot.stopping->seconds() > kSecondsToStop;
  if (overdue) slot.process->kill();
  // A long result fills the pipe, so it is read before the process is waited for.
  const auto printed = slot.process->receive(0);
  const auto code = slot.process->wait(printed ? kSecondsToStop : 0);
  if (!code) return;
  // When a whole job is told to end, a trial may get the signal before it can handle one.
  const bool interrupted = overdue || (stop_requested() && *code > 128);
  sweep.end(slot.trial, interrupted ? kStopped : *code, printed ? *printed : slot.process->receive(0).value_or(""));
  slot.process.reset();
}

Json answer_ray(Sweep& sweep, const Json& question) {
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

void run_locally(Sweep& sweep, const std::string& device, const std::function<void()>& show) {
  const SweepConfig& config = sweep.config();
  std::vector<Slot> slots = make_slots(config, device, sweep.left());
  const int64_t busy = std::min(std::ssize(slots), sweep.left()) * config.ranks;
  const int64_t threads = config.threads.value_or(std::max<int64_t>(1, usable_cores() / std::max<int64_t>(1, busy)));
  if (busy > 0) {
    say("device  {} at once, each on {}", counted(busy / config.ranks, "trial"),
        slots[0].gpus.empty() ? "the CPU" : counted(config.ranks, "GPU"));
  }
  do {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    for (Slot& slot : slots) {
      if (slot.process) tend(slot, sweep);
      if (auto next = slot.process ? std::nullopt : sweep.next(threads)) start_in(slot, std::move(*next), config);
    }
    show();
  } while (std::ranges::any_of(slots, [](const Slot& slot) { return slot.process != nullptr; }));
}

void run_on_ray(Sweep& sweep, const std::string& device, const std::function<void()>& show) {
  const SweepConfig& config = sweep.config();
  const fs::path log = sweep.folder() / "logs/ray.log";
  Child tune(Child::python("ray_engine"), {}, log);
  const Json gpus = config.gpus ? Json(*config.gpus) : Json();
  tune.send(to_text({{"folder", fs::absolute(sweep.folder()).string()},
                     {"metric", sweep.journal().header().at("metric")},
                     {"ranks", config.ranks},
                     {"threads", config.threads.value_or(1)},
                     {"gpus", device == "cpu" ? Json(0) : gpus},
                     {"parallel", config.parallel.value_or(0)},
                     {"retries", config.retries}}));
  for (;; show()) {
    const bool ended = tune.wait(0).has_value();
    const auto line = tune.receive(0.1);
    if (!line && ended) break;
    if (!line) continue;
    const Json question = Json::parse(*line);
    if (question.contains("refusal")) throw InputError("--engine ray: {}", question["refusal"].get<std::string>());
    tune.send(to_text(answer_ray(sweep, question)));
  }
  if (tune.wait(0) != 0) throw Error("Ray Tune failed; see {}", log.string());
}

Json run_sweep(const Context& context, const Request& request) {
  Sweep sweep(context, request);
  catch_stop_signals();
  if (sweep.config().time_limit != Span{}) stop_after(sweep.config().time_limit.amount);
  say("sweep   {}: {} of {} to run, judged by val {}", sweep.folder().string(), sweep.left(),
      counted(sweep.size(), "trial"), sweep.journal().header().at("metric").get<std::string>());
  Stopwatch since_shown, since_written;
  double cost = 0;
  const auto show = [&] {
    if (since_shown.seconds() < 0.5) return;
    since_shown = {};
    console::show_status(live_table(sweep.journal(), sweep.size()));
    if (since_written.seconds() < 10 + 20 * cost) return;
    since_written = {};
    or_warn("the sweep's report is not up to date", [&] { write_results(sweep.folder(), true); });
    cost = since_written.seconds();
  };
  if (sweep.left() > 0) (request.engine == "ray" ? run_on_ray : run_locally)(sweep, context.device, show);
  Json summary = write_results(sweep.folder(), false);
  if (const auto found = sweep.journal().trials().find(request.only_trial.value_or(-1));
      found != sweep.journal().trials().end() && found->second.status == "crashed")
    throw Error("trial {} crashed: {}", found->first, found->second.cause);
  summary["status"] = sweep.left() == 0 ? "finished" : "stopped";
  return summary;
}

}  // namespace lockstep::sweep
