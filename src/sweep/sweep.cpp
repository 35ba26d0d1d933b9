#include "sweep/sweep.h"

#include "core/child.h"
#include "core/console.h"
#include "core/random.h"
#include "core/signals.h"
#include "core/text.h"
#include "job/run_config.h"
#include "run/agreement.h"
#include "sweep/results.h"

namespace lockstep::sweep {
namespace {

Value read_given(const TrainRequest& request) {
  Value given = request.config ? read_config_file(*request.config) : Value{};
  apply_overrides(given, request.overrides);
  return given;
}

SweepConfig read_sweep_config(const Value& given) {
  Value alone;
  alone.set("sweep", given.get("sweep"));
  const Scope root(alone);
  SweepConfig config(root["sweep"]);
  root.ledger().check();
  return config;
}

void set_override(std::vector<std::string>& overrides, const std::string& key, const Json& value) {
  std::erase_if(overrides, [&](const std::string& other) { return other.starts_with(key + "="); });
  overrides.push_back(key + "=" + to_text(value));
}

}  // namespace

Sweep::Sweep(const Context& context, const Request& request)
    : context_(context),
      request_(request),
      given_(read_given(request.train)),
      config_(read_sweep_config(given_)),
      space_(config_.space.given(), kJournalFormat),
      folder_(request.train.out.value_or(fs::path("sweeps") / request.train.config.value_or("sweep").stem())),
      journal_(folder_),
      next_(request.only_trial.value_or(0)) {
  journal_.catch_up();
  if (!journal_.header().is_null()) space_ = Space(config_.space.given(), journal_.header().at("format"));
  if (next_ >= size()) throw InputError("--trial {}: the trials are numbered from 0 to {}", next_, size() - 1);
  if (journal_.header().is_null()) refuse_futile_keys();
  open_journal();
}

int64_t Sweep::size() const {
  return config_.trials.value_or(space_.shape().empty() ? 1 : 8) * space_.combinations() * space_.replicates();
}

TrainRequest Sweep::request_for(const Json& values) const {
  TrainRequest request = request_.train;
  for (const auto& [key, value] : values.items()) {
    if (!key.starts_with('_')) set_override(request.overrides, key, value);
  }
  return request;
}

/// Names bad data before any trial runs, fills the caches, and finds the metric. Some draws may be invalid.
Json Sweep::check_a_trial() const {
  constexpr int64_t kTries = 20;
  std::set<std::string> failures;
  for (int64_t setting = 0; setting < kTries; ++setting) {
    try {
      const Json values = space_.values(space_.draw(config_.seed, setting), setting % space_.combinations(), 0);
      Json found = check_trial(context_.tasks, request_for(values));
      found["values"] = values;
      if (found["splits"].contains("val")) return found;
      failures.emplace("a sweep needs a validation split");
    } catch (const InputError& error) {
      failures.insert(error.what());
    }
  }
  throw InputError("none of the first {} draws can be trained:\n{}", kTries, *failures.begin());
}

void Sweep::open_journal() {
  Json identity = to_json(given_);
  identity["sweep"] = {{"space", to_json(config_.space.given())},
                       {"order", space_.keys()},
                       {"sampler", config_.sampler},
                       {"seed", config_.seed},
                       {"pruner", config_.pruner},
                       {"grace", config_.grace},
                       {"reduction", config_.reduction}};

  for (const char* name : {"trials", "logs", "trials.csv", "settings.csv", "best.yaml", "report.html"}) {
    if (fs::exists(folder_ / name) && !fs::exists(folder_ / kJournalName))
      throw InputError("{} is not a sweep, but has a {} that one would replace; choose another --out", folder_.string(),
                       name);
  }
  // At every launch, or data that is missing for a moment would make all trials invalid.
  const Json found = left() > 0 || request_.retry_failed ? check_a_trial() : Json();
  if (journal_.header().is_null()) check_split_keys(found);
  fs::create_directories(folder_);
  if (!request_.only_trial && !lock_.emplace(folder_ / ".lock").try_lock())
    throw InputError("another lockstep is sweeping in {}; wait for it, or choose another --out", folder_.string());
  journal_.update([&] {
    if (!journal_.header().is_null()) return;
    journal_.add({{"format", kJournalFormat},
                  {"metric", found.at("metric").at("name")},
                  {"higher_is_better", found.at("metric").at("higher_is_better")},
                  {"data", found.at("fingerprint")},
                  {"config", identity}});
  });
  const std::vector<std::string> differences = differences_between(identity, journal_.header().at("config"));
  if (!differences.empty())
    throw InputError("{} holds a different sweep: {}. Choose another --out", folder_.string(),
                     list_some(differences, 4));
  if (!found.is_null()) require_same_data(found);

  fs::create_directories(folder_ / "logs");
  if (request_.retry_failed) journal_.update([&] { reopen_failed(); });
}

void Sweep::reopen_failed() {
  for (const auto& [number, trial] : journal_.trials()) {
    if ((trial.status == "invalid" || trial.status == "crashed") && request_.only_trial.value_or(number) == number)
      journal_.add({{"trial", number}, {"event", "start"}, {"point", trial.point}, {"values", trial.values}});
  }
}

Point Sweep::ask_optuna(int64_t setting) const {
  Json history = Json::array();
  for (const Setting& earlier : rank_settings(journal_, space_)) {
    const Trial& first = journal_.trials().at(earlier.trials[0]);
    history.push_back({{"number", earlier.trials[0]},
                       {"point", first.point},
                       {"status", earlier.status},
                       {"value", sign() * earlier.mean},
                       {"evaluations", first.scores.size()}});
  }
  Child optuna(Child::python("tpe"));
  const uint64_t seed = Random(config_.seed, Purpose::kSweep, {setting}).bits() >> 32;
  optuna.send(to_text({{"shape", space_.shape()}, {"history", history}, {"seed", seed}}));
  std::optional<std::string> answer;
  while (!answer && !optuna.wait(0)) answer = optuna.receive(1);
  if (!answer) answer = optuna.receive(0);
  optuna.wait(10);
  if (!answer) throw InputError("sweep.sampler: tpe needs Optuna; pip install 'lockstep-torch[tpe]'");
  return Json::parse(*answer);
}

bool Sweep::repeats_a_setting(const Point& point, int64_t setting) {
  const auto text_for = [&](const Point& drawn, int64_t number) {
    Json effective = Json::object();
    const Json values = space_.values(drawn, number % space_.combinations(), 0);
    for (const auto& [key, value] : values.items()) {
      if (!key.starts_with('_')) effective[key] = value;
    }
    return to_text(effective);
  };
  if (noted_.size() < journal_.trials().size()) {
    for (const auto& [number, trial] : journal_.trials()) {
      const int64_t its_setting = number / space_.replicates();
      if (noted_.insert(number).second) settings_.try_emplace(text_for(trial.point, its_setting), its_setting);
    }
  }
  const auto same = settings_.find(text_for(point, setting));
  return same != settings_.end() && same->second != setting;
}

void Sweep::start(int64_t trial) {
  const int64_t replicates = space_.replicates(), setting = trial / replicates;
  const auto sibling = journal_.trials().lower_bound(setting * replicates);
  const bool has_sibling = sibling != journal_.trials().end() && sibling->first / replicates == setting;
  Point point = space_.draw(config_.seed, setting);
  if (has_sibling) {
    point = sibling->second.point;
  } else if (config_.sampler == "tpe" && !point.empty()) {
    point = ask_optuna(setting);
  }

  // A setting that has been tried is drawn again. The negative numbers are those of no other setting.
  constexpr int64_t kMostDraws = 1000;
  for (int64_t draws = 1; !has_sibling && draws < kMostDraws && repeats_a_setting(point, setting); ++draws)
    point = space_.draw(config_.seed, -(setting * kMostDraws + draws));

  const bool is_repeat = repeats_a_setting(point, setting);
  journal_.add({{"trial", trial},
                {"event", "start"},
                {"point", point},
                {"values", space_.values(point, setting % space_.combinations(), trial % replicates)}});
  if (is_repeat)
    journal_.add({{"trial", trial}, {"event", "end"}, {"status", "repeat"}, {"cause", ""}, {"best", nullptr}});
}

std::optional<Assignment> Sweep::next(int64_t threads) {
  if (lock_ && !lock_->is_held())
    throw InputError("{} was removed or moved while this sweep was going", folder_.string());
  while (next_ < request_.only_trial.value_or(size() - 1) + 1 && !stop_requested()) {
    const int64_t trial = next_++;
    const fs::path claim = folder_ / "logs" / fmt::format(".{}.lock", trial);
    std::erase_if(claims_, [&](const auto& entry) { return !metrics_.contains(entry.first); });
    if (!claims_.try_emplace(trial, claim).first->second.try_lock()) {
      warn("another lockstep is running trial {}", trial);
      continue;
    }
    journal_.update([&] {
      if (!journal_.trials().contains(trial)) start(trial);
    });
    if (journal_.trials().at(trial).has_ended()) continue;
    const fs::path out = fs::absolute(folder_ / "trials" / std::to_string(trial));
    metrics_.try_emplace(trial, out);
    if (journal_.trials().at(trial).doomed) {
      end(trial, kStopped, "");
      continue;
    }
    TrainRequest request = request_for(journal_.trials().at(trial).values);
    try {
      const RunConfig checked(Scope(read_given(request)), context_.tasks);
      if (!checked.train.threads && !fs::exists(out / "run.json"))
        set_override(request.overrides, "train.threads", threads);
      if (!checked.data.workers) set_override(request.overrides, "data.workers", threads);
    } catch (const InputError& error) {
      end(trial, kBadInput, to_text({{"error", error.what()}}));
      continue;
    }
    std::vector<std::string> words{fs::read_symlink("/proc/self/exe"), "train"};
    if (request.config) words.push_back(fs::absolute(*request.config));
    words.insert(words.end(), request.overrides.begin(), request.overrides.end());
    words.insert(words.end(), {"--out", out, "--json", "--supervised", "--wait"});
    return Assignment{trial, words, out, fs::absolute(folder_ / "logs" / fmt::format("{}.log", trial))};
  }
  return std::nullopt;
}

double Sweep::best_of(int64_t trial, int64_t evaluations) const {
  double best = NAN;
  for (const char* weights : {"raw", "ema"}) {
    const Series& series = metrics_.at(trial).series("val", weights, journal_.header().at("metric"));
    for (const Measurement& score : series | std::views::take(evaluations))
      best = std::fmax(best, sign() * score.value);
  }
  return sign() * best;
}

bool Sweep::collect(int64_t number) {
  MetricsReader& metrics = metrics_.at(number);
  metrics.catch_up();
  const Series& scores = metrics.series("val", "raw", journal_.header().at("metric"));
  const Trial& trial = journal_.trials().at(number);
  const auto judge = [&](int64_t which, int64_t evaluations, double value) {
    Asha& pruner = pruners_.try_emplace(which % space_.replicates(), config_.grace, config_.reduction).first->second;
    return pruner.passes(which, evaluations, sign() * value);
  };
  while (trial.scores.size() < scores.size() && !trial.doomed) {
    journal_.update([&] {
      for (; judged_ < journal_.evaluations().size(); ++judged_) {
        const auto [other, evaluations] = journal_.evaluations()[judged_];
        judge(other, evaluations, journal_.trials().at(other).scores[evaluations - 1]);
      }
      const int64_t evaluations = std::ssize(trial.scores) + 1;
      const double value = scores[evaluations - 1].value;
      const bool stop = !judge(number, evaluations, value) && config_.pruner == "asha";
      journal_.add({{"trial", number},
                    {"event", "score"},
                    {"value", value},
                    {"best", best_of(number, evaluations)},
                    {"stop", stop}});
      ++judged_;
    });
  }
  return !trial.doomed;
}

void Sweep::end(int64_t number, int exit_code, const std::string& printed) {
  static const std::map<int, const char*> kStatuses{
      {kDone, "finished"}, {kStopped, "pruned"}, {kBadInput, "invalid"}, {kDiverged, "diverged"}};
  metrics_.insert_or_assign(number,
                            MetricsReader(folder_ / "trials" / std::to_string(number)));  // A resume cuts the log back.
  const bool doomed = !collect(number);
  if (exit_code != kStopped || doomed) {
    const std::string status = kStatuses.contains(exit_code) ? kStatuses.at(exit_code) : "crashed";
    const Json told = Json::parse(printed, nullptr, false);
    std::string cause = told.is_object() ? told.value("error", "") : "";
    if (cause.empty() && status == "crashed")
      cause = exit_code > 128 ? fmt::format("it was ended by signal {}", exit_code - 128) : "see its log";
    const std::string val_samples = told.is_object() ? told.value(pointer_to("split.val_samples"), "") : "";
    journal_.update([&] {
      const std::string unlike = why_not_comparable(number, val_samples);
      journal_.add({{"trial", number},
                    {"event", "end"},
                    {"status", unlike.empty() ? status : "invalid"},
                    {"cause", unlike.empty() ? cause : unlike},
                    {"val_samples", val_samples},
                    {"best", best_of(number, doomed ? std::ssize(journal_.trials().at(number).scores) : INT64_MAX)}});
    });
    say("{}", describe_trial(journal_, number));
  }
  metrics_.erase(number);
}

int64_t Sweep::left() const {
  const auto asked = std::views::iota(request_.only_trial.value_or(0), request_.only_trial.value_or(size() - 1) + 1);
  return static_cast<int64_t>(std::ranges::count_if(asked, [&](int64_t trial) {
    return !journal_.trials().contains(trial) || !journal_.trials().at(trial).has_ended();
  }));
}

}  // namespace lockstep::sweep
