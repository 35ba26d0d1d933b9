#include "storage/result_folder.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/text.h"
#include "distributed/placement.h"

namespace lockstep {

ResultFolder::Holder ResultFolder::holder_of(const std::string& name, const std::string& input) const {
  if (!fs::exists(fs::symlink_status(path_ / name))) return Holder::kNobody;
  if (!fs::exists(path_ / name) || !fs::exists(mark_of(name))) return Holder::kUser;

  // A mark has the hash of the input and the checksum of the result, as `write` left it.
  const std::vector<std::string> mark = split_words(read_file(mark_of(name)), " \n");
  if (mark.size() != 2 || mark[1] != to_hex(checksum_of(path_ / name))) return Holder::kUser;
  return mark[0] == to_hex(hash_bytes(input)) ? Holder::kSameInput : Holder::kOtherInput;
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
    if (fs::is_directory(result)) fs::remove_all(path_ / name);
    fs::rename(result, path_ / name);
    fs::create_directories(mark_of(name).parent_path());
    publish_file(mark_of(name), fmt::format("{} {}\n", to_hex(hash_bytes(input)), to_hex(checksum_of(path_ / name))));
  }
}

}  // namespace lockstep
