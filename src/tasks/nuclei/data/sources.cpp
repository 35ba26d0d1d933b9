#include "tasks/nuclei/data/sources.h"

#include <set>

#include "core/error.h"
#include "tasks/nuclei/data/maps.h"

namespace lockstep::nuclei {
namespace {

using masks::Partners;
using masks::PathFacts;
using masks::Role;
using masks::Source;

/// Makes the source for one image file and its maps.
Source from_images(const Partners& files, std::optional<Split> split) {
  const File& image = files.at(Role::kImages);
  const File* ids = first_of(files, {Role::kInstances, Role::kMasks, Role::kLabels});
  const File* classes = first_of(files, {Role::kClasses, Role::kTypes});
  if (classes == nullptr && files.size() > 2) {
    throw InputError("{} has two maps, {} and {}; keep the ids in instances/, and the classes in classes/", image.name,
                     std::next(files.begin())->second.name, files.rbegin()->second.name);
  }

  Source source{.name = image.name, .split = split, .file = image};
  if (classes != nullptr) source.class_map = *classes;
  if (ids != nullptr) {
    source.map = *ids;
  } else if (files.contains(Role::kShapes)) {
    source.geojson = files.at(Role::kShapes);
  } else {
    source.problem = "it has no map of the same name in instances/, and no NAME_masks.tif or NAME.geojson beside it";
  }
  return source;
}

/// Whether a file belongs to another fold than the chosen one. Lizard-Mitosis has one folder per fold, each with its
/// own splits.
bool is_of_another_fold(const PathFacts& facts, std::optional<int64_t> fold) {
  return facts.fold && facts.split && facts.fold != fold.value_or(0);
}

/// Returns the split of an array. PanNuke's three splits follow from the fold that is trained on.
std::optional<Split> split_of(const PathFacts& facts, bool pannuke, std::optional<int64_t> fold) {
  if (!facts.fold || facts.split) return facts.split;
  if (!pannuke || facts.fold < 1 || facts.fold > 3) return std::nullopt;
  if (fold.value_or(1) < 1 || fold > 3) throw InputError("data.published_fold: PanNuke has the folds 1, 2 and 3");

  // Each row has the folds for training, validation and testing.
  constexpr std::array<std::array<int64_t, 3>, 3> kOrders{{{1, 2, 3}, {2, 1, 3}, {3, 2, 1}}};
  const auto& order = kOrders.at(fold.value_or(1) - 1);
  return kSplits.at(std::ranges::find(order, facts.fold) - order.begin());
}

/// Returns the tissue of each of `tiles` tiles, from types.npy. They are empty strings if there is no such file.
std::vector<std::string> read_tissues(const Partners& files, int64_t tiles) {
  if (!files.contains(Role::kTypes)) return std::vector<std::string>(tiles);

  const File& types = files.at(Role::kTypes);
  auto tissues = naming(files.at(Role::kImages).name, [&] { return parse_npy(types.read()).texts; });
  if (std::ssize(tissues) != tiles) {
    throw InputError("{} should name the tissue of each of {} tiles", types.name, tiles);
  }
  return tissues;
}

/// Adds one source for each row of an array of images, [N, H, W, channels].
void add_arrays(const Partners& files, const NpyRows& images, std::optional<int64_t> fold,
                const masks::ImageReader& reader, Sources& found) {
  const File* ids = first_of(files, {Role::kMasks, Role::kLabels, Role::kInstances});
  const std::string& name = images.file().name;
  if (ids == nullptr) throw InputError("{} has no array of labels beside it, such as labels.npy", name);

  const NpyRows labels = naming(ids->name, [&] { return NpyRows(*ids); });
  std::vector<Source> rows = sources_of_rows(images, labels, reader);
  const std::array<int64_t, 3> shape{std::ssize(rows), rows[0].height, rows[0].width};
  const std::vector<int64_t>& label_shape = labels.shape();
  const bool shapes_fit = label_shape.size() == 4 && std::equal(shape.begin(), shape.end(), label_shape.begin()) &&
                          (label_shape[3] == 2 || label_shape[3] == kPanNukeChannels);
  if (!shapes_fit) {
    throw InputError("{} is {}, so {} should be [{}, 2]: ids and classes. It is {}", name, images.shape(), ids->name,
                     fmt::join(shape, ", "), label_shape);
  }
  const std::vector<std::string> tissues = read_tissues(files, shape[0]);

  const PathFacts facts = masks::parse_path(images.file(), masks::usual_vocabulary());
  const bool pannuke = label_shape[3] == kPanNukeChannels || (files.contains(Role::kTypes) && facts.fold);
  if (pannuke) found.is_pannuke = true;
  const auto split = split_of(facts, pannuke, fold);

  for (size_t row = 0; Source& source : rows) {
    source.split = split;
    source.stratum = tissues[row++];
    found.all.push_back(std::move(source));
  }
}

}  // namespace

Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const masks::ImageReader& reader) {
  Sources found;
  std::set<int64_t> folds;  // Those that come with their own splits.

  for (const Partners& files : masks::find_partners(list_files(root), masks::usual_vocabulary(), reader.is_legacy())) {
    if (!files.contains(Role::kImages)) {
      found.unread.push_back({files.begin()->second.name, "no image of the same name lies in images/, or beside it"});
      continue;
    }

    const File& image = files.at(Role::kImages);
    const PathFacts facts = masks::parse_path(image, masks::usual_vocabulary());
    if (facts.fold && facts.split) folds.insert(*facts.fold);
    if (is_of_another_fold(facts, fold)) continue;

    if (const auto stack = reader.open_stack(image)) {
      add_arrays(files, *stack, fold, reader, found);
    } else {
      found.all.push_back(from_images(files, facts.split));
    }
  }

  if (!folds.empty() && !folds.contains(fold.value_or(0))) {
    throw InputError("{} has the folds {}; set data.published_fold to one of them", root.string(),
                     fmt::join(folds, ", "));
  }
  if (found.all.empty()) {
    throw InputError(
        "{} has no labelled nuclei. They come as images.npy and labels.npy, in the folders images/, instances/ and "
        "perhaps classes/, or as NAME_masks.tif or NAME.geojson beside each image",
        root.string());
  }

  return found;
}

}  // namespace lockstep::nuclei
