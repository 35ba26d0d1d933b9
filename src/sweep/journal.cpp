#include "sweep/journal.h"

#include "core/error.h"
#include "core/lock.h"

namespace lockstep::sweep {

void Journal::update(const std::function<void()>& change) {
  FileLock lock(path_.parent_path() / ".journal.lock");
  lock.lock();
  catch_up();
  change();
}

void Journal::add(const Json& event) {
  const OpenFile file(path_, OpenFile::Mode::kAppend);
  file.truncate(length_);  // A process that was killed may have left half a line.
  file.write(to_text(event) + "\n");
  file.sync();
  catch_up();
}

void Journal::catch_up() {
  try {
    for (const std::string& line : read_new_lines(path_, length_)) apply(Json::parse(line));
  } catch (const Json::exception&) {
    throw InputError("{} is damaged", path_.string());
  }
}

bool Journal::judges_by_last() const {
  return !header_.value(Json::json_pointer("/config/data/folds"), Json()).is_null();
}

/// Updates the state in memory with one event. After the header, each is a trial's "start", a "score" or its "end".
void Journal::apply(const Json& event) {
  if (header_.is_null()) {
    if (event.at("format") > kJournalFormat) {
      throw InputError("{} has format {}, and this lockstep reads up to {}; upgrade lockstep", path_.string(),
                       to_text(event["format"]), kJournalFormat);
    }
    header_ = event;
    return;
  }

  const int64_t number = event.at("trial");
  Trial& trial = trials_[number];
  if (event.at("event") == "start") {
    event.at("point").get_to(trial.point);
    trial.values = event.at("values");
    trial.status = "running";
    trial.cause.clear();
  } else if (event.at("event") == "score") {
    trial.scores.push_back(number_or_nan(event.at("value")));
    trial.best = number_or_nan(event.at("best"));
    trial.must_stop = event.at("stop");
    evaluations_.emplace_back(number, std::ssize(trial.scores));
  } else {
    trial.status = event.at("status");
    trial.cause = event.at("cause");
    trial.best = number_or_nan(event.at("best"));
    trial.val_samples = event.value("val_samples", "");
  }

  if (judges_by_last() && !trial.scores.empty()) trial.best = trial.scores.back();
}

}  // namespace lockstep::sweep
