#include "sweep/sweep.h"

#include "core/child.h"
#include "core/console.h"
#include "core/random.h"
#include "core/run_files.h"
#include "core/signals.h"
#include "core/text.h"
#include "job/run_config.h"
#include "run/agreement.h"
#include "sweep/results.h"

namespace lockstep::sweep {
namespace {

/// Returns the config as the user gave it, which is the file with the overrides applied.
Value read_given(const TrainRequest& request) {
  Value given = request.config ? read_config_file(*request.config) : Value{};
  apply_overrides(given, request.overrides);
  return given;
}

/// Reads and checks only the `sweep` section. The rest of the config is checked with each trial's values in it.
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

/// A key that starts with an underscore is no option. It is there only for other keys to follow or depend on.
bool is_helper_key(const std::string& key) { return key.starts_with('_'); }

void refuse_to_replace_other_files(const fs::path& folder) {
  for (const char* name : {"trials", "logs", "trials.csv", "settings.csv", "best.yaml", "report.html"}) {
    if (fs::exists(folder / name) && !fs::exists(folder / kJournalName)) {
      throw InputError("{} is not a sweep, but has a {} that one would replace; choose another --out", folder.string(),
                       name);
    }
  }
}

std::string status_for(int exit_code) {
  static const std::map<int, const char*> kStatuses{
      {kDone, "finished"}, {kStopped, "pruned"}, {kBadInput, "invalid"}, {kDiverged, "diverged"}};
  return kStatuses.contains(exit_code) ? kStatuses.at(exit_code) : "crashed";
}

/// Says why a trial failed, or returns "" if it did not. `result` is what it printed, parsed.
std::string cause_of_failure(int exit_code, const Json& result) {
  std::string error = result.is_object() ? result.value("error", "") : "";
  if (!error.empty() || status_for(exit_code) != "crashed") return error;

  if (exit_code > kSignalExitBase) return fmt::format("it was ended by signal {}", exit_code - kSignalExitBase);
  return "see its log";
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
      next_(first_trial()) {
  // A sweep that is continued numbers its trials by the rules of its journal's format.
  journal_.catch_up();
  if (!journal_.header().is_null()) space_ = Space(config_.space.given(), journal_.header().at("format"));

  if (next_ >= size()) throw InputError("--trial {}: the trials are numbered from 0 to {}", next_, size() - 1);
  if (journal_.header().is_null()) refuse_futile_keys();
  open_journal();
}

int64_t Sweep::size() const {
  constexpr int64_t kDefaultDraws = 8;
  const int64_t draws = config_.trials.value_or(space_.shape().empty() ? 1 : kDefaultDraws);
  return draws * space_.combinations() * space_.replicates();
}

TrainRequest Sweep::request_for(const Json& values) const {
  TrainRequest request = request_.train;
  for (const auto& [key, value] : values.items()) {
    if (!is_helper_key(key)) set_override(request.overrides, key, value);
  }
  return request;
}

/// Runs `lockstep check` on the first valid draw, and returns what it found, with the draw's "values" added. This
/// reports bad data before any trial runs, fills the caches, and finds the metric.
Json Sweep::check_a_trial() const {
  constexpr int64_t kTries = 20;
  std::set<std::string> failures;
  for (int64_t setting = 0; setting < kTries; ++setting) {
    try {
      const Point point = space_.draw(config_.seed, setting);
      const Json values = space_.values(point, setting % space_.combinations(), /*replicate=*/0);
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

/// Returns the parts of the config that must stay the same when the sweep is continued.
Json Sweep::identity() const {
  Json config = to_json(given_);
  config["sweep"] = {{"space", to_json(config_.space.given())},
                     {"order", space_.keys()},
                     {"sampler", config_.sampler},
                     {"seed", config_.seed},
                     {"pruner", config_.pruner},
                     {"grace", config_.grace},
                     {"reduction", config_.reduction}};
  return config;
}

/// Creates the folder and locks it. With --trial many processes share the folder, and each locks only its own trial.
void Sweep::claim_folder() {
  fs::create_directories(folder_);
  if (request_.only_trial) return;

  lock_.emplace(folder_ / ".lock");
  if (!lock_->try_lock()) {
    throw InputError("another lockstep is sweeping in {}; wait for it, or choose another --out", folder_.string());
  }
}

void Sweep::open_journal() {
  const Json config = identity();
  refuse_to_replace_other_files(folder_);

  // The data is checked at every launch. Otherwise data that is missing for a moment would make all trials invalid.
  const bool has_work = left() > 0 || request_.retry_failed;
  const Json found = has_work ? check_a_trial() : Json();
  if (journal_.header().is_null()) check_split_keys(found);

  claim_folder();
  journal_.update([&] {
    if (!journal_.header().is_null()) return;
    journal_.add({{"format", kJournalFormat},
                  {"metric", found.at("metric").at("name")},
                  {"higher_is_better", found.at("metric").at("higher_is_better")},
                  {"data", found.at("fingerprint")},
                  {"config", config}});
  });

  const std::vector<std::string> differences = differences_between(config, journal_.header().at("config"));
  if (!differences.empty()) {
    throw InputError("{} holds a different sweep: {}. Choose another --out", folder_.string(),
                     list_some(differences, 4));
  }
  if (has_work) require_same_data(found);

  fs::create_directories(folder_ / "logs");
  if (request_.retry_failed) journal_.update([&] { reopen_failed(); });
}

void Sweep::reopen_failed() {
  for (const auto& [number, trial] : journal_.trials()) {
    const bool has_failed = trial.status == "invalid" || trial.status == "crashed";
    const bool is_asked_for = !request_.only_trial || *request_.only_trial == number;
    if (has_failed && is_asked_for) {
      journal_.add({{"trial", number}, {"event", "start"}, {"point", trial.point}, {"values", trial.values}});
    }
  }
}

/// Asks Optuna's TPE sampler for a point. It runs in a Python process, which is told the whole history each time.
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
  const uint64_t seed = Random(config_.seed, Purpose::kSweep, {setting}).bits() >> 32;  // NumPy's seeds have 32 bits.
  optuna.send(to_text({{"shape", space_.shape()}, {"history", history}, {"seed", seed}}));

  std::optional<std::string> answer;
  while (!answer && !optuna.wait(/*seconds=*/0)) answer = optuna.receive(/*seconds=*/1);
  if (!answer) answer = optuna.receive(/*seconds=*/0);
  optuna.wait(/*seconds=*/10);

  if (!answer) throw InputError("sweep.sampler: tpe needs Optuna; pip install 'lockstep-torch[tpe]'");
  return Json::parse(*answer);
}

/// Returns the options that a setting sets, as text that is equal for settings which would train alike.
std::string Sweep::setting_as_text(const Point& point, int64_t setting) const {
  const Json values = space_.values(point, setting % space_.combinations(), /*replicate=*/0);
  Json options = Json::object();
  for (const auto& [key, value] : values.items()) {
    if (!is_helper_key(key)) options[key] = value;
  }
  return to_text(options);
}

/// Whether `point` would give this setting the same values as another one in the journal.
bool Sweep::repeats_a_setting(const Point& point, int64_t setting) {
  if (indexed_trials_.size() < journal_.trials().size()) {
    for (const auto& [number, trial] : journal_.trials()) {
      if (indexed_trials_.contains(number)) continue;

      const int64_t its_setting = number / space_.replicates();
      indexed_trials_.insert(number);
      settings_by_text_.try_emplace(setting_as_text(trial.point, its_setting), its_setting);
    }
  }

  const auto same = settings_by_text_.find(setting_as_text(point, setting));
  return same != settings_by_text_.end() && same->second != setting;
}

Point Sweep::choose_point(int64_t setting) {
  // All replicates of a setting share the point of the first one that started.
  const auto sibling = journal_.trials().lower_bound(setting * space_.replicates());
  const bool has_sibling = sibling != journal_.trials().end() && sibling->first / space_.replicates() == setting;
  if (has_sibling) return sibling->second.point;

  Point point = space_.draw(config_.seed, setting);
  if (config_.sampler == "tpe" && !point.empty()) point = ask_optuna(setting);

  // A setting that has been tried is drawn again, under a negative number that no other setting uses.
  constexpr int64_t kMostDraws = 1000;
  for (int64_t draws = 1; draws < kMostDraws && repeats_a_setting(point, setting); ++draws) {
    point = space_.draw(config_.seed, -(setting * kMostDraws + draws));
  }
  return point;
}

/// Adds a new trial to the journal. One that only repeats another setting is ended at once.
void Sweep::record_start(int64_t trial) {
  const int64_t setting = trial / space_.replicates();
  const int64_t replicate = trial % space_.replicates();
  const Point point = choose_point(setting);
  const bool is_repeat = repeats_a_setting(point, setting);

  journal_.add({{"trial", trial},
                {"event", "start"},
                {"point", point},
                {"values", space_.values(point, setting % space_.combinations(), replicate)}});
  if (is_repeat) {
    journal_.add({{"trial", trial}, {"event", "end"}, {"status", "repeat"}, {"cause", ""}, {"best", nullptr}});
  }
}

/// Locks a trial, after releasing the locks of those that have ended. Returns false if another process holds it.
bool Sweep::try_to_claim(int64_t trial) {
  std::erase_if(claims_, [&](const auto& entry) { return !metrics_.contains(entry.first); });

  claims_.try_emplace(trial, folder_ / "logs" / fmt::format(".{}.lock", trial));
  return claims_.at(trial).try_lock();
}

/// Builds the command of a trial that is to run in the folder `out`. If its config is invalid, this ends the trial and
/// returns nothing.
std::optional<Assignment> Sweep::assign(int64_t trial, const fs::path& out, int64_t threads) {
  TrainRequest request = request_for(journal_.trials().at(trial).values);

  // A new trial chooses its weights by the metric that ranks it, whatever its own default would be.
  if (!fs::exists(out / kRecordName)) set_override(request.overrides, "eval.metric", journal_.header().at("metric"));
  try {
    const RunConfig checked(Scope(read_given(request)), context_.tasks);

    // A trial that resumes keeps the number of threads that it began with.
    if (!checked.train.threads && !fs::exists(out / kRecordName)) {
      set_override(request.overrides, "train.threads", threads);
    }
    if (!checked.data.workers) set_override(request.overrides, "data.workers", threads);
  } catch (const InputError& error) {
    end(trial, kBadInput, to_text({{"error", error.what()}}));
    return std::nullopt;
  }

  std::vector<std::string> words{fs::read_symlink("/proc/self/exe"), "train"};
  if (request.config) words.push_back(fs::absolute(*request.config));
  words.insert(words.end(), request.overrides.begin(), request.overrides.end());
  words.insert(words.end(), {"--out", out, "--json", "--supervised", "--wait"});

  const fs::path log = fs::absolute(folder_ / "logs" / fmt::format("{}.log", trial));
  return Assignment{.trial = trial, .words = words, .folder = out, .log = log};
}

std::optional<Assignment> Sweep::next(int64_t threads) {
  if (lock_ && !lock_->is_held()) {
    throw InputError("{} was removed or moved while this sweep was going", folder_.string());
  }

  while (next_ <= last_trial() && !stop_requested()) {
    const int64_t trial = next_++;
    if (!try_to_claim(trial)) {
      warn("another lockstep is running trial {}", trial);
      continue;
    }

    journal_.update([&] {
      if (!journal_.trials().contains(trial)) record_start(trial);
    });
    if (journal_.trials().at(trial).has_ended()) continue;

    const fs::path out = fs::absolute(trial_folder(folder_, trial));
    metrics_.try_emplace(trial, out);

    // An earlier launch may have decided to prune the trial, and been killed before it could record the end.
    if (journal_.trials().at(trial).must_stop) {
      end(trial, kStopped, /*printed=*/"");
      continue;
    }

    if (auto assignment = assign(trial, out, threads)) return assignment;
  }
  return std::nullopt;
}

/// Returns the best score of the raw and the averaged weights in a trial's first `evaluations`.
double Sweep::best_of(int64_t trial, int64_t evaluations) const {
  double best = NAN;
  for (const char* weights : {"raw", "ema"}) {
    const Series& series = metrics_.at(trial).series("val", weights, journal_.header().at("metric"));
    for (const Measurement& score : series | std::views::take(evaluations)) {
      best = std::fmax(best, sign() * score.value);
    }
  }
  return sign() * best;
}

/// Shows one score to the pruner of the trial's replicate. Returns whether ASHA lets the trial go on.
bool Sweep::judge(int64_t trial, int64_t evaluations, double value) {
  const int64_t replicate = trial % space_.replicates();
  pruners_.try_emplace(replicate, config_.grace, config_.reduction);
  return pruners_.at(replicate).passes(trial, evaluations, sign() * value);
}

/// Judges a trial's next score, and adds it to the journal with the verdict.
void Sweep::record_score(int64_t number, const Series& scores) {
  // The pruners first see the scores that earlier launches and other processes have recorded.
  for (; judged_ < journal_.evaluations().size(); ++judged_) {
    const auto [other, evaluations] = journal_.evaluations()[judged_];
    judge(other, evaluations, journal_.trials().at(other).scores[evaluations - 1]);
  }

  const int64_t evaluations = std::ssize(journal_.trials().at(number).scores) + 1;
  const double value = scores[evaluations - 1].value;
  const bool passes = judge(number, evaluations, value);
  journal_.add({{"trial", number},
                {"event", "score"},
                {"value", value},
                {"best", best_of(number, evaluations)},
                {"stop", !passes && config_.pruner == "asha"}});
  ++judged_;
}

bool Sweep::collect(int64_t number) {
  MetricsReader& metrics = metrics_.at(number);
  metrics.catch_up();

  const Series& scores = metrics.series("val", "raw", journal_.header().at("metric"));
  const Trial& trial = journal_.trials().at(number);
  while (trial.scores.size() < scores.size() && !trial.must_stop) {
    journal_.update([&] { record_score(number, scores); });
  }
  return !trial.must_stop;
}

/// Adds a trial's end to the journal. `result` is what it printed, parsed.
void Sweep::record_end(int64_t number, int exit_code, const Json& result) {
  const std::string val_samples = result.is_object() ? result.value(pointer_to("split.val_samples"), "") : "";

  std::string status = status_for(exit_code);
  std::string cause = cause_of_failure(exit_code, result);
  if (const std::string mismatch = why_not_comparable(number, val_samples); !mismatch.empty()) {
    status = "invalid";
    cause = mismatch;
  }

  // A pruned trial may have been evaluated again before it stopped. Those scores do not count.
  const Trial& trial = journal_.trials().at(number);
  const int64_t evaluations = trial.must_stop ? std::ssize(trial.scores) : INT64_MAX;

  journal_.add({{"trial", number},
                {"event", "end"},
                {"status", status},
                {"cause", cause},
                {"val_samples", val_samples},
                {"best", best_of(number, evaluations)}});
}

void Sweep::end(int64_t number, int exit_code, const std::string& printed) {
  // The metrics are read afresh, because a trial that resumes cuts its log back to the checkpoint.
  metrics_.insert_or_assign(number, MetricsReader(trial_folder(folder_, number)));
  const bool is_pruned = !collect(number);

  const bool is_interrupted = exit_code == kStopped && !is_pruned;
  if (!is_interrupted) {
    const Json result = Json::parse(printed, nullptr, /*allow_exceptions=*/false);
    journal_.update([&] { record_end(number, exit_code, result); });
    say("{}", describe_trial(journal_, number));
  }
  metrics_.erase(number);
}

int64_t Sweep::left() const {
  const int64_t last = last_trial();
  int64_t count = 0;
  for (int64_t trial = first_trial(); trial <= last; ++trial) {
    if (!journal_.trials().contains(trial) || !journal_.trials().at(trial).has_ended()) ++count;
  }
  return count;
}

}  // namespace lockstep::sweep
