#include "data/coco/coco_root.h"

#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"
#include "formats/archive.h"

namespace lockstep {
namespace {

/// Whether a file is one of COCO's own for another task. Only its `instances` files have every object.
bool is_other_coco_task(const File& file) {
  const std::string name = fs::path(file.name).filename();
  return std::ranges::any_of(std::array{"captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_"},
                             [&](const char* prefix) { return name.starts_with(prefix); });
}

/// Lists the files among which the images of a single COCO file may be: those in its folder, or in the folder above if
/// its own is called "annotations".
std::vector<File> files_around(const fs::path& file) {
  const fs::path folder = fs::absolute(file).parent_path();
  return list_files(lowercase(folder.filename().string()) == "annotations" ? folder.parent_path() : folder);
}

}  // namespace

CocoRoot::CocoRoot(fs::path root, const std::vector<File>& files, std::optional<fs::path> elsewhere)
    : root_(std::move(root)),
      files_(files),
      other_root_(std::move(elsewhere)),
      is_one_file_(files.size() == 1 && !fs::is_directory(root_) && !is_archive(root_)) {}

std::vector<File> CocoRoot::candidates() const {
  std::vector<File> found;
  std::ranges::copy_if(files_, std::back_inserter(found), [&](const File& file) {
    return lowercase(file.name).ends_with(".json") && (is_one_file_ || !is_other_coco_task(file));
  });
  return found;
}

std::optional<Split> CocoRoot::split_of(const File& json) const {
  return is_one_file_ ? std::nullopt : split_in_path(json.name);
}

FoundImage CocoRoot::locate(const std::string& name, const File& json) {
  if (!near_) near_.emplace(is_one_file_ ? files_around(root_) : files_);
  FoundImage place = near_->find(name, json.name, /*any_ending=*/false);
  if (!place.problem.empty() && other_root_) {
    if (!elsewhere_) elsewhere_.emplace(list_files(*other_root_));
    place = elsewhere_->find(name, json.name, /*any_ending=*/false);
  }

  if (!place.problem.empty()) {
    if (!other_root_) place.problem += "; data.images says where else to look";
    return place;
  }

  const std::string& first = described_by_.try_emplace(place.file.name, json.name).first->second;
  if (first != json.name) {
    throw InputError("both {} and {} describe {}; give one file each as data.path and data.val", first, json.name,
                     place.file.name);
  }
  return place;
}

}  // namespace lockstep
