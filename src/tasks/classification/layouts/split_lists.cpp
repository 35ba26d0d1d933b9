// Reads splits from text files that list one image per line, such as `test_list.txt` or `meta/train.txt`.
#include <unordered_map>

#include "core/text.h"
#include "data/split_names.h"
#include "tasks/classification/layouts/layouts.h"

namespace lockstep::classification {
namespace {

std::string without_image_ending(const fs::path& path) {
  return has_image_extension(path) ? fs::path(path).replace_extension().string() : path.string();
}

/// Finds an entry by any suffix of its path that no other entry has, such as `cat/1` or `1.jpg`.
class EntryIndex {
 public:
  explicit EntryIndex(std::vector<Entry>& entries) {
    for (Entry& entry : entries) {
      const std::string path = "/" + without_image_ending(entry.sample.name);
      for (size_t slash = 0; slash != std::string::npos; slash = path.find('/', slash + 1)) {
        const auto [place, is_new] = by_ending_.try_emplace(path.substr(slash + 1), &entry);
        if (!is_new) place->second = nullptr;  // The suffix is ambiguous.
      }
    }
  }

  /// Returns the entry that a line names, or null. Labels may follow the name.
  [[nodiscard]] Entry* find(const std::string& line) const {
    for (const std::string& name : {line, line.substr(0, line.find_first_of(" \t,"))}) {
      const auto found = by_ending_.find(without_image_ending(fs::path(name).lexically_normal()));
      if (found != by_ending_.end()) return found->second;
    }
    return nullptr;
  }

 private:
  std::unordered_map<std::string, Entry*> by_ending_;
};

/// Puts the images that `list` names in `split`.
void apply_split_list(const File& list, const std::optional<Split>& split, const EntryIndex& index) {
  const std::string text = list.read();
  for (const std::string& line : split_words(without_byte_order_mark(text), "\r\n")) {
    // An image in two lists, such as trainval.txt and val.txt, goes to the later of train, val and test.
    if (Entry* entry = index.find(line)) entry->sample.split = std::max(entry->sample.split, split);
  }
}

}  // namespace

void apply_split_lists(const Root& root, std::vector<Entry>& entries) {
  if (std::ranges::any_of(entries, [](const Entry& entry) { return entry.sample.split.has_value(); })) return;

  std::optional<EntryIndex> index;
  for (const File& file : root.files) {
    const auto split = split_in_name(fs::path(file.name).filename().string());
    if (!split || !lowercase(file.name).ends_with(".txt")) continue;
    if (!index) index.emplace(entries);
    apply_split_list(file, split, *index);
  }

  // If only the held-out images are listed, the others are for training.
  const auto is_listed_for_training = [](const Entry& entry) { return entry.sample.split == Split::kTrain; };
  if (std::ranges::none_of(entries, is_listed_for_training)) return;

  // Otherwise an image that no list names cannot be used.
  for (const Entry& entry : entries) {
    if (entry.sample.split) continue;
    root.listing.unread.push_back({.name = entry.sample.name, .problem = "none of the lists of the splits names it"});
  }
  std::erase_if(entries, [](const Entry& entry) { return !entry.sample.split; });
}

}  // namespace lockstep::classification
