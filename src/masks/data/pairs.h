// Pairs images with their maps and outlines, by the names of their folders and files.
#pragma once

#include <map>

#include "data/dataset.h"
#include "formats/file_tree.h"

namespace lockstep::masks {

/// What a file holds, going by the words in its path. `kShapes` is GeoJSON.
enum class Role : uint8_t { kImages, kInstances, kMasks, kLabels, kClasses, kTypes, kShapes };

/// The words that stand for a role.
using Vocabulary = std::map<std::string, Role>;

/// "images", "masks", "labels" and the like. The order of a stored run's samples depends on them, so they are fixed.
const Vocabulary& usual_vocabulary();

/// What a file's path says about it.
struct PathFacts {
  std::optional<Role> role;
  std::string key;  ///< The words of the path other than those for its role. An image and its maps share it.
  std::optional<Split> split;
  std::optional<int64_t> fold;
};

PathFacts parse_path(const File& file, const Vocabulary& vocabulary);

/// The words of a path without any that stand for a role or a format, wherever they are. So `images/img_1.ome.tif`,
/// `masks/mask1.png` and `1.geojson` have the same.
std::string loose_key(const std::string& path, const Vocabulary& vocabulary);

/// The files that belong together: an image and its labels, or an array of images and one of labels.
using Partners = std::map<Role, File>;

/// Groups the files, in the order of their keys. A group may lack its image, or its labels. With `legacy` (see
/// `DataRequest`), only files whose paths have the same key are paired.
std::vector<Partners> find_partners(const std::vector<File>& files, const Vocabulary& vocabulary, bool legacy);

/// Removes the maps of images that are among `files`, and what was written with them. Returns their names.
std::vector<std::string> remove_labels(std::vector<File>& files, const Vocabulary& vocabulary);

/// Returns the file with the first of `roles` that there is, or null.
const File* first_of(const Partners& files, std::initializer_list<Role> roles);

/// As `images.npy` and `train_images.npy` do.
bool names_many_images(const File& file);

bool is_npy(const File& file);
bool has_slide_ending(const File& file);

/// Whether a file lies in a folder that `predict` wrote.
bool is_earlier_result(const File& file);

}  // namespace lockstep::masks
