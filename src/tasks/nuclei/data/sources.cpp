#include "tasks/nuclei/data/sources.h"

#include <fmt/ranges.h>

#include "core/console.h"
#include "core/error.h"
#include "core/text.h"
#include "core/threads.h"
#include "data/split_names.h"
#include "formats/image/image.h"

namespace lockstep::nuclei {
namespace {

/// What a file holds, going by the words in its path.
enum class Role : uint8_t { kImages, kInstances, kMasks, kLabels, kClasses, kTypes };

std::optional<Role> role_of_word(const std::string& word) {
  static const std::map<std::string, Role> kRoles{
      {"images", Role::kImages}, {"image", Role::kImages},        {"img", Role::kImages},
      {"imgs", Role::kImages},   {"instances", Role::kInstances}, {"inst", Role::kInstances},
      {"labels", Role::kLabels}, {"lab", Role::kLabels},          {"masks", Role::kMasks},
      {"mask", Role::kMasks},    {"classes", Role::kClasses},     {"types", Role::kTypes}};
  const auto found = kRoles.find(word);
  return found == kRoles.end() ? std::nullopt : std::optional(found->second);
}

/// Reads the number of a fold from "fold1", or from "fold" and the next word.
std::optional<int64_t> fold_number(const std::vector<std::string>& words, size_t i) {
  const bool is_in_next_word = words[i] == "fold" && i + 1 < words.size();
  return parse_number<int64_t>(is_in_next_word ? words[i + 1] : words[i].substr(4));
}

/// What a file's path says about it.
struct PathFacts {
  std::optional<Role> role;
  std::string key;  ///< The words of the path other than those for its role. An image and its maps share it.
  std::optional<Split> split;
  std::optional<int64_t> fold;
};

PathFacts parse_path(const File& file) {
  constexpr const char* kSeparators = "/_-. ";
  const fs::path path = fs::path(file.name).replace_extension();
  const std::vector<std::string> words = split_words(lowercase(path.string()), kSeparators);
  const size_t folder_words = split_words(path.parent_path().string(), kSeparators).size();
  const bool is_array = is_npy(file);

  PathFacts facts{.split = split_in_path(path.parent_path())};
  bool heed_words = true;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::optional<Role> role = role_of_word(words[i]);

    // Once a folder has said what it holds, the words of a file's name mean nothing. The exception is an array whose
    // whole name is a role, since PanNuke has images/fold1/types.npy.
    if (i == folder_words) heed_words = !facts.role || (is_array && i + 1 == words.size() && role);

    if (heed_words && role) {
      facts.role = role;
    } else {
      facts.key += words[i] + " ";
    }

    const bool may_name_fold = i < folder_words || (heed_words && is_array);
    if (may_name_fold && words[i].starts_with("fold")) facts.fold = fold_number(words, i);
  }

  if (heed_words && is_array) {
    if (const auto named = split_in_name(path.filename().string())) facts.split = named;
  }
  return facts;
}

/// The files that share a key: an image and its maps, or an array of images and its labels.
using Partners = std::map<Role, File>;

/// Returns the file with the first of `roles` that there is, or null.
const File* first_of(const Partners& files, std::initializer_list<Role> roles) {
  const auto* role = std::ranges::find_if(roles, [&](Role wanted) { return files.contains(wanted); });
  return role == roles.end() ? nullptr : &files.at(*role);
}

/// Makes the source for one image file and its maps.
Source from_images(const Partners& files, std::optional<Split> split, const ImageReading& reading) {
  const File& image = files.at(Role::kImages);
  const File* ids = first_of(files, {Role::kInstances, Role::kMasks, Role::kLabels});
  const File* classes = first_of(files, {Role::kClasses, Role::kTypes});
  if (classes == nullptr && files.size() > 2) {
    throw InputError("{} has two maps, {} and {}; keep the ids in instances/, and the classes in classes/", image.name,
                     std::next(files.begin())->second.name, files.rbegin()->second.name);
  }

  Source source{.name = image.name, .split = split, .file = image};
  if (ids == nullptr) source.problem = "it has no map of the same name in instances/";
  source.image = [image, reading] { return read_image(image, reading); };

  const File id_file = ids == nullptr ? File{} : *ids;
  const File class_file = classes == nullptr ? File{} : *classes;
  source.labels = [id_file, class_file] { return read_label_maps(id_file, class_file); };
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
void add_arrays(const Partners& files, const NpyRows& images, std::optional<int64_t> fold, const ImageReading& reading,
                Sources& found) {
  const File* ids = first_of(files, {Role::kMasks, Role::kLabels, Role::kInstances});
  const std::string& name = images.file().name;
  if (ids == nullptr) throw InputError("{} has no array of labels beside it, such as labels.npy", name);

  const auto labels = std::make_shared<NpyRows>(naming(ids->name, [&] { return NpyRows(*ids); }));
  const std::vector<int64_t>& shape = images.shape();
  const std::vector<int64_t>& label_shape = labels->shape();
  const bool shapes_fit = label_shape.size() == 4 &&
                          std::equal(shape.begin(), shape.begin() + 3, label_shape.begin()) &&
                          (label_shape[3] == 2 || label_shape[3] == kPanNukeChannels);
  if (!shapes_fit) {
    throw InputError("{} is {}, so {} should be [{}, {}, {}, 2]: ids and classes. It is {}", name, shape, ids->name,
                     shape[0], shape[1], shape[2], label_shape);
  }
  const std::vector<std::string> tissues = read_tissues(files, shape[0]);

  const PathFacts facts = parse_path(images.file());
  const bool pannuke = label_shape[3] == kPanNukeChannels || (files.contains(Role::kTypes) && facts.fold);
  if (pannuke) found.is_pannuke = true;
  const auto split = split_of(facts, pannuke, fold);

  const auto pixels = std::make_shared<NpyRows>(images);
  for (int64_t row = 0; row < shape[0]; ++row) {
    found.all.push_back({.name = fmt::format("{}[{}]", name, row),
                         .split = split,
                         .tissue = tissues[row],
                         .height = shape[1],
                         .width = shape[2],
                         .image = [pixels, row, reading] { return as_rgb_bytes((*pixels)[row], reading); },
                         .labels = [labels, row] { return labelling_of((*labels)[row]); }});
  }
}

std::map<std::string, Partners> find_partners(const std::vector<File>& files) {
  std::map<std::string, Partners> groups;
  for (const File& file : files) {
    const PathFacts facts = parse_path(file);
    if (!facts.role || (!is_npy(file) && !has_image_extension(file.name))) continue;

    const auto [other, is_new] = groups[facts.key].emplace(*facts.role, file);
    if (!is_new) {
      throw InputError("{} and {} could stand for the same thing; remove or rename one", other->second.name, file.name);
    }
  }
  return groups;
}

/// Opens a file if it is an array of many images.
std::optional<NpyRows> open_stack(const File& file) {
  if (!is_npy(file)) return std::nullopt;

  NpyRows rows = naming(file.name, [&] { return NpyRows(file); });
  if (rows.shape().size() != 4) return std::nullopt;
  return rows;
}

/// Decodes an image file to learn its size, depth and resolution, or else why it cannot be read.
void measure_image(Source& source, const ImageReading& reading) {
  try {
    const Tensor pixels = read_image(source.file, reading, &source.depth);
    if (!is_npy(source.file)) source.microns_per_pixel = tiff_facts(source.file.read()).microns_per_pixel;
    source.height = pixels.size(0);
    source.width = pixels.size(1);
  } catch (const InputError& error) {
    source.problem = error.what();
  }
}

}  // namespace

Sources find_sources(const fs::path& root, std::optional<int64_t> fold, const ImageReading& reading) {
  const auto groups = find_partners(list_files(root));
  Sources found;
  std::set<int64_t> folds;  // Those that come with their own splits.

  for (const auto& [key, files] : groups) {
    if (!files.contains(Role::kImages)) {
      found.unread.push_back({files.begin()->second.name, "no image of the same name lies in images/"});
      continue;
    }

    const File& image = files.at(Role::kImages);
    const PathFacts facts = parse_path(image);
    if (facts.fold && facts.split) folds.insert(*facts.fold);
    if (is_of_another_fold(facts, fold)) continue;

    if (const auto stack = open_stack(image)) {
      add_arrays(files, *stack, fold, reading, found);
    } else {
      found.all.push_back(from_images(files, facts.split, reading));
    }
  }

  if (!folds.empty() && !folds.contains(fold.value_or(0))) {
    throw InputError("{} has the folds {}; set data.published_fold to one of them", root.string(),
                     fmt::join(folds, ", "));
  }
  if (found.all.empty()) {
    throw InputError(
        "{} has no labelled nuclei. They come as images.npy and labels.npy, or in the folders images/, instances/ and "
        "perhaps classes/",
        root.string());
  }

  parallel_each(std::ssize(found.all), usable_cores(), [&](int64_t i) {
    Source& source = found.all[i];
    if (source.height == 0 && source.problem.empty()) measure_image(source, reading);
  });
  return found;
}

}  // namespace lockstep::nuclei
