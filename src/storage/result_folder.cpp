#include "storage/result_folder.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "distributed/placement.h"

namespace lockstep {

ResultFolder::Holder ResultFolder::holder_of(const std::string& name, const std::string& input) const {
  if (!fs::exists(fs::symlink_status(path_ / name))) return Holder::kNobody;
  if (!fs::exists(path_ / name) || !fs::exists(mark_of(name))) return Holder::kUser;

  // Each line of a mark has the hash of an input and the checksum of its result, as `write` left it.
  const std::string checksum = to_hex(checksum_of(path_ / name));
  for (const std::string& line : split_words(read_file(mark_of(name)), "\n")) {
    if (!line.ends_with(" " + checksum)) continue;
    return line.starts_with(to_hex(hash_bytes(input))) ? Holder::kSameInput : Holder::kOtherInput;
  }
  return Holder::kUser;
}

bool ResultFolder::is_ours(const std::string& name) const {
  const Holder holder = holder_of(name, /*input=*/"");
  return holder == Holder::kSameInput || holder == Holder::kOtherInput;
}

bool ResultFolder::remove_if_ours(const std::string& name) const {
  if (!is_ours(name)) return false;
  fs::remove_all(path_ / name);
  fs::remove(mark_of(name));
  return true;
}

std::vector<std::string> ResultFolder::written() const {
  std::vector<std::string> names;
  if (!fs::exists(path_ / kMarks)) return names;
  std::ranges::transform(fs::directory_iterator(path_ / kMarks), std::back_inserter(names),
                         [](const fs::path& mark) { return mark.filename(); });
  return names;
}

void ResultFolder::require_replaceable(const std::string& name, const std::string& input) const {
  const Holder holder = holder_of(name, input);
  if (holder == Holder::kUser) {
    throw InputError(
        "the results would replace {}, which lockstep did not write or which has been changed since; choose "
        "another --out, or move it away",
        (path_ / name).string());
  }
  if (holder == Holder::kOtherInput && !overwrite_) {
    throw InputError("{} holds the results for another input; choose another --out, or pass --overwrite",
                     (path_ / name).string());
  }
}

std::string ResultFolder::choose_name(const std::string& stem, const std::string& ending, const std::string& input) {
  for (int64_t copy = 1;; ++copy) {
    std::string name = copy == 1 ? stem + ending : fmt::format("{}-{}{}", stem, copy, ending);
    if (chosen_.contains(lowercase(name))) continue;

    const Holder holder = holder_of(name, input);
    if (holder != Holder::kNobody && holder != Holder::kSameInput) continue;

    chosen_.insert(lowercase(name));
    return name;
  }
}

void ResultFolder::write(const std::string& input, const std::function<void(const fs::path&)>& fill) const {
  const ScratchFolder scratch(partial_path(path_ / fresh_token()));
  fill(scratch.path());

  // All results are checked before any is moved into place.
  const std::vector<fs::path> results{fs::directory_iterator(scratch.path()), fs::directory_iterator()};
  for (const fs::path& result : results) require_replaceable(result.filename(), input);

  for (const fs::path& result : results) {
    const std::string name = result.filename();
    const std::string mark = fmt::format("{} {}\n", to_hex(hash_bytes(input)), to_hex(checksum_of(result)));

    // While one result replaces another the mark has both, so that a kill leaves neither looking like the user's.
    fs::create_directories(path_ / kMarks);
    publish_file(mark_of(name), mark + (fs::exists(mark_of(name)) ? read_file(mark_of(name)) : ""));
    if (fs::is_directory(path_ / name)) fs::rename(path_ / name, partial_path(result));
    fs::rename(result, path_ / name);
    publish_file(mark_of(name), mark);
  }
}

}  // namespace lockstep
