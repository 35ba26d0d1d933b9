#include "storage/run_folder.h"

#include <array>
#include <regex>
#include <thread>

#include "core/console.h"
#include "core/text.h"
#include "core/version.h"
#include "storage/format.h"
#include "storage/migration.h"
#include "storage/own_modules.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

constexpr std::array kLogNames{kMetricsLog, kSkippedLog};

/// Removes the entries of `folder` whose names match `pattern`. Where the pattern's first group captures a step, the
/// entry is removed only if that step is after `last_step`.
void remove_matching(const fs::path& folder, const char* pattern, int64_t last_step = -1) {
  if (!fs::is_directory(folder)) return;

  const std::regex wanted(pattern);
  const std::vector<fs::path> entries{fs::directory_iterator(folder), fs::directory_iterator()};
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename().string();
    std::smatch match;
    if (!std::regex_match(name, match, wanted)) continue;

    const std::optional<int64_t> step = parse_number<int64_t>(match.str(1));
    if (!step || *step > last_step) fs::remove_all(entry);
  }
}

/// Throws if a folder that is not a run has anything that a run would overwrite.
void refuse_foreign_files(const fs::path& folder) {
  std::vector<const char*> names{"checkpoints", "validation", "k-best", "figures"};
  names.insert(names.end(), kRunResults.begin(), kRunResults.end());
  names.insert(names.end(), kLogNames.begin(), kLogNames.end());

  for (const char* name : names) {
    if (!fs::exists(folder / name)) continue;
    throw InputError("{} is not a lockstep run, but has a {} that a run would replace; choose another --out",
                     folder.string(), name);
  }
}

}  // namespace

std::optional<RunRecord> RunRecord::read(const fs::path& folder) try {
  if (!fs::exists(folder / kRecordName)) return std::nullopt;
  const Json json = Json::parse(read_file(folder / kRecordName));
  const int64_t format = json.at("format");
  require_known_format(format, folder.string());

  RunRecord record;
  record.run.config = migrated_config(json.at("config"), format);
  record.run.data = json.at("data");
  record.run.device = json.at("device");
  record.run.legacy = format == 1 || json.at("legacy").get<bool>();
  record.from = json.at("from");
  json.at("launch").get_to(record.launch);
  record.cpu_kernels = json.value("cpu_kernels", "");
  if (format > 1) record.id = json.at("id");
  record.skipped_kernels = json.value("skipped_kernels", record.skipped_kernels);
  record.capture_failed = json.value("capture_failed", false);
  return record;
} catch (const Json::exception&) {
  throw InputError("{} is damaged or not lockstep's; choose another --out, with --from to go on from a checkpoint",
                   (folder / kRecordName).string());
}

bool RunRecord::owns(const Checkpoint& checkpoint) const {
  return checkpoint.owner == id && checkpoint.run.data == run.data &&
         checkpoint.run.config.at("seed") == run.config.at("seed");
}

RunFolder::RunFolder(fs::path path, bool owner, std::chrono::seconds wait_for_lock)
    : path_(std::move(path)), owner_(owner) {
  if (!owner_ || !fs::exists(path_)) return;
  if (!fs::is_directory(path_)) throw InputError("{} is a file; --out names a folder", path_.string());
  if (!fs::exists(path_ / kRecordName)) refuse_foreign_files(path_);
  lock(wait_for_lock);
}

void RunFolder::lock(std::chrono::seconds patience) {
  constexpr std::chrono::seconds kPause(1);
  FileLock& file = lock_.emplace(path_ / ".lock");
  while (!file.try_lock()) {
    if (patience < kPause) {
      throw InputError("another lockstep is training in {}; wait for it, or choose another --out", path_.string());
    }
    std::this_thread::sleep_for(kPause);
    patience -= kPause;
  }
}

void RunFolder::require_ours() const {
  if (is_ours()) return;
  throw InputError(
      "{} was removed, moved or taken over while this run was going, so the run stops and writes nothing more",
      path_.string());
}

void RunFolder::write_record(const RunRecord& record) const {
  const RunIdentity& run = record.run;
  const Json json = {{"format", kStorageFormat},
                     {"lockstep", version()},
                     {"id", record.id},
                     {"legacy", run.legacy},
                     {"device", run.device},
                     {"from", record.from},
                     {"data", run.data},
                     {"launch", record.launch},
                     {"cpu_kernels", record.cpu_kernels},
                     {"skipped_kernels", record.skipped_kernels},
                     {"capture_failed", record.capture_failed},
                     {"config", run.config}};
  write(kRecordName, to_text(json, 2) + "\n");
  write(kKnownSamplesName, encode_known_samples(*run.known));
}

Json RunFolder::summary() const {
  if (!fs::exists(path_ / "summary.json")) return {};
  return Json::parse(read_file(path_ / "summary.json"), nullptr, /*allow_exceptions=*/false);
}

void RunFolder::erase_run() const {
  fs::remove(path_ / "summary.json");  // First, so that a half-erased run does not pass for finished.
  for (const int64_t step : checkpoint_steps(path_)) remove_checkpoint(step);
  remove_matching(path_ / "checkpoints", R"(step-\d+\.damaged)");
  remove_matching(path_ / kModulesFolder, R"((?:model|backbone|loss)\.pt)");
  for (const char* name : kRunResults) fs::remove(path_ / name);
}

void RunFolder::create_and_lock() {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError("cannot make the run folder {}: {}", path_.string(), error.message());

  lock();
  if (fs::exists(path_ / kRecordName)) {
    throw InputError("another lockstep has just started a run in {}", path_.string());
  }
}

void RunFolder::begin(const RunRecord& record, const std::string& splits_table, const Checkpoint* resumed,
                      bool overwrite) {
  if (!owner_) return;
  if (!lock_) create_and_lock();

  // The user's modules are read first, since they may be the copies in the run that is about to be erased.
  const Json& config = record.run.config;
  const auto modules = read_modules(config);
  if (overwrite) erase_run();
  for (const auto& [name, bytes] : modules) {
    fs::create_directories(path_ / kModulesFolder);
    publish_file(path_ / kModulesFolder / name, bytes);
  }

  id_ = record.id;
  write_record(record);
  if (const Json before = summary(); before.contains("warnings")) before.at("warnings").get_to(warnings_);
  write_summary({{"status", "running"}});
  write("config.yaml", to_yaml(config));
  if (!splits_table.empty()) write("splits.csv", splits_table);

  const Progress progress = resumed != nullptr ? resumed->progress : Progress{};
  rewind_files(progress, /*is_resumed=*/resumed != nullptr);
  rewind_logs(progress);

  if (progress.best) {
    WeightsFile best = resumed->best_file();
    best.run.path_keys = record.run.path_keys;
    write("best.safetensors", best.encode());
  }
}

void RunFolder::rewind_files(const Progress& progress, bool is_resumed) const {
  remove_matching(path_ / "checkpoints", R"(\.step-\d+\.partial)");
  remove_matching(path_ / "validation", R"(best|step-(\d+)(?:-ema)?|\.(?:best|step-.*)\.partial)",
                  is_resumed ? progress.step : -1);

  // A later checkpoint is one that could not be resumed from. It is set aside, not removed.
  for (const int64_t step : checkpoint_steps(path_)) {
    if (step <= progress.step) continue;
    const fs::path damaged = checkpoint_path(path_, step);
    const fs::path aside = damaged.string() + ".damaged";
    fs::remove_all(aside);
    fs::rename(damaged, aside);
  }

  remove_matching(path_ / "figures", R"((?:samples|results|labels)(?:-\d+\.jpg|\.json))");
  remove_matching(path_ / "k-best", R"(\.?step-\d+(?:-ema)?\.safetensors(?:\.partial)?)");
  for (const KeptWeights& kept : progress.k_best) {
    link_file(checkpoint_path(path_, progress.step) / kept.file(), path_ / kept.file());
  }
}

void RunFolder::rewind_logs(const Progress& progress) {
  for (const char* name : kLogNames) {
    const OpenFile& log = logs_.try_emplace(name, path_ / name, OpenFile::Mode::kAppend).first->second;
    const int64_t length = progress.log_lengths.contains(name) ? progress.log_lengths.at(name) : 0;
    if (log.size() < length) {
      warn("{} is shorter than at the checkpoint, so it lacks some records", (path_ / name).string());
    }
    log.truncate(std::min(length, log.size()));
  }
}

void RunFolder::append(const char* log, const std::string& text) {
  if (owner_) logs_.at(log).write(text);
}

std::map<std::string, int64_t> RunFolder::log_lengths() const {
  std::map<std::string, int64_t> lengths;
  for (const auto& [name, log] : logs_) lengths[name] = log.size();
  return lengths;
}

void RunFolder::save(Checkpoint checkpoint, CountOrAll keep) {
  if (!owner_) return;
  wait_for_pending_save();
  if (console::warnings().size() > warnings_told_) write_summary({{"status", "running"}});

  checkpoint.owner = id_;
  saving_ = std::async(std::launch::async, [this, checkpoint = std::move(checkpoint), keep] {
    for (const auto& [name, log] : logs_) log.sync();
    require_ours();
    checkpoint.write(path_);
    require_ours();

    const auto best = checkpoint.progress.best ? std::optional(checkpoint.progress.best->step) : std::nullopt;
    if (best != best_written_) write("best.safetensors", checkpoint.best_file().encode());
    best_written_ = best;

    // The newest `keep` checkpoints stay, and so does the best one.
    const std::vector<int64_t> steps = checkpoint_steps(path_);
    for (int64_t i = keep.count.value_or(std::ssize(steps)); i < std::ssize(steps); ++i) {
      if (steps[i] != best) remove_checkpoint(steps[i]);
    }
  });
}

void RunFolder::wait_for_pending_save() {
  require_ours();
  if (saving_.valid()) saving_.get();
}

void RunFolder::check_pending_save() {
  require_ours();
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) saving_.get();
}

void RunFolder::remove_checkpoint(int64_t step) const {
  const fs::path folder = checkpoint_path(path_, step);
  const fs::path hidden = partial_path(folder);
  fs::remove_all(hidden);
  fs::rename(folder, hidden);  // So that it is never seen half removed.
  fs::remove_all(hidden);
}

void RunFolder::write(const char* name, const std::string& bytes) const {
  require_ours();
  if (owner_) publish_file(path_ / name, bytes);
}

void RunFolder::keep(const KeptWeights& entry, const std::function<std::string()>& bytes) const {
  if (!owner_) return;
  require_ours();
  fs::create_directory(path_ / "k-best");
  publish_file(path_ / entry.file(), bytes());
}

void RunFolder::drop(const KeptWeights& entry) {
  wait_for_pending_save();  // That save may be linking to the file.
  if (owner_) fs::remove(path_ / entry.file());
}

void RunFolder::write_validation(const std::string& name, const std::function<void(const fs::path&)>& fill) const {
  if (!owner_) return;
  require_ours();
  publish(path_ / "validation" / name, [&](const fs::path& partial) {
    fs::create_directories(partial);
    fill(partial);
    fs::remove_all(path_ / "validation" / name);
  });
}

void RunFolder::write_summary(Json summary) {
  const std::vector<std::string> now = console::warnings();
  warnings_told_ = now.size();
  for (const std::string& warning : now) {
    if (std::ranges::count(warnings_, warning) == 0) warnings_.push_back(warning);
  }

  summary["warnings"] = warnings_;
  write("summary.json", to_text(summary, 2) + "\n");
}

}  // namespace lockstep
