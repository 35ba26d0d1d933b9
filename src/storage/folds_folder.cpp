#include "storage/folds_folder.h"

#include "core/config/value.h"
#include "core/console.h"
#include "core/error.h"
#include "storage/result_folder.h"
#include "storage/run_folder.h"
#include "storage/run_of_weights.h"

namespace lockstep {
namespace {

constexpr const char* kSummaryName = "summary.json";

/// Both lists are sorted and have no repeats.
void add_hashes(std::vector<uint64_t>& hashes, const std::vector<uint64_t>& more) {
  std::vector<uint64_t> both;
  std::ranges::set_union(hashes, more, std::back_inserter(both));
  hashes = std::move(both);
}

}  // namespace

std::optional<int64_t> FoldsFolder::count_folds() const {
  const auto first = RunRecord::read(run_of(0));
  if (!first || first->run.config.value(pointer_to("data.test_on_fold"), Json()) != true) return std::nullopt;
  return first->run.config.at("data").at("folds").get<int64_t>();
}

void FoldsFolder::refuse_foreign_contents() const {
  if (!fs::exists(path_)) return;
  if (!fs::is_directory(path_)) throw InputError("{} is a file; --out names a folder", path_.string());
  if (fs::exists(path_ / kRecordName)) throw InputError("{} holds a single run; choose another --out", path_.string());
  const bool has_folds = count_folds() || fs::exists(run_of(1) / kRecordName);  // The first may have been deleted.
  if (fs::exists(path_ / kFoldResults) && !has_folds) {
    throw InputError("{} holds no cross-validation, but has a {} that one would write into; choose another --out",
                     path_.string(), kFoldResults);
  }
}

void FoldsFolder::refuse_changed_results() const {
  const ResultFolder results(path_ / kFoldResults, /*overwrite=*/true);
  for (const std::string& name : results.written()) results.require_replaceable(name, /*input=*/"");
}

Json FoldsFolder::describe_runs() const {
  Json runs = Json::array();
  const int64_t folds = count_folds().value_or(0);
  for (int64_t fold = 0; fold < folds; ++fold) {
    const auto record = RunRecord::read(run_of(fold));
    const Json summary = RunFolder(run_of(fold), /*owner=*/false).summary();
    if (!record || !summary.is_object()) break;
    runs.push_back({{"id", record->id}, {"step", summary.value("step", Json())}, {"status", summary.at("status")}});
  }
  return runs;
}

Json FoldsFolder::summary() const {
  const fs::path file = path_ / kFoldResults / kSummaryName;
  if (!fs::exists(file)) return {};
  const Json stored = Json::parse(read_file(file), nullptr, /*allow_exceptions=*/false);
  return stored.contains("runs") && stored.at("runs") == describe_runs() ? stored : Json();
}

void FoldsFolder::write_results(const Json& summary, const std::function<void(const fs::path&)>& fill) const {
  const fs::path results = path_ / kFoldResults;
  fs::create_directories(results);
  FileLock lock(results / ".lock");
  lock.lock();

  // The summary says that the results are whole, so it goes before any of them is replaced, and comes back last.
  const ResultFolder folder(results, /*overwrite=*/true);
  folder.write(/*input=*/"", [&](const fs::path& scratch) {
    fill(scratch);
    folder.require_replaceable(kSummaryName, /*input=*/"");
    for (const fs::path& file : fs::directory_iterator(scratch)) folder.require_replaceable(file.filename(), "");
    static_cast<void>(folder.remove_if_ours(kSummaryName));
  });
  folder.write(/*input=*/"", [&](const fs::path& scratch) {
    write_file(scratch / kSummaryName, to_text(summary, /*indent=*/2) + "\n");
  });
}

std::vector<fs::path> FoldsFolder::finished_runs() const {
  const Json finished = summary();
  if (finished.is_null()) {
    throw InputError(
        "the cross-validation in {} is not finished, or a fold has changed since; run `lockstep crossval` again, or "
        "name one fold, such as {}",
        path_.string(), run_of(0).string());
  }

  std::vector<fs::path> runs(finished.at("runs").size());
  for (int64_t fold = 0; fold < std::ssize(runs); ++fold) runs[fold] = run_of(fold);
  return runs;
}

KnownSamples FoldsFolder::known_samples() const {
  KnownSamples all;
  for (const fs::path& run : finished_runs()) {
    RunIdentity identity = WeightsFile::read(run / "best.safetensors").run;
    complete_from_run_folder(identity, run);

    add_hashes(all.trained, identity.known->trained);
    add_hashes(all.trained, identity.known->val);
    add_hashes(all.groups, identity.known->groups);
  }
  return all;
}

void FoldsFolder::outdate_all_but_the_first_fold() const {
  for (int64_t fold = 1; fs::exists(run_of(fold) / kRecordName); ++fold) publish_file(run_of(fold) / kOutdated, "");
  const ResultFolder results(path_ / kFoldResults, /*overwrite=*/true);
  for (const std::string& name : results.written()) static_cast<void>(results.remove_if_ours(name));

  for (int64_t fold = count_folds().value_or(0); fs::exists(run_of(fold) / kRecordName); ++fold) {
    warn("{} is of the earlier cross-validation, and no part of this one; you can delete it", run_of(fold).string());
  }
}

}  // namespace lockstep
