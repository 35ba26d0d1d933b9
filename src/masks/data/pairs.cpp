#include "masks/data/pairs.h"

#include <regex>
#include <set>

#include "core/error.h"
#include "core/text.h"
#include "data/split_names.h"

namespace lockstep::masks {
namespace {

constexpr const char* kWordSeparators = "/_-. ";

std::optional<Role> role_of_word(const std::string& word, const Vocabulary& vocabulary) {
  const auto found = vocabulary.find(word);
  return found == vocabulary.end() ? std::nullopt : std::optional(found->second);
}

/// Reads the number of a fold from "fold1", or from "fold" and the next word.
std::optional<int64_t> fold_number(const std::vector<std::string>& words, size_t i) {
  const bool is_in_next_word = words[i] == "fold" && i + 1 < words.size();
  return parse_number<int64_t>(is_in_next_word ? words[i + 1] : words[i].substr(4));
}

bool is_geojson(const File& file) { return lowercase(file.name).ends_with(".geojson"); }

std::string last_word_of(const File& file) {
  const std::vector<std::string> words = split_words(lowercase(fs::path(file.name).stem().string()), kWordSeparators);
  return words.empty() ? "" : words.back();
}

/// Whether Cellpose or labelme has written the file beside an image and its masks.
bool is_by_product(const File& file) {
  static const std::set<std::string> kEndings{"flows", "outlines", "dp", "output", "viz"};
  return kEndings.contains(last_word_of(file));
}

/// The end of a name outranks the folder, as in `images/a_masks.tif`. A file that says nothing is an image.
Role loose_role(const File& file, const Vocabulary& vocabulary) {
  if (is_geojson(file)) return Role::kShapes;
  const std::optional<Role> by_path = parse_path(file, vocabulary).role;
  if (by_path && by_path != Role::kImages) return *by_path;
  return role_of_word(last_word_of(file), vocabulary).value_or(Role::kImages);
}

void add_partner(Partners& partners, Role role, const File& file) {
  const auto [other, is_new] = partners.emplace(role, file);
  if (!is_new) {
    throw InputError("{} and {} could stand for the same thing; remove or rename one", other->second.name, file.name);
  }
}

/// Pairs files in two rounds. The first takes those whose paths differ only in the word for their role, and the second
/// tries the rest under their loose keys.
class Pairing {
 public:
  Pairing(const std::vector<File>& files, const Vocabulary& vocabulary, bool legacy)
      : vocabulary_(vocabulary), legacy_(legacy) {
    for (const File& file : files) {
      if (!is_earlier_result(file)) add(file);
    }
    if (legacy) return;

    release_incomplete_groups();
    for (const auto& [key, strays] : strays_) pair_loosely(key, strays);
    add_unlabelled_neighbours();
  }

  [[nodiscard]] const std::map<std::string, Partners>& groups() const { return groups_; }

 private:
  void add(const File& file) {
    const PathFacts facts = parse_path(file, vocabulary_);
    const bool is_a_scan = !legacy_ && facts.role == Role::kImages && is_unnamed_dicom(file);
    const bool has_pixels = is_npy(file) || file.is_image || is_a_scan;
    const bool is_pickle = is_npy(file) && last_word_of(file) == "seg";  // Cellpose's own record.
    if (is_pickle) return;

    if (has_pixels && facts.role) {
      add_partner(groups_[facts.key], *facts.role, file);
    } else if (has_pixels || is_geojson(file) || has_slide_ending(file)) {
      strays_[loose_key(file.name, vocabulary_)].push_back(file);
    }
  }

  void release_incomplete_groups() {
    std::erase_if(groups_, [&](const auto& group) {
      const Partners& files = group.second;
      if (files.contains(Role::kImages) && files.size() > 1) {
        labelled_.emplace(loose_key(files.at(Role::kImages).name, vocabulary_), files.rbegin()->second.name);
        return false;
      }
      for (const auto& [role, file] : files) strays_[loose_key(file.name, vocabulary_)].push_back(file);
      return true;
    });
  }

  void pair_loosely(const std::string& key, const std::vector<File>& strays) {
    const auto is_image = [&](const File& file) { return loose_role(file, vocabulary_) == Role::kImages; };
    const auto image = std::ranges::find_if(strays, is_image);
    const auto shapes = std::ranges::find_if(strays, is_geojson);
    const auto map =
        std::ranges::find_if(strays, [&](const File& file) { return !is_image(file) && !is_geojson(file); });

    if (shapes != strays.end() && (map != strays.end() || labelled_.contains(key))) {
      throw InputError("{} and {} label the same image; remove the one that is out of date", shapes->name,
                       map != strays.end() ? map->name : labelled_.at(key));
    }

    const bool is_pair = image != strays.end() && !std::ranges::all_of(strays, is_image);
    for (const File& file : strays) {
      if (!is_pair && is_by_product(file)) continue;

      const PathFacts facts = parse_path(is_pair ? *image : file, vocabulary_);
      const std::optional<Role> role = is_pair || is_geojson(file) ? loose_role(file, vocabulary_) : facts.role;
      if (role) {
        add_partner(groups_[facts.key], *role, file);
      } else {
        unnamed_.push_back(file);
      }
    }
    if (is_pair) folders_with_pairs_.insert(fs::path(image->name).parent_path());
  }

  /// An image that lies among labelled ones is meant to have labels too.
  void add_unlabelled_neighbours() {
    for (const File& file : unnamed_) {
      if (!folders_with_pairs_.contains(fs::path(file.name).parent_path())) continue;
      groups_[parse_path(file, vocabulary_).key].emplace(Role::kImages, file);
    }
  }

  const Vocabulary& vocabulary_;
  bool legacy_;
  std::map<std::string, Partners> groups_;
  std::map<std::string, std::vector<File>> strays_;  // By loose key.
  std::map<std::string, std::string> labelled_;      // The maps of the first round's images, likewise.
  std::vector<File> unnamed_;                        // Images with no role in their path, and no labels.
  std::set<fs::path> folders_with_pairs_;
};

}  // namespace

const Vocabulary& usual_vocabulary() {
  static const Vocabulary kWords{{"images", Role::kImages}, {"image", Role::kImages},        {"img", Role::kImages},
                                 {"imgs", Role::kImages},   {"instances", Role::kInstances}, {"inst", Role::kInstances},
                                 {"labels", Role::kLabels}, {"lab", Role::kLabels},          {"masks", Role::kMasks},
                                 {"mask", Role::kMasks},    {"classes", Role::kClasses},     {"types", Role::kTypes}};
  return kWords;
}

PathFacts parse_path(const File& file, const Vocabulary& vocabulary) {
  const fs::path path = fs::path(file.name).replace_extension();
  const std::vector<std::string> words = split_words(lowercase(path.string()), kWordSeparators);
  const size_t folder_words = split_words(path.parent_path().string(), kWordSeparators).size();
  const bool is_array = is_npy(file);

  PathFacts facts{.split = split_in_path(path.parent_path())};
  bool heed_words = true;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::optional<Role> role = role_of_word(words[i], vocabulary);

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

std::string loose_key(const std::string& path, const Vocabulary& vocabulary) {
  static const std::set<std::string> kFillers{"annotation", "annotations", "geojson", "qupath", "slides", "ome", "tif",
                                              "tiff",       "png",         "jpg",     "jpeg",   "svs",    "ndpi"};

  // Cellpose, Fiji and ilastik add words of their own to the name of the image.
  static const std::regex kAdded(R"(_cp(?=_(masks|outlines|output)$)|\bMask of |_Simple(?= Segmentation$))");
  const std::string bare = std::regex_replace(fs::path(path).replace_extension().string(), kAdded, "");

  std::string key;
  for (std::string word : split_words(lowercase(bare), kWordSeparators)) {
    const size_t digits = std::min(word.size(), word.find_first_of("0123456789"));
    const std::string letters = word.substr(0, digits);
    if (vocabulary.contains(letters) || kFillers.contains(letters)) word.erase(0, digits);
    if (!word.empty()) key += word + " ";
  }
  return key;
}

std::vector<Partners> find_partners(const std::vector<File>& files, const Vocabulary& vocabulary, bool legacy) {
  const Pairing pairing(files, vocabulary, legacy);
  std::vector<Partners> groups;
  for (const auto& [key, partners] : pairing.groups()) groups.push_back(partners);
  return groups;
}

std::vector<std::string> remove_labels(std::vector<File>& files, const Vocabulary& vocabulary) {
  std::set<std::string> images, maps;  // Their loose keys.
  for (const File& file : files) {
    (loose_role(file, vocabulary) == Role::kImages ? images : maps).insert(loose_key(file.name, vocabulary));
  }

  const auto belongs_to_an_image = [&](const File& file) {
    std::string key = loose_key(file.name, vocabulary);
    if (!is_by_product(file)) return loose_role(file, vocabulary) != Role::kImages && images.contains(key);

    key.resize(key.size() - last_word_of(file).size() - 1);
    return images.contains(key) && maps.contains(key);
  };

  std::vector<std::string> removed;
  std::erase_if(files, [&](const File& file) {
    if (!belongs_to_an_image(file)) return false;
    removed.push_back(file.name);
    return true;
  });
  return removed;
}

const File* first_of(const Partners& files, std::initializer_list<Role> roles) {
  const auto* role = std::ranges::find_if(roles, [&](Role wanted) { return files.contains(wanted); });
  return role == roles.end() ? nullptr : &files.at(*role);
}

bool names_many_images(const File& file) { return last_word_of(file) == "images"; }

bool is_npy(const File& file) { return lowercase(file.name).ends_with(".npy"); }

bool has_slide_ending(const File& file) {
  static const std::set<std::string> kEndings{".svs", ".ndpi",    ".mrxs", ".scn", ".vms",    ".vmu",
                                              ".bif", ".svslide", ".czi",  ".vsi", ".isyntax"};
  return kEndings.contains(lowercase(fs::path(file.name).extension().string()));
}

bool is_earlier_result(const File& file) {
  return file.name.find(".nuclei/") != std::string::npos || file.name.find(".segmentation/") != std::string::npos;
}

}  // namespace lockstep::masks
