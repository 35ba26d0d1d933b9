#include "data/image_index.h"

#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/image/image.h"

namespace lockstep {
namespace {

std::vector<std::string> folders_above(const std::string& path) {
  return split_words(fs::path(path).parent_path().string(), "/");
}

/// How well an image fits what an annotation file names. The fields are compared in this order, and greater is better.
struct ImageFit {
  bool ends_with_path;     ///< Its path ends with all of the path that is wanted.
  bool same_split;         ///< Its folders name the same split as those of the annotation file.
  int64_t shared_folders;  ///< The number of the annotation file's folders that are on its path too.
  bool in_images_folder;
  bool common_format;

  auto operator<=>(const ImageFit&) const = default;
};

ImageFit measure_fit(const File& image, const fs::path& wanted, const std::string& near, bool any_ending) {
  const std::string ending = any_ending ? fs::path(image.name).extension().string() : "";
  const std::string parent = lowercase(fs::path(image.name).parent_path().string());
  const std::vector<std::string> folders = folders_above(image.name);
  const auto is_on_its_path = [&](const std::string& name) { return std::ranges::count(folders, name) > 0; };

  return {.ends_with_path = ("/" + image.name).ends_with("/" + wanted.string() + ending),
          .same_split = split_in_path(parent).value_or(Split::kTrain) == split_in_path(near).value_or(Split::kTrain),
          .shared_folders = std::ranges::count_if(folders_above(near), is_on_its_path),
          .in_images_folder = parent.find("images") != std::string::npos,
          .common_format = !has_rare_image_extension(image.name)};
}

}  // namespace

ImageIndex::ImageIndex(const std::vector<File>& files) {
  std::ranges::copy_if(files, std::back_inserter(images_), &File::is_image);
  for (const File& file : images_) by_stem_[lowercase(fs::path(file.name).stem().string())].push_back(&file);

  constexpr size_t kFewToCompare = 8;
  for (const auto& [stem, sharers] : by_stem_) {
    if (sharers.size() <= kFewToCompare) continue;
    for (const File* file : sharers) {
      const std::vector<std::string> folders = folders_above(file->name);
      for (const std::string& folder : std::set(folders.begin(), folders.end())) {
        by_folder_and_stem_[fmt::format("{}/{}", folder, stem)].push_back(file);
      }
    }
  }
}

/// Returns the images with this stem. If there are many, it returns only those under whichever folder of `wanted`, or
/// else of `near`, has the fewest of them.
const std::vector<const File*>& ImageIndex::candidates(const std::string& stem, const std::string& wanted,
                                                       const std::string& near) const {
  static const std::vector<const File*> kNone;
  if (!by_stem_.contains(stem)) return kNone;

  const std::vector<const File*>* const all = &by_stem_.at(stem);
  const std::vector<const File*>* fewest = all;
  for (const std::string* path : {&wanted, &near}) {
    for (const std::string& folder : folders_above(*path)) {
      const auto found = by_folder_and_stem_.find(fmt::format("{}/{}", folder, stem));
      if (found != by_folder_and_stem_.end() && found->second.size() < fewest->size()) fewest = &found->second;
    }
    if (fewest != all) break;
  }
  return *fewest;
}

FoundImage ImageIndex::find(std::string wanted, const std::string& near, bool any_ending) const {
  std::ranges::replace(wanted, '\\', '/');
  const fs::path path = fs::path(wanted).lexically_normal();
  const std::string stem = lowercase((any_ending ? path.filename() : path.stem()).string());

  std::multimap<ImageFit, const File*, std::greater<>> by_fit;
  for (const File* candidate : candidates(stem, path.string(), near)) {
    if (!any_ending && !lowercase(candidate->name).ends_with(lowercase(path.extension().string()))) continue;
    by_fit.emplace(measure_fit(*candidate, path, near, any_ending), candidate);
  }
  if (by_fit.empty()) {
    return {.file = {wanted}, .problem = fmt::format("{} names this image, but it is not there", near)};
  }

  const auto best = by_fit.begin();
  if (by_fit.count(best->first) == 1) return {.file = *best->second};
  return {.file = {wanted},
          .problem = fmt::format("{} could mean {} or {}", near, best->second->name, std::next(best)->second->name)};
}

}  // namespace lockstep
